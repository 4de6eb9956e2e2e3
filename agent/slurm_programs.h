// How a plan wants Slurm's and munge's daemons started.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace mgmt::agent {

// As in HostPlan.
struct SlurmPrograms {
  std::vector<std::string> bin_dirs;
  std::vector<std::string> slurmd_options;
  std::vector<std::string> slurmd_limits;

  // The program's path in `bin_dirs`, or else its name, which leaves it to PATH.
  std::string Find(const std::string& name) const;

  // The words that give the program after them slurmd's limits, and leave it their process.
  absl::StatusOr<std::vector<std::string>> LimitWords() const;
};

}  // namespace mgmt::agent
