#include "agent/host_keeper.h"

#include "absl/strings/str_cat.h"
#include "agent/task_result.h"
#include "base/log.h"
#include "base/status.h"

namespace mgmt::agent {
namespace {

constexpr char kHostNotManaged[] = "this agent does not manage its host";

}  // namespace

HostKeeper::HostKeeper(bool manages, steps::Options options, Link& link)
    : manages_(manages),
      users_({.root = options.root_dir == "/" ? "" : options.root_dir},
             [&link](const v1::UsersReport& users) {
               v1::AgentReport report;
               *report.mutable_users() = users;
               link.Send(report);
             }),
      engine_(WithCallbacks(std::move(options), link)) {}

steps::Options HostKeeper::WithCallbacks(steps::Options options, Link& link) {
  options.before_step = [this] { AwaitUsers(); };
  options.report = [&link](const v1::HostReport& host) {
    v1::AgentReport report;
    *report.mutable_host() = host;
    link.Send(report);
  };
  return options;
}

void HostKeeper::Obey(const v1::AgentOrder& order) {
  if (!manages_) return;
  if (order.has_users()) users_.Take(order.users());
  if (!order.has_plan()) return;
  const v1::HostPlan& plan = order.plan();
  {
    const std::lock_guard lock(mutex_);
    programs_ = {.bin_dirs = {plan.slurm_bin_dirs().begin(), plan.slurm_bin_dirs().end()},
                 .slurmd_options = {plan.slurmd_options().begin(), plan.slurmd_options().end()},
                 .slurmd_limits = {plan.slurmd_limits().begin(), plan.slurmd_limits().end()}};
  }
  engine_.TakePlan(plan);
}

v1::NodeTaskResult HostKeeper::Perform(const v1::NodeTask& task, const std::stop_token& stop) {
  if (!manages_) return TaskResultOf(absl::FailedPreconditionError(kHostNotManaged));
  if (task.kind() == v1::NodeTask::READ_STEP_OUTPUT) {
    return engine_.ReadOutput(task.argv().empty() ? "" : task.argv(0), task.output_limit());
  }
  return engine_.Rerun({task.argv().begin(), task.argv().end()},
                       absl::Milliseconds(task.timeout_ms()), stop);
}

v1::TaskResult HostKeeper::RunSteps(const v1::Task& task) {
  if (manages_) return engine_.RunSteps(task.steps());
  v1::TaskResult result;
  result.set_error(absl::StrCat(kHostNotManaged, ": start it with --manage-host"));
  return result;
}

absl::Status HostKeeper::AwaitReady(const std::string& node) {
  AwaitUsers();
  RETURN_IF_ERROR(engine_.AwaitReady(node));
  // A step may have made a group, or mounted the homes.
  users_.LookAgain();
  AwaitUsers();
  return absl::OkStatus();
}

SlurmPrograms HostKeeper::programs() const {
  const std::lock_guard lock(mutex_);
  return programs_;
}

void HostKeeper::AwaitUsers() {
  if (!users_.AwaitApplied(absl::Seconds(60))) log::Warn("going on without all users");
}

}  // namespace mgmt::agent
