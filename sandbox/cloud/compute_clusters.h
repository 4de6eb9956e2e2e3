// Compute clusters: the RDMA networks that single instances are launched into.
#pragma once

#include "sandbox/cloud/cloud.h"

namespace mgmt::emulator {

// `details` is a CreateComputeClusterDetails. An empty `id` gets a new one.
const Resource& AddComputeCluster(Cloud& cloud, const std::string& id, const Json& details);

// Refuses to put instances of the shape, in the compartment and domain of `place`, in that cluster.
absl::Status CheckComputeCluster(Cloud& cloud, const std::string& id, const Resource& place,
                                 const Shape& shape);

}  // namespace mgmt::emulator
