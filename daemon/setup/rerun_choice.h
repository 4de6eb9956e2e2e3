// Which steps a rerun means, on which hosts.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/remote/fan_out.h"
#include "daemon/services/parts.h"
#include "mgmt/v1/steps.pb.h"

namespace mgmt::setup {

struct RerunTarget {
  FanOutTarget host;
  // In the order of its plan.
  std::vector<std::string> steps;
  // The sum of their time limits.
  absl::Duration limit;
  // It has a step that works on the other hosts, and so goes after them.
  bool last = false;
  // recover, raid0 or raid10 where the agent rebuilds the scratch space in place of any step.
  std::string disk_action;
};

// The hosts that have one of the steps, in the order in which they take their turns.
absl::StatusOr<std::vector<RerunTarget>> ChooseReruns(const Parts& parts,
                                                      const v1::RerunStepsRequest& request,
                                                      const View& view);

}  // namespace mgmt::setup
