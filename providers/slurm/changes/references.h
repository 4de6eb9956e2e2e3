// Checks what declared lines refer to, where a trial slurmctld cannot or would only log it.
#pragma once

#include <set>
#include <string>

#include "providers/slurm/changes/plan.h"

namespace mgmt::slurm::changes {

// Whether the line comes from the cluster file.
bool IsDeclared(const Statement& line);

// Nodes, GRES types, QOS and TRES.
absl::Status CheckReferences(const Commands& commands, const Plan& plan);

// Looks up the new nodes that slurmctld would look up as it starts. Debian's build tries each
// name that fails for 10 s, whatever the cause, and answers nobody meanwhile.
absl::Status CheckAddresses(const Plan& plan);

// Those that slurmctld runs, or mgmt-prolog in its place.
absl::Status CheckScripts(const Plan& plan);

// Also those that only nodes and clients load. `folder` is where Slurm looks unless it is told.
absl::Status CheckPlugins(const Plan& plan, const std::string& folder);

// The QOS that `wanted` names and `taken` does not, in lower case, with the places that name them.
std::map<std::string, std::string> NewQos(const Plan& plan);

}  // namespace mgmt::slurm::changes
