#include "daemon/setup/reruns.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/types/span.h"
#include "base/hostlist.h"
#include "base/status.h"
#include "base/text.h"
#include "daemon/clusters/fresh.h"
#include "daemon/services/ask.h"
#include "daemon/setup/rerun_choice.h"
#include "daemon/site/host_states.h"

namespace mgmt::setup {
namespace {

// These drains are an administrator's to the reconcilers, so they outlast the daemon and a reboot.
constexpr char kHoldPrefix[] = "setup: ";
constexpr char kRunningHold[] = "setup: steps are running again";
constexpr char kUnfinishedHold[] = "setup: a rerun did not finish";
constexpr char kFailedHold[] = "setup: failed step ";
constexpr int kGroupGrowth = 4;
constexpr size_t kLeastLargestGroup = 8;
// For an agent that is at other steps first.
constexpr absl::Duration kRerunSlack = absl::Minutes(1);

using RerunGroup = absl::Span<const RerunTarget>;

bool RerunSucceeded(const v1::NodeTaskResult& result) {
  return result.outcome() == v1::NodeTaskResult::EXITED && result.exit_code() == 0;
}

// Empty for a host that may take jobs. `before` is its reason from an earlier rerun.
std::string HoldAfter(const RerunTarget& target, const v1::NodeTaskResult* result,
                      const v1::HostReport& report, const std::string& before) {
  const bool succeeded = result && RerunSucceeded(*result);
  const bool failed = result && !succeeded && result->outcome() < v1::NodeTaskResult::NO_AGENT;
  if (result && result->outcome() == v1::NodeTaskResult::NO_AGENT) return before;
  for (const v1::StepReport& step : report.steps()) {
    const bool ran = std::ranges::count(target.steps, step.name()) > 0;
    const std::string reason = kFailedHold + step.name();
    if (ran && failed && step.state() == v1::StepReport::FAILED) return reason;
  }
  if (!succeeded) return kUnfinishedHold;
  for (const v1::StepReport& step : report.steps()) {
    const bool ran = std::ranges::count(target.steps, step.name()) > 0;
    if (ran || before.empty() || step.state() == v1::StepReport::DONE) continue;
    // An interrupted rerun has left it running.
    if (step.state() == v1::StepReport::RUNNING) return before;
    const std::string reason = kFailedHold + step.name();
    if (step.state() == v1::StepReport::FAILED || reason == before) return reason;
  }
  return "";
}

// No option lets drives be wiped under a job.
bool IsForced(const v1::RerunStepsRequest& request, const RerunTarget& target) {
  return request.force() && target.disk_action.empty();
}

class Rollout {
 public:
  Rollout(const Parts& parts, const v1::RerunStepsRequest& request, const DeliverResults& deliver)
      : parts_(parts), request_(request), deliver_(deliver) {}

  // One host goes first, so that a step which fails everywhere closes only that one.
  absl::Status Run(RerunGroup rest) {
    const size_t largest = request_.fanout() > 0 ? static_cast<size_t>(request_.fanout())
                                                 : std::max(kLeastLargestGroup, rest.size() / 5);
    while (!rest.empty() && !cancelled_ && failed_ <= request_.max_failures()) {
      const size_t wanted = std::clamp<size_t>(succeeded_ * kGroupGrowth, 1, largest);
      size_t count = 1;
      while (count < std::min(wanted, rest.size()) && rest[count].steps == rest[0].steps) ++count;
      RETURN_IF_ERROR(RunGroup(rest.first(count)));
      rest.remove_prefix(count);
    }
    for (const RerunTarget& target : rest) Skip(target, "not run, since the rerun stopped first");
    return absl::OkStatus();
  }

  int succeeded() const { return succeeded_; }

 private:
  void Skip(const RerunTarget& target, const std::string& why) {
    v1::RunOnNodesResponse response;
    v1::RunOnNodesResponse::Result& entry = *response.add_results();
    entry.set_node(target.host.node);
    *entry.mutable_result() = UnfinishedTask(v1::NodeTaskResult::FAILED, why);
    cancelled_ |= !deliver_(response);
  }

  absl::StatusOr<clusters::SharedSnapshot> ReadSlurm() const {
    return clusters::ReadAfresh(parts_.loop, {kSlurmNodes, kSlurmJobs});
  }

