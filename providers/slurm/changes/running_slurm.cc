#include "providers/slurm/changes/running_slurm.h"

#include <algorithm>

#include "base/hostlist.h"
#include "base/status.h"
#include "base/text.h"
#include "providers/slurm/changes/losses.h"
#include "providers/slurm/dynamic_nodes.h"
#include "providers/slurm/include_file.h"
#include "providers/slurm/listings.h"
#include "providers/slurm/node_files.h"
#include "providers/slurm/node_lines.h"
#include "providers/slurm/removed_queues.h"

namespace mgmt::slurm::changes {
namespace {

bool InUse(const SlurmNode& node) {
  return node.power != SlurmNode::Power::kPoweredDown || node.busy() || node.power_up_requested;
}

// Whether slurmctld has exactly the nodes of the file. One that is in no partition is not listed.
bool KnowsNodesOf(const SiteConf& conf, const std::vector<SlurmNode>& nodes) {
  const std::vector<Statement> lines = conf.Definitions("nodename");
  const NodeDefinitions defined = DefinedNodes(lines);
  const auto is_static = [](const SlurmNode& node) { return !node.dynamic; };
  return std::ranges::count_if(nodes, is_static) == std::ssize(defined) &&
         std::ranges::all_of(defined, [&](const auto& one) { return FindNode(nodes, one.first); });
}

// What the lines that the queues give put at stake.
struct QueueLosses {
  explicit QueueLosses(const Plan& plan) : resumed(plan.on_disk.include == plan.wanted.include) {
    const NodeDefinitions taken = DefinedNodes(plan.taken.generated);
    const NodeDefinitions on_disk = DefinedNodes(plan.on_disk.generated);
    const NodeDefinitions wanted = DefinedNodes(plan.wanted.generated);
    first_nodes = taken.empty() && on_disk.empty() && plan.placed.empty();
    // After a crash, Slurm may run on either file. A node that only the older one defines otherwise
    // was checked before the newer was written, and may well be up by the newer.
    nodes = RemovedOrAltered(taken, wanted);
    taken_is_safe = nodes.empty();
    if (resumed) std::erase_if(nodes, [&](const auto& name) { return wanted.contains(name); });
    for (std::string& name : RemovedOrAltered(on_disk, wanted)) nodes.push_back(std::move(name));
    queues = RemovedQueues(plan.taken.generated, plan.wanted.merged);
    keeps_queues = queues.empty();
    queues.merge(RemovedQueues(plan.on_disk.generated, plan.wanted.merged));
  }

  bool resumed;
  bool first_nodes = false;
  bool taken_is_safe = false;
  bool keeps_queues = false;
  std::vector<std::string> nodes;
  std::set<std::string> queues;
};

// We start a stopped slurmctld for its first nodes, when we may have stopped it, or when the
// declaration makes it ours to run.
bool MayStart(const Plan& plan, const QueueLosses& queues, const Losses& declared) {
  if (plan.only_topology_changes) return false;
  const bool unfinished = plan.record.unfinished != SlurmAction::kNone;
  if (unfinished && queues.resumed && !plan.WritesFiles()) return true;
  const bool is_ours = unfinished || plan.site.slurm().slurmctld() ||
                       !plan.steps.restart_reason.empty() || declared.StateWasMoved();
  return queues.keeps_queues && declared.empty() &&
         (queues.first_nodes || (is_ours && queues.taken_is_safe));
}

}  // namespace

bool AnswersBy(const Commands& commands, const State& state) {
  return commands.Run({.argv = {"scontrol", "show", "config"}, .input = Flatten(state.merged)})
      .ok();
}

absl::Status CheckRunningSlurm(const Commands& commands, Plan& plan) {
  const QueueLosses queues(plan);
  const Losses declared(plan);
  plan.slurm_answers = false;
  if (queues.first_nodes && !RunsAlone(plan.taken.base) && plan.taken.include == kIncludeHeader) {
    // slurmctld cannot be running yet.
    plan.action = SlurmAction::kRestart;
    return declared.CheckState(commands);
  }
  const absl::StatusOr<std::vector<SlurmNode>> nodes = ListNodes(commands);
  plan.slurm_answers = nodes.ok();
  // The change that is being finished was checked before it began.
  if (plan.record.unfinished == SlurmAction::kNone || !queues.resumed || plan.WritesFiles()) {
    RETURN_IF_ERROR(declared.CheckState(commands));
  }
  if (!nodes.ok()) {
    if (commands.stopped() || !MayStart(plan, queues, declared)) {
      return absl::UnavailableError(absl::StrCat(
          "slurmctld must answer before its configuration changes: ", nodes.status().message()));
    }
    plan.action = SlurmAction::kRestart;
    return absl::OkStatus();
  }
  if (plan.assumes_nodes && !KnowsNodesOf(plan.taken.merged, *nodes)) {
    plan.action = SlurmAction::kRestart;
  }
  plan.dynamic_nodes.clear();
  for (const SlurmNode& node : *nodes) {
    if (node.dynamic) plan.dynamic_nodes.push_back(node.name);
    plan.has_nodes_up |= !node.dynamic && InUse(node);
  }
  // The new programs may be unable to ask the old slurmctld a second time.
  if (Upgrades(plan.site, plan.running) && !plan.steps.restart_reason.empty() &&
      !(declared.empty() && queues.keeps_queues && queues.taken_is_safe)) {
    return absl::FailedPreconditionError(
        "slurm: this changes Slurm's version, and also nodes, partitions or plugins that jobs may "
        "use. Apply one after the other");
  }
  RETURN_IF_ERROR(declared.CheckJobs(commands, *nodes));
  RETURN_IF_ERROR(CheckQueuesAreEmpty(commands, queues.queues));
  RETURN_IF_ERROR(
      CheckNodesetsAreEmpty(commands, plan.taken.generated, plan.wanted.merged, plan.placed));
  std::set<std::string> in_use;
  for (const std::string& name : queues.nodes) {
    const SlurmNode* node = FindNode(*nodes, name);
    if (node != nullptr && InUse(*node)) in_use.insert(name);
  }
  if (in_use.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("this would remove or alter nodes that are not powered down: ",
                   OneLine(FoldHostlist({in_use.begin(), in_use.end()}), 500),
                   ". Let them finish with `scontrol update state=power_down_asap`"));
}

}  // namespace mgmt::slurm::changes
