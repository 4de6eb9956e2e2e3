// Replacing an instance's boot volume.
#pragma once

#include "absl/status/statusor.h"
#include "sandbox/cloud/cloud.h"

namespace mgmt::emulator {

// Refuses an update's sourceDetails.
absl::Status CheckSwap(Cloud& cloud, const Instance& instance, const Json& source);

// The instance is RUNNING or STOPPED, and returns to that state.
WorkRequest& BeginSwap(Cloud& cloud, Instance& instance, const Json& source);

}  // namespace mgmt::emulator
