// Where what is declared, the cloud and Slurm disagree.
#pragma once

#include "daemon/clusters/caller.h"

namespace mgmt::clusters {

// Reads both afresh. If either cannot be read, that is an error and never an agreement.
absl::StatusOr<v1::DiffResponse> FindDifferences(const Caller& caller,
                                                 const v1::DiffRequest& request);

}  // namespace mgmt::clusters
