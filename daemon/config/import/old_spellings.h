// What older versions of Slurm called otherwise.
#pragma once

#include <string>
#include <vector>

#include "providers/slurm/site/lines.h"

namespace mgmt::config {

// Rewrites slurm.conf's lines to those that mean the same to this Slurm, with a note for each.
void ModernizeSlurmConf(slurm::DeclaredLines& conf, slurm::Version version,
                        std::vector<std::string>& notes);

}  // namespace mgmt::config
