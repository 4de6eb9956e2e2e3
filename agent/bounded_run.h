// Running a command that may print without end, or never finish.
#pragma once

#include <functional>
#include <optional>
#include <stop_token>

#include "absl/status/statusor.h"
#include "base/process.h"
#include "mgmt/v1/agent.pb.h"

namespace mgmt::agent {

struct Watcher {
  // These get the outputs as they come. Without `err`, `out` gets both.
  std::function<void(absl::string_view)> out;
  std::function<void(absl::string_view)> err;
  // May be empty.
  std::function<void(pid_t)> started;
  // What the command leaves running may go on printing, even after this process has ended.
  bool spares_daemons = false;
};

// The exit code, or nothing at the timeout or on `stop`, when the process group gets SIGTERM and
// soon SIGKILL. What a command that ends by itself leaves running is not waited for. An error means
// that it did not start.
absl::StatusOr<std::optional<int>> RunWatched(const Command& command, const Watcher& watcher,
                                              const std::stop_token& stop);

// The same, keeping the first `output_limit` bytes of each output and counting the rest.
absl::StatusOr<v1::NodeTaskResult> RunBounded(const Command& command, size_t output_limit,
                                              const std::stop_token& stop);

}  // namespace mgmt::agent
