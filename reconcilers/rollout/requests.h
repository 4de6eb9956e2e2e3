// What administrators can ask of rollouts. Each request gives the rollout as it has left it.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "reconcilers/context.h"

namespace mgmt {

struct RolloutPlan {
  std::string cluster;
  // A batch of zero stands for a tenth of the cluster, and at least one node.
  v1::Rollout::Spec spec;
  // The names of Machines. Nodes that an earlier rollout left half renewed are added.
  std::vector<std::string> machines;
};

// Takes the place of an earlier rollout, unless that is running. Repeating it changes nothing.
// Without a machine, no rollout is stored.
absl::StatusOr<v1::Rollout> StartRollout(const RolloutPlan& plan, Context& context);

// Turns it round, toward `previous`, which the cluster must by then declare. `replace` may change
// how.
absl::StatusOr<v1::Rollout> UndoRollout(const std::string& cluster, const v1::Rollout::Spec& how,
                                        Context& context);

// Nodes that only wait for their jobs take jobs again. A swap that has begun is seen through.
absl::StatusOr<v1::Rollout> PauseRollout(const std::string& cluster, Context& context);

// Nodes that have failed are renewed again, or else left to the repair ladder.
struct Resumption {
  bool skip_failed = false;
  bool without_free_host = false;
  // Zero leaves it.
  int batch = 0;
};
absl::StatusOr<v1::Rollout> ResumeRollout(const std::string& cluster, const Resumption& how,
                                          Context& context);

// As a pause, for good. Nodes that have failed are left to the repair ladder.
absl::StatusOr<v1::Rollout> CancelRollout(const std::string& cluster, Context& context);

absl::StatusOr<const v1::Rollout*> FindRollout(const std::string& cluster, const View& view);

}  // namespace mgmt
