// Asking Slurm from within a prolog.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/process.h"

namespace mgmt::agent::health {

// A job waits meanwhile, so a controller that is away gets little time.
inline absl::StatusOr<std::string> AskSlurm(std::vector<std::string> argv) {
  return RunChecked({.argv = std::move(argv),
                     .env = {{"SLURM_TIME_FORMAT", "%s"}},
                     .timeout = absl::Seconds(10)});
}

}  // namespace mgmt::agent::health
