#pragma once

#include <string>
#include <vector>

#include "daemon/site/host_states.h"

namespace mgmt {

// A few lines on hosts in service that are not as declared, each with the nodes that it holds for.
// `with_pending` includes those that are still at work.
std::vector<std::string> HostProblems(const HostStates::ByMachine& hosts, bool with_pending);

}  // namespace mgmt
