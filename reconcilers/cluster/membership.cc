// Keeps Slurm's dynamic nodes in step with a cluster's machines.
#include <set>

#include "reconcilers/cluster/pass.h"
#include "reconcilers/health/care.h"
#include "reconcilers/machine/marks.h"

namespace mgmt {
namespace {

// Dead nodes that no machine answers for, at the addresses of instances that have never enrolled.
std::vector<std::string> LeftoverNodes(const ClusterPass& pass) {
  const View& view = pass.context.view;
  std::set<std::string> addresses;
  for (const v1::Machine* machine : pass.machines) {
    const AgentState& agent = view.agents.Get(machine->meta().name());
    if (machine->spec().node().empty() && !machine->status().address().empty() &&
        !machine->status().has_enrolled_at() && !agent.connected &&
        (machine->spec().scale_set().empty() || agent.knocked_at)) {
      addresses.insert(machine->status().address());
    }
  }
  std::vector<std::string> nodes;
  if (addresses.empty()) return nodes;
  view.slurm_nodes.ForEach([&](const std::string& name, const SlurmNode& node) {
    if (node.dynamic && !IsResponding(node) && !node.busy() && addresses.contains(node.address) &&
        view.MachinesOf(name).empty()) {
      nodes.push_back(name);
    }
  });
  return nodes;
}

}  // namespace

void UpdateMembership(ClusterPass& pass) {
  using Action = UpdateNodes::Action;
  Context& context = pass.context;
  const View& view = context.view;
  UpdateNodes open{Action::kUnfence};
  UpdateNodes revive{Action::kResume};
  UpdateNodes close{Action::kFence, {}, kLeavingReason};
  UpdateNodes remove{Action::kRemove, LeftoverNodes(pass), "its instance is gone"};
  for (const v1::Machine* machine : pass.machines) {
    const SlurmNode* node = view.slurm_nodes.Find(machine->spec().node());
    if (!node || !node->dynamic || !MayRunSlurmd(*machine) || machine->spec().login()) continue;
    const v1::Machine::Status& status = machine->status();
    if (!IsEnding(*machine)) {
      if (!HasOwnDrain(*node) || !MayOpen(*machine, view)) continue;
      if (IsResponding(*node)) {
        open.nodes.push_back(node->name);
      } else if (HasOwnReason(*node) && !node->not_responding && !node->invalid_registration) {
        // It rebooted under our drain, so Slurm has set it DOWN with our reason.
        revive.nodes.push_back(node->name);
      }
    } else if (status.has_terminating_at() || status.has_lost_at()) {
      remove.nodes.push_back(node->name);
      if (node->reserved) {
        pass.Say(absl::StrCat("Slurm cannot delete ", node->name,
                              " while it is in a reservation; its instance is gone"));
      }
    } else if (!IsClosedFor(*node, kLeavingReason)) {
      close.nodes.push_back(node->name);
    }
  }
  std::vector<UpdateNodes> updates = {std::move(remove), std::move(close), std::move(open),
                                      std::move(revive)};
  std::erase_if(updates, [](const UpdateNodes& update) { return update.nodes.empty(); });
  if (updates.empty() || context.InFlight<UpdateNodes>()) return;
  if (!context.Recent(kSlurmNodes, view.slurm_written_at)) return;
  for (UpdateNodes& update : updates) context.Do(std::move(update));
}

}  // namespace mgmt
