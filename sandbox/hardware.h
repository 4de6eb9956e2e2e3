// The files by which a machine's programs learn what its shape has.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "sandbox/cloud/emulator.h"

namespace mgmt::sandbox {

// Writes meminfo, serial, the GPUs in dev, and for a tray of a rack bin/nvidia-smi, all in
// `folder`. The GPUs must not exist yet.
absl::Status WriteHardware(const emulator::Boot& boot, const std::string& folder);

// A name that is safe as a host's and in a file's, from any display name.
std::string HostnameOf(const std::string& display_name);

}  // namespace mgmt::sandbox
