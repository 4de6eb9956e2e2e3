// The reservations that keep users' jobs off nodes at the gate and in maintenance.
#pragma once

#include "providers/slurm/commands.h"
#include "reconcilers/effects.h"

namespace mgmt::slurm {

// Whether the name is in a family that decisions use.
bool IsOurReservation(absl::string_view name);

// Ends our own jobs that name a reservation which is to go.
absl::Status Reserve(const Commands& commands, const SetReservations& wanted);

}  // namespace mgmt::slurm
