// The checks of two nodes.
#pragma once

#include <string>
#include <vector>

#include "agent/active/trial.h"

namespace mgmt::agent::active {

// On the job's first node, with the other as `peer`.
void CheckPair(Trial& trial, const v1::CheckSpec& spec, const std::string& peer);

// On the peer, as a step of the job: perftest's servers, each given as TOOL:NIC:PORT.
absl::Status ServePerftests(Trial& trial, const std::vector<std::string>& servers);

}  // namespace mgmt::agent::active
