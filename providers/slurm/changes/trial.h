// Starts a slurmctld of its own on a candidate, since only that finds all that it would die of.
//
// It has a temporary folder for its state and log, no database and no hooks, and its nodes are ones
// that Slurm never calls. Besides, the kernel refuses it every network connection and port.
#pragma once

#include <string>
#include <vector>

#include "providers/slurm/commands.h"
#include "providers/slurm/conf_file.h"
#include "providers/slurm/overlay.h"

namespace mgmt::slurm::changes {

struct Trial {
  SiteConf conf;
  Overlay overlay;
  // Those that the running slurmctld has, and that the files may name.
  std::vector<std::string> dynamic_nodes;
  // False where the topology is ours, which needs those nodes as they are.
  bool with_topology = true;
  // Whether it reads gres.conf for each cloud node, which is most of its time, and not just for
  // one.
  bool checks_gres = true;
  // Whether this host must be the first SlurmctldHost.
  bool checks_host = false;
  // Whether sbatch must load its plugins too.
  bool checks_clients = false;
};

// The folder of Slurm's plugins, or INVALID_ARGUMENT with Slurm's complaint.
absl::StatusOr<std::string> RunTrial(const Commands& commands, const Trial& trial);

bool UsesSlurmdbd(const SiteConf& conf);

}  // namespace mgmt::slurm::changes
