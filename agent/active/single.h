// The checks of one node.
#pragma once

#include "agent/active/trial.h"

namespace mgmt::agent::active {

// allreduce, burn and corruption.
void CheckGpus(Trial& trial, const v1::CheckSpec& spec);

// nvme_io, which only reads, and needs root.
void CheckDrives(Trial& trial);

}  // namespace mgmt::agent::active
