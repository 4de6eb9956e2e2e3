// Decides which files beside slurm.conf are ours, and what they are to hold.
#pragma once

#include <vector>

#include "providers/slurm/changes/plan.h"

namespace mgmt::slurm::changes {

// Fills in the files of `taken` and `on_disk` that the record knows, and notes edits of them.
void ReadRecordedFiles(const Tools& tools, Plan& plan);

// Fills in the files and the base of `wanted`, and the same files in the other states. Returns the
// declared lines that go into mgmt.conf.
absl::StatusOr<std::vector<Statement>> ChooseFiles(const Tools& tools, const SlurmModel& model,
                                                   Plan& plan);

}  // namespace mgmt::slurm::changes
