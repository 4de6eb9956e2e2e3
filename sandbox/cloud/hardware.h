// Hands the faults of hardware to whatever emulates it.
#pragma once

#include "absl/status/status.h"
#include "sandbox/cloud/cloud.h"

namespace mgmt::emulator {

// The keys that every such fault takes.
inline constexpr char kHardwareKeys[] = "[node=] [serial=] [shape=] [image=] [count=] [until=]";

// Breaks the host that the fault names, or those that will boot its shape or image.
absl::Status BreakHardware(Cloud& cloud, const Fault& fault);

// Ends all faults of the instance's host.
void MendHost(Cloud& cloud, const Instance& instance);

}  // namespace mgmt::emulator
