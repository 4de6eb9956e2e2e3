// What ListNodes and GetStatus answer, worked out from a snapshot.
#pragma once

#include "daemon/loop/engine.h"
#include "daemon/nodes/subject.h"
#include "mgmt/v1/api.pb.h"

namespace mgmt {

v1::ListNodesResponse ReportNodes(const View& view, absl::Time now);

// `controller_agent` is OK when that agent is connected.
v1::GetStatusResponse ReportStatus(const Snapshot& snapshot, absl::Time now,
                                   const absl::Status& controller_agent);

}  // namespace mgmt
