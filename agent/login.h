// What a login node has besides munge and Slurm's files.
#pragma once

#include <string>

#include "absl/status/status.h"

namespace mgmt::agent {

// `dir` is the agent's folder, and `root` is / unless the host's own folders are to be spared.

// Of the program that InstallClient was last given. Empty before that.
std::string ClientDigest(const std::string& dir);
// Puts `mgmt` on the users' PATH.
absl::Status InstallClient(const std::string& dir, const std::string& root,
                           const std::string& program);

// Makes Slurm's commands find the configuration in `conf_dir`.
absl::Status PublishSlurmConf(const std::string& conf_dir, const std::string& root);
// The part of that which needs no login shell.
absl::Status LinkSlurmConf(const std::string& conf_dir, const std::string& root);

}  // namespace mgmt::agent
