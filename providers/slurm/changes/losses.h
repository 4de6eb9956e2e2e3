// Refuses changes of declared lines that would cost jobs or slurmctld's saved state.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "providers/slurm/changes/plan.h"

namespace mgmt::slurm::changes {

// Whether a slurmctld has saved its state where this file says.
bool HoldsState(const SiteConf& conf);

// What a plan puts at stake. The lines that the queues give are no part of it.
class Losses {
 public:
  // The plan outlives it.
  explicit Losses(const Plan& plan);

  // Whether no job could be harmed, so that slurmctld need not be asked.
  bool empty() const;

  // Whether the saved state has been moved to where it is to be, which needs slurmctld stopped.
  bool StateWasMoved() const;
  absl::Status CheckState(const Commands& commands) const;
  // `nodes` is a fresh listing.
  absl::Status CheckJobs(const Commands& commands, const std::vector<SlurmNode>& nodes) const;

 private:
  void Compare(const State& old);
  const State& OwnerOfState(const Commands& commands) const;
  std::string PlaceOf(const KeyRule& rule) const;
  absl::Status CheckOpenNodes(const std::vector<SlurmNode>& nodes) const;
  absl::Status CheckKeys(const std::vector<SlurmJob>& jobs) const;
  absl::Status CheckMembers(const Commands& commands, const std::vector<SlurmJob>& jobs) const;

  const Plan& plan_;
  // Those that are removed, altered or set down, each with the key that says so.
  std::map<std::string, std::string> nodes_;
  std::set<std::string> removed_partitions_;
  bool members_change_ = false;
};

}  // namespace mgmt::slurm::changes
