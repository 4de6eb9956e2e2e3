// The files in which a machine's programs see its hardware.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "sandbox/hardware/host.h"

namespace mgmt::hardware {

// While this file of its folder exists, and until the time in it, a machine runs nothing.
inline constexpr char kStallFile[] = "stalled";

// Writes the program behind the tools and NVML to `folder`. Call it before there are threads: a
// program cannot run while a child has it open for writing.
absl::Status WriteShims(const std::string& folder);

// Makes the running host's folder show it as it is now: dev, sys, proc, bin, lib, meminfo, serial
// and what they need. `shims` is on the same file system, and also has the tools' socket.
absl::Status ShowHardware(Host& host, const std::string& shims);

// Makes `folder`/bin, whose tools are those of the node that their job runs on.
absl::Status WriteRovingTools(const std::string& folder);

// Adds to the files under `root` what an image for the shape has. `folder` is the machine's, as its
// own processes see it.
absl::Status FurnishImage(const std::string& shape, const std::string& root,
                          const std::string& folder);

}  // namespace mgmt::hardware