  // Null for a host that Slurm gives no jobs, or that someone else has closed.
  static const SlurmNode* OursToHold(const RerunTarget& target, const View& view) {
    const auto* machine = view.Find<v1::Machine>(target.host.machine);
    if (!machine || !IsReady(*machine) || machine->spec().login()) return nullptr;
    const SlurmNode* node = view.slurm_nodes.Find(target.host.node);
    if (!node || node->power != SlurmNode::Power::kUp) return nullptr;
    const bool closed = node->drain || node->base == SlurmNode::Base::kDown;
    return !closed || node->reason.starts_with(kHoldPrefix) ? node : nullptr;
  }

  // By node. An empty reason opens it.
  absl::Status SetHolds(const std::map<std::string, std::string>& reasons) const {
    std::map<std::string, std::vector<std::string>> by_reason;
    for (const auto& [node, reason] : reasons) by_reason[reason].push_back(node);
    absl::Status status;
    for (const auto& [reason, nodes] : by_reason) {
      const auto action =
          reason.empty() ? UpdateNodes::Action::kResume : UpdateNodes::Action::kHold;
      status.Update(Annotate(Ask(*parts_.slurm, UpdateNodes{action, nodes, reason}).status(),
                             "cannot drain or resume " + OneLine(FoldHostlist(nodes))));
    }
    return status;
  }

  absl::Status RunGroup(RerunGroup group) {
    const HostStates::ByMachine hosts = parts_.hosts.All();
    std::vector<RerunTarget> able;
    for (const RerunTarget& target : group) {
      const auto host = hosts.find(target.host.machine);
      if (host == hosts.end()) {
        Skip(target, "not run, since its agent is not connected");
      } else if (!host->second.manages_host) {
        Skip(target, "not run, since its agent does not manage its host");
      } else {
        able.push_back(target);
      }
    }
    if (able.empty()) return absl::OkStatus();
    if (parts_.slurm && request_.has_selector()) {
      const absl::StatusOr<clusters::SharedSnapshot> now = ReadSlurm();
      if (now.ok()) return RunDrained(able, *now);
      // The steps may be what mends Slurm.
      if (!IsForced(request_, able[0])) return now.status();
    }
    RunTasks(able);
    return absl::OkStatus();
  }

  absl::Status RunDrained(RerunGroup group, clusters::SharedSnapshot now) {
    std::map<std::string, std::string> before;
    std::map<std::string, std::string> holds;
    for (const RerunTarget& target : group) {
      const SlurmNode* node = OursToHold(target, now->view);
      if (node && node->drain) before[node->name] = node->reason;
      if (node && !node->drain) holds[node->name] = kRunningHold;
    }
    RETURN_IF_ERROR(SetHolds(holds));
    // A job may have come before the drain.
    ASSIGN_OR_RETURN(now, ReadSlurm());
    std::vector<RerunTarget> idle;
    std::set<std::string> busy;
    for (const RerunTarget& target : group) {
      if (IsForced(request_, target) || !now->view.HasJob(target.host.node)) {
        idle.push_back(target);
      } else {
        busy.insert(target.host.node);
        Skip(target, "not run, since it got a job meanwhile");
      }
    }
    const std::map<std::string, v1::NodeTaskResult> results = RunTasks(idle);
    // Someone may have drained a node for a reason of their own meanwhile.
    ASSIGN_OR_RETURN(now, ReadSlurm());
    HostStates::ByMachine hosts = parts_.hosts.All();
    holds.clear();
    for (const RerunTarget& target : group) {
      const std::string& name = target.host.node;
      if (!OursToHold(target, now->view)) continue;
      const auto result = results.find(name);
      holds[name] = busy.contains(name)
                        ? before[name]
                        : HoldAfter(target, result == results.end() ? nullptr : &result->second,
                                    hosts[target.host.machine].report, before[name]);
    }
    RETURN_IF_ERROR(SetHolds(holds));
    // So that the caller's next listing shows it.
    clusters::ReadAfresh(parts_.loop, {kSlurmNodes}).IgnoreError();
    return absl::OkStatus();
  }

  bool HasEnded(const std::string& node) const {
    return request_.has_selector() && !parts_.loop.engine().snapshot()->view.CurrentMachine(node);
  }

