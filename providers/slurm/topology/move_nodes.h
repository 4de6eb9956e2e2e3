// Changes the topology of a running slurmctld node by node, from Slurm 25.11.
#pragma once

#include <map>
#include <string>

#include "providers/slurm/commands.h"
#include "providers/slurm/topology/render.h"

namespace mgmt::slurm {

// Moves those nodes that Slurm shows elsewhere. Their root switches and blocks have to be there.
absl::Status MoveNodes(const Commands& commands, const std::map<std::string, Place>& places);

// Slurm saves where a node was moved to, and does not start on a file that has no such place. This
// makes it forget all but `places`, and leaves those nodes in no topology until it reads its file.
absl::Status ForgetOtherPlaces(const Commands& commands,
                               const std::map<std::string, Place>& places);

}  // namespace mgmt::slurm
