// The reservations that keep users' jobs off nodes at the gate and in maintenance.
#pragma once

#include "providers/slurm/commands.h"
#include "reconcilers/effects.h"

namespace mgmt::slurm {

// Whether it is named as a gate or a maintenance window is. A plain mgmt-maintenance is the site's.
bool IsOurReservation(absl::string_view name);

// Ends our own jobs that name a reservation which is to go. Any other job there keeps it, and that
// is an error.
absl::Status Reserve(const Commands& commands, const SetReservations& wanted);

}  // namespace mgmt::slurm
