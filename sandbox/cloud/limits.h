// Service limits, quotas and host capacity. Outside fabrics, they exist only as faults.
#pragma once

#include "sandbox/cloud/cloud.h"

namespace mgmt::emulator {

// Refuses an instance for which there is no room. `fault_domain` is empty if OCI may choose.
absl::Status Admit(Cloud& cloud, const Instance& planned, const std::string& fault_domain);

}  // namespace mgmt::emulator
