// The commands that make, size and delete clusters. clusters.proto has their contracts.
#pragma once

#include "daemon/clusters/caller.h"

namespace mgmt::clusters {

using ChangeOrError = absl::StatusOr<v1::ClusterChange>;

// creation.cc
ChangeOrError MakeCluster(const Caller& caller, const v1::CreateClusterRequest& request);
ChangeOrError MakeRacks(const Caller& caller, const v1::AddRacksRequest& request);

// sizing.cc
ChangeOrError Enlarge(const Caller& caller, const v1::AddNodesRequest& request);
ChangeOrError SetSize(const Caller& caller, const v1::ResizeClusterRequest& request);
ChangeOrError Dissolve(const Caller& caller, const v1::DeleteClusterRequest& request);

// login_nodes.cc
ChangeOrError MakeLoginNodes(const Caller& caller, const v1::AddLoginNodesRequest& request);
ChangeOrError EndLoginNode(const Caller& caller, const v1::DeleteLoginNodeRequest& request);

// Checks that there is a name for each of `count` new nodes, and adds them to the spec. A form
// whose nodes the cloud launches takes no names, and gets a note instead.
absl::Status NameNewNodes(const google::protobuf::RepeatedPtrField<std::string>& names, int count,
                          v1::Form form, v1::ClusterSpec& spec, Draft& draft);

// The spec of the draft's cluster, unless that is on its way out.
absl::StatusOr<v1::ClusterSpec*> KeptSpec(const Draft& draft);

}  // namespace mgmt::clusters
