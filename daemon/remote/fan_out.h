// One task on many nodes.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "daemon/services/agents_service.h"
#include "mgmt/v1/remote.pb.h"

namespace mgmt {

struct FanOutTarget {
  std::string machine;
  std::string node;
};

// For each of a node's two outputs. A large selection gets less, since all of it may wait here.
int OutputLimitFor(size_t nodes);

// Gives the task to the targets in order, at most `width` at a time, or all if that is zero.
// `deliver` gets each result once, and is also called, with none, several times a second. When it
// returns false the tasks under way are cancelled, and no other begins.
void FanOut(AgentsService& agents, const std::vector<FanOutTarget>& targets,
            const v1::NodeTask& task, size_t width,
            const std::function<bool(const v1::RunOnNodesResponse&)>& deliver);

}  // namespace mgmt
