// Installing Slurm from packages or source.
#pragma once

#include <string>

#include "providers/slurm/roles/actions.h"

namespace mgmt::slurm::roles {

inline constexpr char kInstallStep[] = "slurm-install";
// A dump of years of jobs, or a build on a small machine.
inline constexpr int kInstallSeconds = 3 * 3600;

// `version` may be empty for packages. Where `target` has a database, a new version is installed
// only after a dump of it. No daemon is restarted.
void AddInstallStep(const Target& target, const std::string& version, Steps& steps);

void AddSpankStep(const Target& target, Steps& steps);

// The folders with Slurm's programs, unless they are on every PATH.
std::vector<std::string> OwnBinDirs(const v1::SlurmSpec& spec);

// `variables`, and those by which a script on the controller finds Slurm's commands and files.
Variables WithSlurm(const Target& target, Variables variables);

}  // namespace mgmt::slurm::roles
