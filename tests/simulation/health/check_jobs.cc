// Slurm's reservations, and the daemon's own jobs.
#include "tests/simulation/slurm_model.h"

namespace mgmt::simulation {

void SlurmWorld::MarkReserved() {
  for (Node* node : order_) {
    node->state.reserved = node->reserved_by_hand;
    node->state.reservation = node->reserved_by_hand ? "site" : "";
  }
  for (const auto& [name, reservation] : reservations_) {
    if (clock_() < reservation.start || clock_() >= reservation.end) continue;
    for (const std::string& node : reservation.nodes) {
      nodes_.at(node).state.reserved = true;
      nodes_.at(node).state.reservation = name;
    }
  }
}

void SlurmWorld::Reserve(const std::string& node, bool reserved) {
  nodes_.at(node).reserved_by_hand = reserved;
  MarkReserved();
}

void SlurmWorld::DropReservations() {
  reservations_.clear();
  MarkReserved();
}

bool SlurmWorld::ReservationsAdmit(const Job& job, const Node& node) const {
  bool is_inside = false;
  for (const auto& [name, reservation] : reservations_) {
    if (clock_() + job.runtime < reservation.start || clock_() >= reservation.end ||
        std::ranges::count(reservation.nodes, node.state.name) == 0) {
      continue;
    }
    if (!job.check || job.check->reservation != name) return false;
    is_inside = true;
  }
  return is_inside || !node.reserved_by_hand;
}

bool SlurmWorld::Apply(const SetReservations& set) {
  std::erase_if(reservations_, [&](const auto& entry) {
    return entry.first == set.family || entry.first.starts_with(set.family + ".");
  });
  for (SetReservations::Reservation reservation : set.reservations) {
    std::erase_if(reservation.nodes, [&](const std::string& node) { return !Find(node); });
    if (!reservation.nodes.empty()) reservations_[reservation.name] = reservation;
  }
  MarkReserved();
  return true;
}

uint32_t SlurmWorld::Submit(const SubmitCheck& check, absl::Duration runtime) {
  for (const uint32_t id : unfinished_) {
    if (jobs_.at(id).state.check_run == check.check.run()) return id;
  }
  const uint32_t id = Submit(
      check.partition,
      {.size = check.check.nodes_size(), .runtime = runtime, .requeueable = false, .check = check});
  jobs_.at(id).state.check_run = check.check.run();
  return id;
}

bool SlurmWorld::Apply(const CancelCheck& cancel) {
  for (const uint32_t id : std::set(unfinished_)) {
    if (jobs_.at(id).state.check_run == cancel.run) Cancel(id);
  }
  return true;
}

bool SlurmWorld::Apply(const InterruptJobs& interrupt) {
  for (const uint32_t id : interrupt.jobs) {
    Job& job = jobs_.at(id);
    if (!Find(interrupt.node) || !nodes_.at(interrupt.node).jobs.contains(id)) continue;
    if (!interrupt.signal.empty()) {
      job.signals.push_back(interrupt.signal);
    } else if (job.requeueable) {
      Requeue(job);
    }
  }
  return true;
}

}  // namespace mgmt::simulation
