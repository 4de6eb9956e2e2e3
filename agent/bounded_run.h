// Running a command that may print without end, or never finish.
#pragma once

#include <stop_token>

#include "absl/status/statusor.h"
#include "base/process.h"
#include "mgmt/v1/agent.pb.h"

namespace mgmt::agent {

// Keeps the first `output_limit` bytes of each output, and counts the rest. At the timeout or on
// `stop`, the process group gets SIGTERM and soon SIGKILL. What a command that ends by itself
// leaves running is not waited for. An error means that it did not start.
absl::StatusOr<v1::NodeTaskResult> RunBounded(const Command& command, size_t output_limit,
                                              const std::stop_token& stop);

}  // namespace mgmt::agent
