// The faults that only permanent clusters meet.
#pragma once

#include <vector>

#include "tests/simulation/storm.h"

namespace mgmt::simulation {

// Of each fabric and shape, while no fault says otherwise.
inline constexpr int kPlentyOfHosts = 72;

const std::vector<Fault>& PermanentFaults();

}  // namespace mgmt::simulation
