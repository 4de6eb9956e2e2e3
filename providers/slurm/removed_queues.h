// slurmctld ends every job, running or pending, whose partition is gone from its files. A job whose
// nodes merely move to another partition goes on.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "providers/slurm/commands.h"
#include "providers/slurm/conf_file.h"

namespace mgmt::slurm {

// Such as "jobs 4, 7", cut short after ten.
std::string NameJobs(absl::Span<const uint32_t> ids);

// The partitions of our file `before` that take jobs, and that the whole configuration `after`
// lacks.
std::set<std::string> RemovedQueues(const std::vector<Statement>& before, const SiteConf& after);

// FAILED_PRECONDITION, naming queues and jobs, while an unfinished job is in one of `queues`.
absl::Status CheckQueuesAreEmpty(const Commands& commands, const std::set<std::string>& queues);

}  // namespace mgmt::slurm
