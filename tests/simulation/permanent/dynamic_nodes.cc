// Slurm's dynamic nodes.
#include "tests/simulation/slurm_model.h"

namespace mgmt::simulation {

void SlurmWorld::PlaceDynamic(Node& node) const {
  node.partition.clear();
  for (const SlurmModel::Partition& partition : model_.partitions) {
    if (std::ranges::count(partition.permanent_types, node.instance_type) > 0) {
      node.partition = partition.name;
    }
  }
  node.state.partitions = node.partition;
}

void SlurmWorld::RegisterDynamic(const Slurmd& slurmd) {
  const auto [at, added] = nodes_.try_emplace(slurmd.node);
  Node& node = at->second;
  SlurmNode& state = node.state;
  if (added) {
    // What slurmd says of its state, features and address counts only for a new name.
    state = {.name = slurmd.node,
             .base = SlurmNode::Base::kIdle,
             .drain = slurmd.drained,
             .reason = slurmd.drained && keeps_first_reason ? "mgmt: joining" : "",
             .dynamic = true,
             .address = slurmd.address};
    node.instance_type = slurmd.instance_type;
    node.cluster = slurmd.cluster;
    PlaceDynamic(node);
    order_.push_back(&node);
  } else if (slurmd.booted && !returns_to_service) {
    const bool keeps_reason = !state.reason.empty() && state.reason != "Not responding";
    Down(slurmd.node, keeps_reason ? state.reason : "Node unexpectedly rebooted");
  } else if (slurmd.booted) {
    KillJobs(node);
  }
  if (returns_to_service && state.base == SlurmNode::Base::kDown) {
    state.base = SlurmNode::Base::kIdle;
    if (!state.drain) state.reason.clear();
  }
  state.slurmd_started_at = absl::ToUnixSeconds(clock_());
  state.not_responding = node.awaited = false;
  node.instance = slurmd.instance;
  node.silent_since.reset();
}

bool SlurmWorld::Delete(const std::string& name) {
  const SlurmNode& state = nodes_.at(name).state;
  if (!state.dynamic || state.busy() || state.reserved) return false;
  for (const auto& [unused, reservation] : reservations_) {
    if (std::ranges::count(reservation.nodes, name) > 0) return false;
  }
  std::erase(order_, &nodes_.at(name));
  for (const uint32_t id : unfinished_) std::erase(jobs_.at(id).state.nodes, name);
  nodes_.erase(name);
  return true;
}

}  // namespace mgmt::simulation
