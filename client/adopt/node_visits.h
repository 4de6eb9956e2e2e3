// What adoption does on nodes, over the stack's SSH key.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "mgmt/v1/adopt.pb.h"

namespace mgmt::client {

struct SshAccess {
  // Empty for ssh's own choice.
  std::string user;
  std::string key_file;
};

using AdoptedNode = v1::AdoptionPlan::Node;

// Visits many nodes at once. Returns a line for each that failed.
std::vector<std::string> VisitNodes(const std::vector<AdoptedNode>& nodes,
                                    const std::function<absl::Status(const AdoptedNode&)>& visit);

// For another processor than this host's, the program is `agent_program`-<uname -m>.
absl::Status InstallAgent(const SshAccess& ssh, const AdoptedNode& node,
                          const std::string& agent_program, const std::string& token);

absl::Status TurnHealthPrologOff(const SshAccess& ssh, const AdoptedNode& node);

// Undoes both.
absl::Status RestoreNode(const SshAccess& ssh, const AdoptedNode& node);

}  // namespace mgmt::client
