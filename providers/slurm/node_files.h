// Slurm's configuration as one self-contained set of files.
#pragma once

#include <string>
#include <vector>

#include "mgmt/v1/agent.pb.h"
#include "providers/slurm/conf_file.h"

namespace mgmt::slurm {

// The site's statements with `ours` in place of the Include line, less those that ours override.
// Its Include comes after `ours`.
SiteConf Merge(const SiteConf& site, const std::vector<Statement>& ours);

// As the text of a slurm.conf.
std::string Flatten(const SiteConf& conf);

// `conf` flattened, and the files beside it that configless Slurm would send.
absl::StatusOr<v1::NodeFiles> CollectNodeFiles(SiteConf conf, bool with_topology = true,
                                               const Overlay& overlay = {});

// Whether a file of this name is one of those.
bool IsSibling(absl::string_view name);

// Such a file with its includes written out, where it can have any.
absl::StatusOr<std::string> ReadSibling(const std::string& path, const Overlay& overlay);

}  // namespace mgmt::slurm
