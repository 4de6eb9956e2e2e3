// Copies of files that someone else had edited.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "agent/steps/attempt.h"
#include "agent/steps/disk.h"

namespace mgmt::agent::steps {

// Writes what was found at `path` into `dir`, for the agent's user alone, and tells `attempt`.
// Of each path the first copy and the latest 20 stay.
absl::Status KeepAside(const std::string& dir, const std::string& path, const FileState& found,
                       Attempt& attempt);

}  // namespace mgmt::agent::steps
