// Checks the files that a plan wants, before the running Slurm sees them.
#pragma once

#include "providers/slurm/changes/plan.h"

namespace mgmt::slurm::changes {

// Finds what slurmctld would die of. A refusal names the key or the line at fault.
// Before the steps `before` have run, what they may yet bring is only noted.
absl::Status CheckCandidate(const Tools& tools, Plan& plan, bool steps_have_run);

// Whether slurmctld would die of the files that are on disk.
bool DiskIsBroken(const Tools& tools, const Plan& plan);

}  // namespace mgmt::slurm::changes
