// Choosing the fabrics that a command's flags ask for.
#pragma once

#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "mgmt/v1/cluster_file.pb.h"
#include "mgmt/v1/clusters.pb.h"

namespace mgmt::clusters {

// Those of the cluster's zone. It is called only if the choice depends on it.
using FabricLister = std::function<absl::StatusOr<std::vector<v1::Fabric>>()>;

// Whether it names fabrics or asks for all in some place. Otherwise it stands for the best one.
bool SaysWhichFabrics(const v1::FabricChoice& choice);

// At least one rack, each of `count` nodes or, for zero, of its fabric's free hosts. Fabrics that
// the cluster has in `file` count as open to it, with their declared sizes as their free hosts, so
// a repeated command chooses the same. A rack's name is empty unless the choice gives one.
absl::StatusOr<std::vector<v1::RackSpec>> ChooseRacks(const v1::FabricChoice& choice, int count,
                                                      const std::string& cluster,
                                                      const v1::ClusterFile& file,
                                                      const FabricLister& list);

// Whether the cluster has the rack as it was chosen.
bool HasRack(const v1::ClusterSpec& cluster, const v1::RackSpec& chosen);

}  // namespace mgmt::clusters
