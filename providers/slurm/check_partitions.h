// The hidden partitions in which our own jobs run.
#pragma once

#include <string>

#include "providers/slurm/conf_file.h"
#include "reconcilers/effects.h"

namespace mgmt::slurm {

// For mgmt.conf. A partition of such a name that the site or a queue has is used as it is.
std::string CheckPartitionLines(const SlurmModel& model, const SiteConf& site);

}  // namespace mgmt::slurm
