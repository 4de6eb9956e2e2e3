// What becomes of the jobs on a node with a fatal fault.
#include "absl/strings/str_cat.h"
#include "reconcilers/health/stages.h"
#include "reconcilers/instance_type/job_comment.h"
#include "reconcilers/machine/lifecycle.h"

namespace mgmt {
namespace {

// A job that takes no comment is still interrupted.
constexpr int kTriesToTell = 3;

}  // namespace

void TellJobsOfFault(v1::Machine& machine, Context& context) {
  const View& view = context.view;
  v1::Repair& repair = *MutableCare(machine).mutable_repair();
  if (repair.fault().severity() != v1::Finding::FATAL) return;
  const std::string& node = machine.spec().node();
  const auto note = [&](const char* reason, const std::string& message, const auto& jobs) {
    v1::Event& event = context.Warn(reason, message);
    About(machine, event);
    event.mutable_jobs()->Add(jobs.begin(), jobs.end());
  };
  for (const auto& reply : context.Results<UpdateJobs>()) {
    if (reply.failure && reply.failures < kTriesToTell) continue;
    repair.mutable_told_jobs()->Add(reply.effect->jobs.begin(), reply.effect->jobs.end());
    note("FaultUnderJob", repair.fault().message(), reply.effect->jobs);
  }
  for (const auto& reply : context.Results<InterruptJobs>()) {
    if (reply.failure) continue;
    repair.mutable_interrupted_jobs()->Add(reply.effect->jobs.begin(), reply.effect->jobs.end());
    const std::string& signal = reply.effect->signal;
    note("JobsInterrupted", signal.empty() ? "asked Slurm to requeue them" : "sent them " + signal,
         reply.effect->jobs);
  }
  // A job can land until the node is closed, so jobs are read again after that.
  const bool closed = IsClosedBy(view.slurm_nodes.Get(node), *ClosureOf(machine, view));
  const absl::Time found_at = ToTime(CareOf(machine).reported_at());
  if (!context.Fresh(kSlurmJobs, found_at)) return;
  if (closed) context.Fresh(kSlurmJobs, view.slurm_written_at);

  std::vector<uint32_t> untold;
  std::vector<uint32_t> spared;
  view.slurm_jobs.ForEach([&](const std::string&, const SlurmJob& job) {
    if (job.state == SlurmJob::State::kEnding || !job.check_run.empty() ||
        !std::ranges::binary_search(job.nodes, node)) {
      return;
    }
    if (std::ranges::count(repair.told_jobs(), job.id) == 0) {
      untold.push_back(job.id);
    } else if (std::ranges::count(repair.interrupted_jobs(), job.id) == 0) {
      spared.push_back(job.id);
    }
  });
  if (!untold.empty()) {
    context.Do(JobComment(
        untold, absl::StrCat(node, " has a fatal fault: ", repair.fault().message()), context.now));
  }
  const v1::HealthSpec& health = view.care().health();
  // A requeued job would otherwise start on the same node.
  if (spared.empty() || !closed) return;
  if (health.on_fatal() == "requeue") context.Do(InterruptJobs{spared, node});
  if (health.on_fatal() == "signal") {
    context.Do(InterruptJobs{spared, node,
                             health.fatal_signal().empty() ? "TERM" : health.fatal_signal()});
  }
}

}  // namespace mgmt
