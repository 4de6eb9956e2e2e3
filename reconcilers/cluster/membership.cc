// Keeps Slurm's dynamic nodes in step with a cluster's machines.
#include "reconcilers/cluster/pass.h"
#include "reconcilers/machine/marks.h"

namespace mgmt {

void UpdateMembership(ClusterPass& pass) {
  using Action = UpdateNodes::Action;
  Context& context = pass.context;
  const View& view = context.view;
  UpdateNodes open{Action::kUnfence};
  UpdateNodes close{Action::kFence, {}, kLeavingReason};
  UpdateNodes remove{Action::kRemove, {}, "its instance is gone"};
  for (const v1::Machine* machine : pass.machines) {
    const SlurmNode* node = view.slurm_nodes.Find(machine->spec().node());
    if (!node || !node->dynamic || !MayRunSlurmd(*machine) || machine->spec().login()) continue;
    const v1::Machine::Status& status = machine->status();
    if (!IsEnding(*machine)) {
      if (HasOwnDrain(*node) && IsResponding(*node) && !machine->spec().has_reboot()) {
        open.nodes.push_back(node->name);
      }
    } else if (status.has_terminating_at() || status.has_lost_at()) {
      remove.nodes.push_back(node->name);
    } else if (!IsClosedFor(*node, kLeavingReason)) {
      close.nodes.push_back(node->name);
    }
  }
  std::vector<UpdateNodes> updates = {std::move(remove), std::move(close), std::move(open)};
  std::erase_if(updates, [](const UpdateNodes& update) { return update.nodes.empty(); });
  if (updates.empty() || context.InFlight<UpdateNodes>()) return;
  if (!context.Recent(kSlurmNodes, view.slurm_written_at)) return;
  for (UpdateNodes& update : updates) context.Do(std::move(update));
}

}  // namespace mgmt
