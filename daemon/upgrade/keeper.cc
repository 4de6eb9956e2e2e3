#include "daemon/upgrade/keeper.h"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "daemon/clusters/fresh.h"
#include "daemon/remote/fan_out.h"
#include "daemon/services/ask.h"
#include "daemon/site/host_states.h"
#include "daemon/upgrade/rollout.h"
#include "providers/slurm/roles/install.h"
#include "providers/slurm/roles/versions.h"
#include "reconcilers/machine/lifecycle.h"

namespace mgmt::upgrade {
namespace {

using Action = UpdateNodes::Action;
using Chosen = std::vector<const Member*>;

constexpr std::chrono::seconds kLookInterval(2);
constexpr std::chrono::seconds kRetryInterval(15);
constexpr absl::Duration kLongestInstall = absl::Seconds(slurm::roles::kInstallSeconds + 60);
constexpr absl::Duration kLongestRestart = absl::Minutes(3);

std::optional<v1::StepReport::State> InstallState(const HostState& host) {
  if (!host.manages_host || !host.current()) return std::nullopt;
  for (const v1::StepReport& step : host.report.steps()) {
    if (step.name() == slurm::roles::kInstallStep) return step.state();
  }
  return v1::StepReport::DONE;
}

class Keeper {
 public:
  explicit Keeper(const Parts& parts) : parts_(parts) {}

  void Run(const std::stop_token& stop) {
    stop_ = stop;
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    while (!stop.stop_requested()) {
      const absl::Status status = HasWork() ? Work() : absl::OkStatus();
      if (!status.ok()) log::Error("cannot go on upgrading Slurm", {{"cause", status.message()}});
      never.wait_for(lock, stop, status.ok() ? kLookInterval : kRetryInterval,
                     [] { return false; });
    }
  }

 private:
  static bool IsPaused(const View& view) {
    return view.controller().spec().pause() != v1::Controller::RUNNING;
  }

  // By the last reading, and cheaply where Slurm is not ours to install.
  bool HasWork() {
    const clusters::SharedSnapshot now = parts_.loop.engine().snapshot();
    const View& view = now->view;
    if (view.slurm_site != site_) {
      site_ = view.slurm_site;
      v1::Site site;
      installs_ = site_ && site.ParseFromString(*site_) &&
                  slurm::roles::MethodOf(site.slurm()) != slurm::roles::Method::kNone;
    }
    bool begun = false;
    view.slurm_nodes.ForEach(
        [&](const std::string&, const SlurmNode& node) { begun |= IsHeld(node); });
    return (installs_ || begun) && !NextMoves(MembersOf(view), IsPaused(view)).empty();
  }

  std::vector<Member> MembersOf(const View& view) const {
    const HostStates::ByMachine hosts = parts_.hosts.All();
    std::vector<Member> members;
    view.slurm_nodes.ForEach([&](const std::string& name, const SlurmNode& node) {
      const v1::Machine* machine = view.CurrentMachine(name);
      if (machine == nullptr && !node.drain) return;
      Member& member = members.emplace_back(Member{.node = node, .has_job = view.HasJob(name)});
      if (machine == nullptr || !IsReady(*machine) || machine->spec().has_reboot()) return;
      member.machine = machine->meta().name();
      const auto host = hosts.find(member.machine);
      if (host != hosts.end()) member.install = InstallState(host->second);
    });
    return members;
  }

  // Each round acts on a reading that began after the last round ended.
  absl::Status Work() {
    while (!stop_.stop_requested()) {
      ASSIGN_OR_RETURN(const clusters::SharedSnapshot now,
                       clusters::ReadAfresh(parts_.loop, {kSlurmNodes, kSlurmJobs}));
      const std::vector<Member> members = MembersOf(now->view);
      const Moves moves = NextMoves(members, IsPaused(now->view));
      if (moves.empty()) break;
      for (const Member* member : moves.give_up) {
        RETURN_IF_ERROR(GiveUp(*member, member->install == v1::StepReport::FAILED
                                            ? "its installation failed; see `mgmt setup status`"
                                            : "Slurm no longer accepts the node"));
      }
      RETURN_IF_ERROR(Update(Action::kResume, moves.release));
      RETURN_IF_ERROR(Update(Action::kHold, moves.drain, kUpgradingReason));
      // Nodes that were just drained join the others in the next round.
      if (moves.drain.empty()) RETURN_IF_ERROR(Upgrade(moves.upgrade));
    }
    return absl::OkStatus();
  }

