// Moves instances through their states, and keeps their machines in step.
#pragma once

#include <functional>

#include "absl/status/statusor.h"
#include "sandbox/cloud/cloud.h"

namespace mgmt::emulator {

// Puts the instance in a passing state: PROVISIONING, STARTING, STOPPING or TERMINATING.
void Enter(Cloud& cloud, Instance& instance, const std::string& state);

// Takes every step that is due, and arranges for the later ones. Harmless at any time.
void Advance(Cloud& cloud, Instance& instance);

// Advances it, and calls `then` once it is RUNNING, STOPPED or TERMINATED. `then` changes no state.
void WhenSettled(Cloud& cloud, Instance& instance, std::function<void()> then);

// Does nothing to an instance that is already ending.
void Terminate(Cloud& cloud, Instance& instance);

// By its OCID, display name or address. INVALID_ARGUMENT unless exactly one fits.
absl::StatusOr<Instance*> FindLiveInstance(Cloud& cloud, const std::string& node);

// Lets go of the terminations and swaps that a fault slowed down.
void ReleaseHeldInstances(Cloud& cloud);

}  // namespace mgmt::emulator
