// What differs between two versions of Slurm's files, apart from how they are written.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "providers/slurm/commands.h"
#include "providers/slurm/conf_file.h"
#include "providers/slurm/overlay.h"

namespace mgmt::slurm::changes {

// With one spelling for what has several, such as Procs and CPUs.
SiteConf Respelled(const SiteConf& conf, Version version);

// The keys, such as "selecttype" or "partitionname", whose lines mean something else.
std::set<std::string> ChangedKeys(const SiteConf& before, const SiteConf& after, Version version);

// SiteConf::Definitions, with states and truth values in lower case.
std::vector<Statement> PlainDefinitions(const SiteConf& conf, absl::string_view key);

// For a file beside slurm.conf. Lines that come from `our_gres` do not count.
bool SaysTheSame(const std::string& path, const Overlay& before, const Overlay& after,
                 const std::string& our_gres, Version version);

}  // namespace mgmt::slurm::changes
