// Launching an instance, for a caller or for a set.
#pragma once

#include "absl/status/statusor.h"
#include "sandbox/cloud/cloud.h"

namespace mgmt::emulator {

const Json& LaunchSchema();

// `body` fits that schema, and its compartment and domain exist. The instance is PROVISIONING, and
// the caller must Advance it. `set` is null for an instance that stands alone.
absl::StatusOr<Instance*> Launch(Cloud& cloud, const Json& body, ScaleSet* set);

}  // namespace mgmt::emulator
