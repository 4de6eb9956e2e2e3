// `mgmt-agent hook prolog|epilog FOLDER`, which the scripts start on a faulty node and for IMEX.
#pragma once

#include <string>
#include <vector>

namespace mgmt::agent::health {

// The one exit code that keeps a job off the node.
inline constexpr int kJobRefused = 75;

// Returns the exit code. It runs no check, and needs neither the agent nor the daemon.
int HookMain(const std::vector<std::string>& arguments);

}  // namespace mgmt::agent::health