  absl::Status Upgrade(const Chosen& chosen) {
    if (chosen.empty()) return absl::OkStatus();
    v1::NodeTask install;
    install.set_kind(v1::NodeTask::RERUN_STEPS);
    install.add_argv(slurm::roles::kInstallStep);
    install.set_timeout_ms(absl::ToInt64Milliseconds(kLongestInstall));
    v1::NodeTask restart;
    restart.set_kind(v1::NodeTask::RESTART_SLURMD);
    restart.set_timeout_ms(absl::ToInt64Milliseconds(kLongestRestart));

    Chosen lacking = chosen;
    std::erase_if(lacking,
                  [](const Member* each) { return each->install == v1::StepReport::DONE; });
    Problems problems = RunOn(lacking, install);
    Chosen done = chosen;
    const auto has_problem = [&](const Member* each) { return problems.contains(each->node.name); };
    std::erase_if(done, has_problem);
    problems.merge(RunOn(done, restart));
    if (stop_.stop_requested()) return absl::OkStatus();
    std::erase_if(done, has_problem);

    // An administrator may have drained or resumed a node meanwhile.
    ASSIGN_OR_RETURN(const clusters::SharedSnapshot now,
                     clusters::ReadAfresh(parts_.loop, {kSlurmNodes}));
    const auto node_of = [&](const Member* each) {
      return now->view.slurm_nodes.Get(each->node.name);
    };
    absl::Status unknown;
    for (const Member* member : chosen) {
      const auto problem = problems.find(member->node.name);
      if (problem == problems.end() || !IsUpgrading(node_of(member))) continue;
      const v1::NodeTaskResult::Outcome outcome = problem->second.outcome();
      if (outcome == v1::NodeTaskResult::NO_AGENT || outcome == v1::NodeTaskResult::NO_ANSWER) {
        unknown = absl::UnavailableError(problem->first + ": " + problem->second.error());
      } else {
        RETURN_IF_ERROR(GiveUp(*member, problem->second.error()));
      }
    }
    std::erase_if(done, [&](const Member* each) {
      const SlurmNode node = node_of(each);
      return !IsUpgrading(node) || node.base == SlurmNode::Base::kDown ||
             node.invalid_registration || node.power != SlurmNode::Power::kUp;
    });
    RETURN_IF_ERROR(Update(Action::kResume, done));
    RETURN_IF_ERROR(Tell(done, &Context::Note, "SlurmUpgraded", "it runs the declared Slurm"));
    return unknown;
  }

  // What did not succeed, by node.
  using Problems = std::map<std::string, v1::NodeTaskResult>;
  Problems RunOn(const Chosen& chosen, const v1::NodeTask& task) const {
    std::vector<FanOutTarget> targets;
    for (const Member* member : chosen) targets.push_back({member->machine, member->node.name});
    Problems problems;
    FanOut(parts_.agents, targets, task, 0, [&](const v1::RunOnNodesResponse& response) {
      for (const v1::RunOnNodesResponse::Result& entry : response.results()) {
        const v1::NodeTaskResult& result = entry.result();
        if (result.outcome() != v1::NodeTaskResult::EXITED || result.exit_code() != 0) {
          problems[entry.node()] = result;
        }
      }
      return !stop_.stop_requested();
    });
    return problems;
  }

  absl::Status GiveUp(const Member& member, const std::string& cause) const {
    RETURN_IF_ERROR(Update(Action::kHold, {&member}, kFailedReason));
    return Tell({&member}, &Context::Warn, "SlurmUpgradeStopped",
                absl::StrCat(OneLine(cause, 500),
                             "; no other node is upgraded until this one is resumed or gone"));
  }

  absl::Status Update(Action action, const Chosen& chosen, const char* reason = "") const {
    if (chosen.empty()) return absl::OkStatus();
    UpdateNodes update{action, {}, reason};
    for (const Member* member : chosen) update.nodes.push_back(member->node.name);
    return Ask(*parts_.slurm, update).status();
  }

  using Teller = v1::Event& (Context::*)(const std::string&, const std::string&);
  absl::Status Tell(const Chosen& chosen, Teller tell, const std::string& reason,
                    const std::string& message) const {
    return parts_.loop.Execute("", [&](Context& context) {
      for (const Member* member : chosen) {
        v1::Event& event = (context.*tell)(reason, message);
        if (const auto* machine = context.view.Find<v1::Machine>(member->machine)) {
          About(*machine, event);
        }
      }
      return absl::OkStatus();
    });
  }

  const Parts& parts_;
  std::stop_token stop_;
  std::shared_ptr<const std::string> site_;
  bool installs_ = false;
};

}  // namespace

std::jthread StartKeeper(const Parts& parts) {
  return std::jthread([&parts](const std::stop_token& stop) { Keeper(parts).Run(stop); });
}

}  // namespace mgmt::upgrade
