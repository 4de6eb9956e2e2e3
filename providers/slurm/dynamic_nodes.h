// What Slurm's files need so that permanent nodes can come and go while slurmctld runs.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "providers/slurm/commands.h"
#include "providers/slurm/conf_file.h"
#include "reconcilers/effects.h"

namespace mgmt::slurm {

std::set<std::string> PermanentTypes(const SlurmModel& model);

// MaxNodeCount and the nodesets, as far as the site's own lines fall short. `earlier` is our file
// that Slurm runs on.
std::string DynamicNodeLines(const SlurmModel& model, const SiteConf& site, const SiteConf& earlier,
                             Version version);

// Refuses a site where such nodes could not register, or whose own nodes would join our nodesets.
absl::Status CheckDynamicNodes(const SlurmModel& model, const SiteConf& site, Version version);

// FAILED_PRECONDITION while one of `placed` is in a nodeset of our file `before` that the whole
// configuration `after` lacks. It would be in no partition, and so in no listing, busy or not.
absl::Status CheckNodesetsAreEmpty(const Commands& commands, const std::vector<Statement>& before,
                                   const SiteConf& after, const std::set<std::string>& placed);

}  // namespace mgmt::slurm
