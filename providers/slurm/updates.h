// Changes nodes and jobs. Each update first reads Slurm, and leaves out what needs no change and
// what an administrator has marked.
#pragma once

#include <map>
#include <string>

#include "providers/slurm/commands.h"
#include "reconcilers/effects.h"

namespace mgmt::slurm {

// Both give the error of each node or job that had one, or fail as a whole.
absl::StatusOr<std::map<std::string, absl::Status>> ChangeNodes(const Commands& commands,
                                                                const UpdateNodes& update);
absl::StatusOr<std::map<uint32_t, absl::Status>> ChangeJobs(const Commands& commands,
                                                            const UpdateJobs& update);

// Gives the jobs that it has requeued. Those still have Slurm's delay.
absl::StatusOr<std::vector<uint32_t>> Interrupt(const Commands& commands,
                                                const InterruptJobs& request);

// `setting` is one Key=value of `scontrol update`.
absl::Status SetOnNodes(const Commands& commands, const std::vector<std::string>& nodes,
                        const std::string& setting);

// For nodes that are not drained. Slurm counts the request as a response.
absl::Status AskToRegister(const Commands& commands, const std::vector<std::string>& nodes);

}  // namespace mgmt::slurm
