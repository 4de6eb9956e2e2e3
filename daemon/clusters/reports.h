// What users read about clusters. All of it comes from one snapshot, with no call outside.
#pragma once

#include "daemon/clusters/caller.h"

namespace mgmt::clusters {

absl::StatusOr<v1::ListClusterNamesResponse> ReportNames(
    const Caller& caller, const v1::ListClusterNamesRequest& request);

absl::StatusOr<v1::DescribeClustersResponse> ReportClusters(
    const Caller& caller, const v1::DescribeClustersRequest& request);

}  // namespace mgmt::clusters
