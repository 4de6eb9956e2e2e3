// What stands in for systemd, which no host of the sandbox has.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/process.h"
#include "sandbox/layout.h"

namespace mgmt::sandbox {

// Takes systemctl's arguments, logs them, and returns its exit code. It acts on the controller's
// daemons and on the services of a machine's hardware. Any other unit is only looked for.
absl::StatusOr<int> Systemctl(const Layout& layout, const std::vector<std::string>& arguments);

// Makes `folder`/systemctl, which leads there. On a machine, `host` is its key in the Fleet.
absl::Status WriteSystemctl(const Layout& layout, const std::string& folder,
                            const std::string& host = "");

// What a unit's text starts, by its ExecStart, Environment, User and Group. Quotes and variables
// are not understood.
absl::StatusOr<Command> CommandOfUnit(const std::string& unit);

}  // namespace mgmt::sandbox
