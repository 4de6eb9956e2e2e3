// Brings a new Slurm to nodes that are in service, as rollout.h decides.
#pragma once

#include <thread>

#include "daemon/services/parts.h"

namespace mgmt::upgrade {

// `parts` has a Slurm, and outlives the thread.
std::jthread StartKeeper(const Parts& parts);

}  // namespace mgmt::upgrade
