// What differs between two versions of Slurm's files, apart from how they are written.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "providers/slurm/conf_file.h"
#include "providers/slurm/overlay.h"

namespace mgmt::slurm::changes {

// The keys, such as "selecttype" or "partitionname", whose lines mean something else.
std::set<std::string> ChangedKeys(const SiteConf& before, const SiteConf& after);

// SlurmctldHost=, one for each line, or what older keys say in its place.
std::vector<std::string> ControllerHosts(const SiteConf& conf);

// The lines of one of those keys with their defaults, and with one spelling for what has several.
std::vector<Statement> PlainDefinitions(const SiteConf& conf, absl::string_view key);

// For a file beside slurm.conf. Lines that come from `our_gres` do not count.
bool SaysTheSame(const std::string& path, const Overlay& before, const Overlay& after,
                 const std::string& our_gres);

}  // namespace mgmt::slurm::changes
