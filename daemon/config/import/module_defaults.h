// The defaults of the Puppet module, which a Hiera file relies on without naming them.
#pragma once

#include <set>
#include <string>

#include "mgmt/v1/slurm.pb.h"

namespace mgmt::config {

// Writes out those that differ from what Slurm and mgmtd do by themselves. `named` has the
// parameters, and the keys of slurm_conf_override in lower case, that the file gives a value.
void AddModuleDefaults(const std::set<std::string>& named, v1::SlurmSpec& spec);

}  // namespace mgmt::config
