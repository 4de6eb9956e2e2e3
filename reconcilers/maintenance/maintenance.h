// Taking nodes through the cloud's maintenance events.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "reconcilers/context.h"

namespace mgmt {

inline const Key kMaintenanceKey{Kind::kMaintenance, "maintenance"};
inline constexpr char kMaintenanceFamily[] = "mgmt-maintenance";

// All events together: listing them, their reservations, and whose turn it is. Once it has run, it
// wakes itself.
void ReconcileMaintenance(Context& context);

// The part of Tend for one machine's event. It is for every machine that has joined and is not
// ending, also one that is unchecked, adopted or a login node.
void TendMaintenance(v1::Machine& machine, Context& context);

// Whether the host is, or at any moment may be, in the cloud's hands. Its silence is then no fault,
// and no remedy or renewal may begin.
bool IsUnderMaintenance(const v1::Machine& machine);

// For a machine whose Upkeep is draining: the reason of its drain.
inline std::string MaintenanceClosure(const v1::Machine&) { return "maintenance"; }
// For a machine whose Upkeep is draining or has an event: what it waits for.
std::string DescribeMaintenance(const v1::Machine& machine, const View& view);

// Has each machine drained, and its event brought forward once it is idle, whatever the policy, a
// hold or `at_once` say. FAILED_PRECONDITION where there is no event that can be moved.
absl::Status OrderMaintenance(const std::vector<std::string>& machines, Context& context);

// Notes in the view what Slurm now has of the family kMaintenanceFamily.
void ObserveWindows(const Finished& finished, absl::Time now, View& view);

}  // namespace mgmt
