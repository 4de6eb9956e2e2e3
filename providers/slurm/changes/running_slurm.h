// Asks slurmctld whether a plan would harm what it runs.
#pragma once

#include "providers/slurm/changes/plan.h"

namespace mgmt::slurm::changes {

// Notes in the plan what it found. The action becomes a restart where a reconfigure cannot work.
absl::Status CheckRunningSlurm(const Commands& commands, Plan& plan);

// Whether a slurmctld answers programs that have these files.
bool AnswersBy(const Commands& commands, const State& state);

}  // namespace mgmt::slurm::changes
