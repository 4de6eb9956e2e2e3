// Finds the line for what only the Slurm provider can refuse.
#pragma once

#include <string>

#include "absl/status/status.h"

namespace mgmt::config {

// Puts "file:line: " before each line of the message that names a key of the section `slurm` by its
// path, such as slurm.partitions.batch.
absl::Status LocateSlurmKeys(const absl::Status& refusal, const std::string& file_name,
                             absl::string_view content);

}  // namespace mgmt::config
