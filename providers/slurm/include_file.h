// Writes the text of mgmt.conf.
#pragma once

#include <string>
#include <vector>

#include "mgmt/v1/settings.pb.h"
#include "providers/slurm/commands.h"
#include "providers/slurm/conf_file.h"
#include "reconcilers/effects.h"

namespace mgmt::slurm {

// All that the file holds while there are no queues.
inline constexpr char kIncludeHeader[] =
    "# Written by mgmtd, which undoes any edit. Change the cluster file and run `mgmt apply`.\n";

// slurmctld does not start without a node and a partition. This names either, where there is none.
inline constexpr char kPlaceholder[] = "mgmt-placeholder";

// For a model that passed CheckModel. `earlier` is the file that Slurm runs on.
absl::StatusOr<std::string> RenderInclude(const SlurmModel& model, const SiteConf& site,
                                          const v1::SlurmSettings& settings, Version version,
                                          const SiteConf& earlier = {});

// From 24.05, the N of SuspendExcNodes=nodes:N takes in nodes that have jobs. This is the value
// that spares `keep_idle` idle ones just now, or empty where the file's value does that.
std::string LiveExclusions(const SlurmModel& model, const SiteConf& site, Version version);

// The site's PrologSlurmctld where ours displaces it, so that mgmt-prolog has to run it.
std::vector<std::string> DisplacedPrologs(const SiteConf& site, const v1::SlurmSettings& settings,
                                          Version version);

// Whether the site defines nodes, or lets them register.
bool SiteHasNodes(const SiteConf& site);

// Whether the site has the node and the partition that slurmctld needs.
bool RunsAlone(const SiteConf& site);

}  // namespace mgmt::slurm
