// What the cloud has room for.
#pragma once

#include <string>

#include "daemon/clusters/caller.h"

namespace mgmt::clusters {

// A question that the cloud does not answer is among the reasons, and is no error.
absl::StatusOr<v1::PreviewCapacityResponse> EstimateRoom(const Caller& caller,
                                                         const v1::PreviewCapacityRequest& request);

// Says which service limit does not allow `count` more nodes. Empty if none is known to.
std::string LimitInTheWay(Provider& cloud, const v1::InstanceType& type, int count);

absl::StatusOr<v1::ListFabricsResponse> ReportFabrics(const Caller& caller,
                                                      const v1::ListFabricsRequest& request);

}  // namespace mgmt::clusters
