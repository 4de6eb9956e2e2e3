#include "sandbox/cloud/compute_clusters.h"

#include "base/status.h"
#include "sandbox/cloud/api.h"

namespace mgmt::emulator {
namespace {

Result CreateComputeCluster(Cloud& cloud, const Call& call) {
  return Show(AddComputeCluster(cloud, "", call.body));
}

Result GetComputeCluster(Cloud& cloud, const Call& call) {
  ASSIGN_OR_RETURN(const Resource* cluster, Named(cloud.compute_clusters, call));
  return Show(*cluster);
}

Result ListComputeClusters(Cloud& cloud, const Call& call) {
  const auto wanted = [&](const Resource& cluster) { return call.Wants(cluster); };
  return AsCollection(Page(cloud, call, cloud.compute_clusters, wanted, &Resource::Text));
}

Result DeleteComputeCluster(Cloud& cloud, const Call& call) {
  ASSIGN_OR_RETURN(Resource* const cluster, Named(cloud.compute_clusters, call));
  if (cluster->state == "DELETED") return NotAuthorizedOrNotFound();
  RETURN_IF_ERROR(CheckEtag(cloud, call, *cluster));
  for (const Instance& instance : cloud.instances) {
    if (instance.compute_cluster == cluster->id && !instance.Ended()) {
      return IncorrectState(cluster->id, "still used by " + instance.id);
    }
  }
  for (Table<ScaleSet>* sets : {&cloud.pools, &cloud.memory_clusters}) {
    for (const ScaleSet& set : *sets) {
      if (!set.Ended() && set.placement.value("computeClusterId", "") == cluster->id) {
        return IncorrectState(cluster->id, "still used by " + set.id);
      }
    }
  }
  cluster->state = "DELETED";
  cluster->purged = cloud.faults.On("hide-deleted");
  return NoContent();
}

}  // namespace

const Resource& AddComputeCluster(Cloud& cloud, const std::string& id, const Json& details) {
  if (const Resource* known = cloud.compute_clusters.Find(id)) return *known;
  Resource cluster{.id = id, .state = "ACTIVE"};
  cluster.Store(cloud.Create(cluster, "computecluster", details));
  return cloud.compute_clusters.Add(std::move(cluster));
}

absl::Status CheckComputeCluster(Cloud& cloud, const std::string& id, const Resource& place,
                                 const Shape& shape) {
  const Resource* cluster = cloud.compute_clusters.Find(id);
  if (cluster == nullptr || cluster->state != "ACTIVE") {
    return RelatedNotFound("computeClusterId", id);
  }
  if (cluster->compartment != place.compartment || cluster->domain != place.domain) {
    return InvalidParameter("The instance must be in the compartment and availability domain of ",
                            "compute cluster ", id);
  }
  if (shape.rdma_ports == 0) {
    return InvalidParameter(shape.name, " has no RDMA, which a compute cluster needs");
  }
  return {};
}

std::vector<Operation> ComputeClusterOperations() {
  return {
      {"CreateComputeCluster", "POST /20160918/computeClusters", CreateComputeCluster, "",
       Json::parse(R"({
         "availabilityDomain*": "string", "compartmentId*": "string", "displayName": "name",
         "freeformTags": "freeform-tags", "definedTags": "defined-tags",
         "placementConstraintDetails": "not-emulated"})"),
       Trait::kRetryToken},
      {"GetComputeCluster", "GET /20160918/computeClusters/{}", GetComputeCluster},
      {"ListComputeClusters", "GET /20160918/computeClusters", ListComputeClusters,
       "compartmentId* availabilityDomain displayName limit page sortBy sortOrder"},
      {"DeleteComputeCluster", "DELETE /20160918/computeClusters/{}", DeleteComputeCluster},
  };
}

}  // namespace mgmt::emulator
