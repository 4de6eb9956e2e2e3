// rollouts.proto has the contracts.
#pragma once

#include "daemon/clusters/caller.h"
#include "mgmt/v1/rollouts.pb.h"

namespace mgmt::rollout {

absl::StatusOr<v1::RolloutReport> Steer(const clusters::Caller& caller,
                                        const v1::RolloutRequest& request);

absl::StatusOr<v1::RolloutReport> ReportRollouts(const clusters::Caller& caller,
                                                 const v1::RolloutRequest& request);

v1::RolloutReport::Entry EntryOf(const v1::Rollout& rollout, const View& view);

}  // namespace mgmt::rollout
