// Showing rollouts, and waiting for them.
#pragma once

#include "client/clusters/waiting.h"
#include "mgmt/v1/rollouts.pb.h"

namespace mgmt::client {

// What each rollout does, its nodes by their state, and the notes.
std::vector<std::string> RolloutLines(const v1::RolloutReport& report);

// Returns once each has finished. It is an error if one stops, is paused or is cancelled. Progress
// goes to standard error, and a restart of the daemon is outlasted.
absl::Status WaitForRollouts(const Invocation& invocation, const v1::RolloutReport& begun,
                             const WaitOptions& options);

}  // namespace mgmt::client
