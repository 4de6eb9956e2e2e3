// Our own jobs: those of this process's user, named for their run.
#pragma once

#include <functional>
#include <string>

#include "providers/slurm/commands.h"
#include "reconcilers/effects.h"

namespace mgmt::slurm {

inline constexpr char kCheckJobPrefix[] = "mgmt-check-";
// Jobs in a reservation of ours run here. In a partition below the queues they would wait behind
// every user's job, on a site that preempts.
inline constexpr char kGatePartition[] = "mgmt-gate";

// 1 to 128 letters, digits, '-', '_' and '.'.
bool IsPlainWord(absl::string_view text);

absl::StatusOr<Submitted> SubmitCheckJob(const Commands& commands, const SubmitCheck& request);
absl::Status CancelCheckJob(const Commands& commands, const std::string& run);

// Those that this option of squeue's selects.
absl::Status CancelOwnJobs(const Commands& commands, const std::string& filter);

// Where Slurm refuses `attempt` because this user has no association, gives the user one in the
// account root, and tries again.
absl::StatusOr<std::string> WithAssociation(
    const Commands& commands, const std::function<absl::StatusOr<std::string>()>& attempt);

}  // namespace mgmt::slurm
