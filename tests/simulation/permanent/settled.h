// How permanent clusters must be once faults have stopped and nothing is left to do.
#pragma once

#include <string>

#include "tests/simulation/world.h"

namespace mgmt::simulation {

// The first thing that is not so, or empty.
std::string UnsettledClusters(const World& world);

}  // namespace mgmt::simulation
