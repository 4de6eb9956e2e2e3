// The agent's Prolog and Epilog in the configuration of its own slurmd.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "agent/slurm_programs.h"

namespace mgmt::agent::health {

struct HookPlan {
  // Where the scripts go, and where they look for a verdict.
  std::string scripts_dir;
  std::string run_dir;
  // This program.
  std::string agent;
  SlurmPrograms programs;
  bool with_epilog = false;
};

// Writes the scripts, and returns `conf`, which has one setting to a line, with them ahead of the
// site's own. The site's run as they did. On a healthy node without IMEX a script starts nothing
// else. Scripts are named for their content, since slurmd uses the old ones until it rereads.
absl::StatusOr<std::string> AddHooks(const std::string& conf, const HookPlan& plan);

// Whether Slurm gives each job an IMEX channel of its own.
bool SlurmMakesImexChannels(const std::string& conf);

}  // namespace mgmt::agent::health
