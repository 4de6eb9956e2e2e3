// Our part of the controller's gres.conf.
//
// slurmctld reads that file for every cloud node when it starts. It counts no GPU that lacks a
// File there, and then rejects the node when it brings its GPUs to a waiting job; and it exits on
// meeting AutoDetect. It opens no device, and nodes get a gres.conf of their own from the agent.
#pragma once

#include <string>
#include <vector>

#include "providers/slurm/conf_file.h"

namespace mgmt::slurm {

// For the node lines among these statements of mgmt.conf.
std::string RenderGres(const std::vector<Statement>& ours);

// Refuses a site whose gres.conf does not include `our_path` though these nodes need it to.
absl::Status CheckSiteGres(const std::string& slurm_conf, const std::string& our_path,
                           const std::vector<Statement>& ours, const Overlay& overlay = {});

// The site's flattened gres.conf without the lines that came from `our_path`.
std::string WithoutOurGres(const std::string& flattened, const std::string& our_path,
                           const Overlay& overlay = {});

}  // namespace mgmt::slurm
