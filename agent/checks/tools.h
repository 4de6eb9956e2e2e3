// Finding and running the makers' programs.
#pragma once

#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "base/process.h"
#include "mgmt/v1/health.pb.h"

namespace mgmt::agent::checks {

// The path of a program: as the order's `tools` has it, or on PATH, or where Oracle's images keep
// it under `root_dir`. NOT_FOUND, in words for an administrator, if it is not there.
absl::StatusOr<std::string> FindTool(const v1::HealthOrder& order, const std::string& root_dir,
                                     const std::string& name);

// Runs it to its end, whatever the exit code. DEADLINE_EXCEEDED at the command's timeout or on
// `stop`, even if it cannot be killed, and OUT_OF_RANGE if an output has more than `limit` bytes.
absl::StatusOr<Output> RunTool(const Command& command, const std::stop_token& stop = {},
                               size_t limit = 1 << 20);

}  // namespace mgmt::agent::checks
