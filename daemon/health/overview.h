// What `mgmt health` shows, worked out from a view.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "daemon/nodes/judgement.h"
#include "mgmt/v1/healing.pb.h"

namespace mgmt::healing {

absl::StatusOr<v1::HealthView> ViewHealth(const v1::HealthQuery& query, const Scene& scene);

// Without its results.
v1::NodeHealth DescribeNode(const NodeSubject& node);
v1::NodeHealth::Result LastResult(CheckType type, const NodeSubject& node, bool with_log);
const char* TypeWord(CheckType type);

// The selected nodes, or all for an empty selector, in natural order.
absl::StatusOr<std::vector<NodeSubject>> NodesMeant(const v1::NodeSelector& selector,
                                                    const Scene& scene);

absl::StatusOr<v1::Expectations> ViewExpectations(const v1::ExpectationsQuery& query,
                                                  const View& view);

}  // namespace mgmt::healing