  // By node. All of a group have the same steps.
  std::map<std::string, v1::NodeTaskResult> RunTasks(RerunGroup group) {
    std::map<std::string, v1::NodeTaskResult> results;
    if (group.empty()) return results;
    v1::NodeTask task;
    if (group[0].disk_action.empty()) {
      task.set_kind(v1::NodeTask::RERUN_STEPS);
      task.mutable_argv()->Add(group[0].steps.begin(), group[0].steps.end());
    } else {
      task.set_kind(v1::NodeTask::REBUILD_LOCAL_DISK);
      task.add_argv(group[0].disk_action);
    }
    task.set_timeout_ms(request_.timeout_ms() > 0
                            ? request_.timeout_ms()
                            : absl::ToInt64Milliseconds(group[0].limit + kRerunSlack));
    task.set_output_limit(4 << 10);
    std::vector<FanOutTarget> hosts;
    for (const RerunTarget& target : group) hosts.push_back(target.host);
    FanOut(parts_.agents, hosts, task, /*width=*/0, [&](const v1::RunOnNodesResponse& response) {
      for (const auto& entry : response.results()) {
        results[entry.node()] = entry.result();
        succeeded_ += RerunSucceeded(entry.result());
        // Slurm may have powered an idle node down, which is no step's fault.
        failed_ += !RerunSucceeded(entry.result()) && !HasEnded(entry.node());
      }
      cancelled_ |= !deliver_(response);
      return !cancelled_;
    });
    return results;
  }

  const Parts& parts_;
  const v1::RerunStepsRequest& request_;
  const DeliverResults& deliver_;
  int succeeded_ = 0;
  int failed_ = 0;
  bool cancelled_ = false;
};

absl::Status RefuseBusyNodes(const std::vector<RerunTarget>& targets, const View& view) {
  std::vector<std::string> busy;
  for (const RerunTarget& target : targets) {
    if (view.HasJob(target.host.node)) busy.push_back(target.host.node);
  }
  if (busy.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "jobs run on ", OneLine(FoldHostlist(busy)),
      targets[0].disk_action.empty() ? ", so no step was run. Wait, or use --force"
                                     : ", so no drive was touched. Wait for them, or end them"));
}

}  // namespace

absl::Status Reruns::Claim(const std::vector<std::string>& hosts) {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> taken = hosts;
  std::erase_if(taken, [&](const std::string& host) { return !claimed_.contains(host); });
  if (!taken.empty()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "another rerun has ", OneLine(FoldHostlist(taken)), ", so no step was run. Wait for it"));
  }
  claimed_.insert(hosts.begin(), hosts.end());
  return absl::OkStatus();
}

void Reruns::Release(const std::vector<std::string>& hosts) {
  const std::scoped_lock lock(mutex_);
  for (const std::string& host : hosts) claimed_.erase(host);
}

absl::Status Reruns::Run(const v1::RerunStepsRequest& request, const std::string& actor,
                         const DeliverResults& deliver) {
  if (request.timeout_ms() < 0 || request.fanout() < 0 || request.max_failures() < 0) {
    return absl::InvalidArgumentError("the timeout, fan-out and failures must not be negative");
  }
  clusters::SharedSnapshot now = parts_.loop.engine().snapshot();
  ASSIGN_OR_RETURN(const std::vector<RerunTarget> targets,
                   ChooseReruns(parts_, request, now->view));
  if (!request.has_selector()) {
    RETURN_IF_ERROR(parts_.agents.ManagedController());
  } else if (!IsForced(request, targets[0])) {
    ASSIGN_OR_RETURN(now, clusters::ReadSlurmFor(v1::REFUSE, parts_.loop));
    RETURN_IF_ERROR(RefuseBusyNodes(targets, now->view));
  }
  v1::RunOnNodesResponse first;
  std::set<std::string> steps;
  for (const RerunTarget& target : targets) {
    first.add_nodes(target.host.node);
    steps.insert(target.steps.begin(), target.steps.end());
  }
  if (request.dry_run()) {
    deliver(first);
    return absl::OkStatus();
  }
  const std::vector<std::string> hosts(first.nodes().begin(), first.nodes().end());
  RETURN_IF_ERROR(Claim(hosts));
  const absl::Cleanup release = [&] { Release(hosts); };
  const std::string text =
      (targets[0].disk_action.empty() ? "rerun " : "") + OneLine(absl::StrJoin(steps, ", "), 300);
  const auto record = [&](const std::string& reason, const std::string& message) {
    return parts_.loop.Execute(actor, [&](Context& context) {
      context.Note(reason, message).set_node(FoldHostlist(hosts));
      return absl::OkStatus();
    });
  };
  RETURN_IF_ERROR(record("TaskStarted", text));
  // Hosts then have the plans from which the steps were chosen.
  parts_.agents.RefreshHosts();
  Rollout rollout(parts_, request, deliver);
  const absl::Status status = deliver(first) ? rollout.Run(targets) : absl::OkStatus();
  record("TaskEnded",
         absl::StrCat("succeeded on ", rollout.succeeded(), " of ", targets.size(), ": ", text))
      .IgnoreError();
  return status;
}

}  // namespace mgmt::setup
