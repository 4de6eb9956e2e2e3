// What `mgmt users` and `mgmt groups` do to the cluster file.
#pragma once

#include "absl/status/status.h"
#include "mgmt/v1/cluster_file.pb.h"
#include "mgmt/v1/people.pb.h"

namespace mgmt {

// Values are left to the file's check. `ids` tells a name that has gone from one that never was.
absl::Status EditPeopleIn(v1::ClusterFile& file, const v1::EditPeopleRequest& request,
                          const v1::IdLedger& ids);

}  // namespace mgmt
