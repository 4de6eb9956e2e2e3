// When our own jobs give way.
#pragma once

#include "reconcilers/view.h"

namespace mgmt {

// Why a run is withdrawn whose `start_by` has passed.
inline constexpr char kNotStarted[] = "Slurm did not start its job";

// Whether a user's job waits in one of the node's partitions, by the last reading of jobs.
bool IsWantedByUsers(const v1::Machine& machine, const View& view);

}  // namespace mgmt
