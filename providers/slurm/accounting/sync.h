// Keeps slurmdbd's database and slurmctld's reservations as the cluster file declares them. Each
// call blocks, and keeps no state. UNAVAILABLE when a daemon of Slurm does not answer or slurm.conf
// names no slurmdbd, and INVALID_ARGUMENT for what Slurm refuses.
#pragma once

#include "absl/status/statusor.h"
#include "mgmt/v1/cluster_file.pb.h"
#include "providers/slurm/commands.h"
#include "reconcilers/effects.h"

namespace mgmt::slurm::accounting {

// Carries out the effect. It may take seconds, so it needs a thread that node updates do not share.
// With nothing declared it runs no program.
Outcome Sync(const Commands& commands, const SyncAccounting& effect);

// Makes the declared clusters and QOS that the database lacks, since slurmctld dies of a partition
// that names an unknown QOS. Changes nothing else, and needs no slurmctld. With none declared it
// runs no program.
absl::Status CreatePrerequisites(const Commands& commands, const v1::AccountingSpec& spec);

// This cluster's part of the live database, and its reservations, as a section that applies as no
// change. Without a slurmdbd in slurm.conf it has only the reservations.
absl::StatusOr<v1::AccountingSpec> Import(const Commands& commands);

}  // namespace mgmt::slurm::accounting
