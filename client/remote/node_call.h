// Calls that have many hosts do something, and give each one's result.
#pragma once

#include <grpcpp/grpcpp.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/command.h"
#include "mgmt/v1/remote.pb.h"

namespace mgmt::client {

struct NodeTaskOptions {
  v1::NodeSelector selector;
  // Empty for the task's own.
  std::string timeout;
  int fanout = 0;
  bool dry_run = false;
};

// Zero for an empty text.
absl::StatusOr<absl::Duration> ParseTaskTimeout(const std::string& text);

// The selector, --timeout, --fanout and --dry-run. The two texts say what holds without those.
Options SharedTaskOptions(NodeTaskOptions& options, absl::string_view default_timeout,
                          absl::string_view default_fanout);

using ResultReader = std::unique_ptr<grpc::ClientReader<v1::RunOnNodesResponse>>;
using StartCall =
    std::function<ResultReader(const std::shared_ptr<grpc::Channel>&, grpc::ClientContext*)>;

// Prints the results, or in a dry run the hosts. An interrupt cancels the call, and what has come
// is still shown. The timeout may be infinite.
absl::Status CallOnNodes(const Invocation& invocation, bool dry_run, absl::Duration timeout,
                         const StartCall& start);

absl::Status RunNodeTask(const Invocation& invocation, const NodeTaskOptions& options,
                         v1::NodeTask::Kind kind, const std::vector<std::string>& argv);

}  // namespace mgmt::client
