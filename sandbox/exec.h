// Running the user's command inside a sandbox.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sandbox/layout.h"

namespace mgmt::sandbox {

// Runs the command with this process's streams and working directory, passes signals on to it, and
// returns its exit code as a shell would. What it leaves in the background ends with the sandbox.
// This process must have no other thread, and stays inside. `node` is an instance's OCID, display
// name or address, or empty for the controller. `user` is one of that host, or empty for the
// caller.
absl::StatusOr<int> Exec(const Layout& layout, const std::string& node, const std::string& user,
                         const std::vector<std::string>& command);

}  // namespace mgmt::sandbox
