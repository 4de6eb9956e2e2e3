// A node's agent as a service of its host.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/files.h"

namespace mgmt::agent {

// Held by the one agent that runs in `dir`.
absl::StatusOr<Fd> LockAgentFolder(const std::string& dir);

struct ServiceHost {
  // The agent's folder, as an absolute path.
  std::string dir;
  // What /etc is under.
  std::string root;
  // Without it the agent is a background process, and does not survive a reboot.
  bool systemd = false;
};

// Copies this program into the folder, and leaves it running there with these arguments and this
// process's MGMT_ variables, in place of an earlier agent.
absl::Status InstallService(const ServiceHost& host, const std::vector<std::string>& arguments,
                            bool runs_slurmd);

// Stops the agent for good. slurmd and munged go on.
absl::Status RemoveService(const ServiceHost& host);

}  // namespace mgmt::agent
