// Cluster networks. Each is one pool on an RDMA network, and has that pool's state.
#include "base/status.h"
#include "sandbox/cloud/sets/requests.h"
#include "sandbox/cloud/sets/scaling.h"

namespace mgmt::emulator {
namespace {

Json CreateNetworkSchema() {
  Json pool = WithNameAndTags(R"({"instanceConfigurationId*": "string"})");
  pool["size*"] = kSetSizeSchema;
  Json schema =
      WithNameAndTags(R"({"compartmentId*": "string", "clusterConfiguration": "not-emulated"})");
  schema["instancePools*"] = Json::array({pool});
  schema["placementConfiguration*"] = PlacementSchema(
      R"({"placementConstraint": "=SINGLE_TIER|SINGLE_BLOCK|PACKED_DISTRIBUTION_MULTI_BLOCK"})");
  return schema;
}

Result CreateClusterNetwork(Cloud& cloud, const Call& call) {
  const Json& pools = call.body["instancePools"];
  if (pools.size() != 1) return InvalidParameter("A cluster network has exactly one instance pool");
  ClusterNetwork planned;
  Json fields = cloud.CreateRegional(planned, "clusternetwork", call.body);
  Json placement = fields["placementConfiguration"] = call.body["placementConfiguration"];
  placement.erase("placementConstraint");
  Json details = PickFields(fields, {"compartmentId", "displayName"});
  details.update(pools[0]);
  planned.Store(std::move(fields));
  ASSIGN_OR_RETURN(planned.pool, AddPool(cloud, details, placement, &planned));
  ClusterNetwork& network = cloud.cluster_networks.Add(std::move(planned));
  network.pool->network = &network;
  return ShowAndAdvance(cloud, network, *network.pool, &BeginCreation(cloud, *network.pool));
}

Result GetClusterNetwork(Cloud& cloud, const Call& call) {
  ASSIGN_OR_RETURN(const ClusterNetwork* network, Named(cloud.cluster_networks, call));
  return Show(*network);
}

Result ListClusterNetworks(Cloud& cloud, const Call& call) {
  const auto wanted = [&](const ClusterNetwork& network) { return call.Wants(network); };
  return Page(cloud, call, cloud.cluster_networks, wanted, [](const ClusterNetwork& network) {
    Json json = network.Parsed();
    json.erase("placementConfiguration");
    json["instancePools"] = Json::array({PoolSummary(*network.pool)});
    return Serialize(json);
  });
}

Result TerminateClusterNetwork(Cloud& cloud, const Call& call) {
  ASSIGN_OR_RETURN(const ClusterNetwork* network, Named(cloud.cluster_networks, call));
  return DeleteSet(cloud, call, *network, *network->pool);
}

Result ListClusterNetworkInstances(Cloud& cloud, const Call& call) {
  ASSIGN_OR_RETURN(const ClusterNetwork* network, Named(cloud.cluster_networks, call));
  return ListMembers(cloud, call, *network->pool);
}

}  // namespace

std::vector<Operation> ClusterNetworkOperations() {
  return {
      {"CreateClusterNetwork", "POST /20160918/clusterNetworks", CreateClusterNetwork, "",
       CreateNetworkSchema(), Trait::kRetryToken},
      {"GetClusterNetwork", "GET /20160918/clusterNetworks/{}", GetClusterNetwork},
      {"ListClusterNetworks", "GET /20160918/clusterNetworks", ListClusterNetworks,
       "compartmentId* displayName lifecycleState limit page sortBy sortOrder"},
      {"TerminateClusterNetwork", "DELETE /20160918/clusterNetworks/{}", TerminateClusterNetwork},
      {"ListClusterNetworkInstances", "GET /20160918/clusterNetworks/{}/instances",
       ListClusterNetworkInstances, "compartmentId* displayName limit page sortBy sortOrder"},
  };
}

}  // namespace mgmt::emulator
