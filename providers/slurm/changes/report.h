// What the administrator and the nodes are told of a plan.
#pragma once

#include "mgmt/v1/agent.pb.h"
#include "providers/slurm/changes/plan.h"

namespace mgmt::slurm::changes {

// Adds the diffs and the notes.
absl::Status Describe(const Tools& tools, const Plan& plan, SlurmConfigured& result);

absl::StatusOr<v1::NodeFiles> FilesForNodes(const Tools& tools, const SlurmModel& model,
                                            const State& state, Version version);

}  // namespace mgmt::slurm::changes
