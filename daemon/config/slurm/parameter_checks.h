// The parts of the section `slurm` that are more than a value of one of Slurm's keys.
#pragma once

#include "daemon/config/site_check.h"

namespace mgmt::config {

// Also takes the sources of the files beside slurm.conf.
void CheckSlurmParameters(const SiteCheck& check);

}  // namespace mgmt::config
