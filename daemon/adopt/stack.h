// From what the cloud shows of an oci-hpc stack to the clusters that we would have.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "mgmt/v1/cloud.pb.h"
#include "mgmt/v1/cluster_file.pb.h"
#include "reconcilers/cluster/requests.h"

namespace mgmt::adopt {

struct FoundCluster {
  v1::ClusterSpec spec;
  v1::Form form = v1::INSTANCES;
  // Without its `stack`.
  v1::PermanentCluster::Adoption adoption;
  // In natural order of their names.
  std::vector<AdoptedHost> hosts;
  // Of its first host, and the partitions that Slurm has that in.
  v1::Survey::Host sample;
  std::vector<std::string> partitions;
};

struct FoundStack {
  std::vector<FoundCluster> clusters;
  std::vector<std::string> left_alone;
};

// Groups the hosts by their tags, and names them as Slurm does. It sets no instance type.
absl::StatusOr<FoundStack> GroupHosts(const v1::Survey& survey, const View& view);

// The one permanent type of the file that fits the cluster. `chosen` may be empty.
absl::StatusOr<std::string> ChooseType(const FoundCluster& cluster, const v1::ClusterFile& file,
                                       const std::string& chosen);

}  // namespace mgmt::adopt
