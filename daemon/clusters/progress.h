// Telling a waiting caller how far a change is.
#pragma once

#include <functional>

#include "daemon/services/parts.h"
#include "mgmt/v1/clusters.pb.h"

namespace mgmt::clusters {

// Returns once all is done, or `send` has returned false.
absl::Status FollowProgress(const Parts& parts, const v1::WatchProgressRequest& request,
                            const std::function<bool(const v1::WatchProgressResponse&)>& send);

// One look at what the request watches.
v1::WatchProgressResponse ProgressOf(const v1::WatchProgressRequest& request,
                                     const Snapshot& snapshot);

}  // namespace mgmt::clusters
