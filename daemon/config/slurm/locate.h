// Finds the line for what only the Slurm provider can refuse.
#pragma once

#include "absl/status/status.h"
#include "daemon/config/place.h"

namespace mgmt::config {

// Puts "file:line: " before each line of the message that names a key of the section `slurm` by its
// path, such as slurm.partitions.batch. `root` is the map that has the section.
absl::Status LocateSlurmKeys(const absl::Status& refusal, const Place& root);

}  // namespace mgmt::config
