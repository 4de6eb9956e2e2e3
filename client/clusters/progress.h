// Following what mgmtd does about a change that it has stored.
#pragma once

#include "absl/time/time.h"
#include "client/clusters/waiting.h"
#include "mgmt/v1/clusters.pb.h"

namespace mgmt::client {

absl::Duration TimeoutOf(const WaitOptions& options);

// WaitForClusters, for anything that the daemon can watch. It outlasts a restart of the daemon.
absl::Status WaitFor(const Invocation& invocation, const v1::WatchProgressRequest& request,
                     const WaitOptions& options);

}  // namespace mgmt::client
