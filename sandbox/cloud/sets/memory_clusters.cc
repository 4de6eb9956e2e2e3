// GPU memory clusters: sets whose members are the hosts of one fabric. They have no detach.
#include <algorithm>

#include "base/status.h"
#include "sandbox/cloud/sets/requests.h"
#include "sandbox/cloud/sets/scaling.h"
#include "sandbox/cloud/work_requests.h"

namespace mgmt::emulator {
namespace {

constexpr char kScaleConfig[] = "gpuMemoryClusterScaleConfig";

Json MemoryClusterSchema(const char* further_fields, const char* upsize_field) {
  const std::string rack_size = absl::StrCat("0..", Fabric::kTrays);
  Json schema = WithNameAndTags(further_fields);
  schema["size"] = rack_size;
  schema["privateIpIds"] = "not-emulated";
  schema[kScaleConfig] = {
      {upsize_field, "bool"}, {"isDownsizeEnabled", "bool"}, {"targetSize", rack_size}};
  return schema;
}

// The size that a scale configuration leaves of `size`.
int Downsized(const Json& config, int size) {
  return config.value("isDownsizeEnabled", false) ? std::min(size, config.value("targetSize", size))
                                                  : size;
}

int UpsizeGoal(const Json& config) {
  if (!config.value("isUpsizeEnabled", false)) return 0;
  return config.value("targetSize", static_cast<int>(Fabric::kTrays));
}

// The one that the body names, or else the domain's emptiest.
absl::StatusOr<Fabric*> ChooseFabric(Cloud& cloud, const Json& body) {
  const std::string domain = body["availabilityDomain"];
  const std::string id = body.value("gpuMemoryFabricId", "");
  Fabric* chosen = nullptr;
  for (Fabric& fabric : cloud.fabrics) {
    if (fabric.domain != domain || (!id.empty() && fabric.id != id)) continue;
    if (chosen == nullptr || fabric.FreeHosts() > chosen->FreeHosts()) chosen = &fabric;
  }
  if (chosen != nullptr) return chosen;
  if (id.empty()) return OutOfCapacity();
  if (cloud.fabrics.Find(id) == nullptr) return RelatedNotFound("gpuMemoryFabricId", id);
  return InvalidParameter(id, " is not in ", domain);
}

Result CreateComputeGpuMemoryCluster(Cloud& cloud, const Call& call) {
  const Json& scale = Section(call.body, kScaleConfig);
  ScaleSet planned;
  Json fields = cloud.Create(planned, "computegpumemorycluster", call.body);
  planned.placement = PickFields(call.body, {"availabilityDomain", "computeClusterId"});
  ASSIGN_OR_RETURN(planned.fabric, ChooseFabric(cloud, call.body));
  ASSIGN_OR_RETURN(planned.configuration, ChooseConfiguration(cloud, planned, call.body));
  planned.size = Downsized(scale, call.body.value("size", planned.fabric->FreeHosts()));
  planned.upsize_to = UpsizeGoal(scale);
  CopyFields(call.body, {"computeClusterId", kScaleConfig}, fields);
  fields["gpuMemoryFabricId"] = planned.fabric->id;
  planned.Store(std::move(fields));
  ScaleSet& cluster = cloud.memory_clusters.Add(std::move(planned));
  cluster.fabric->clusters.push_back(&cluster);
  return ShowAndAdvance(cloud, cluster, cluster, &BeginCreation(cloud, cluster));
}

Result GetComputeGpuMemoryCluster(Cloud& cloud, const Call& call) {
  ASSIGN_OR_RETURN(const ScaleSet* cluster, Named(cloud.memory_clusters, call));
  return Show(*cluster);
}

Result ListComputeGpuMemoryClusters(Cloud& cloud, const Call& call) {
  const auto wanted = [&](const ScaleSet& cluster) {
    return call.Wants(cluster) && call.Wants("computeGpuMemoryClusterId", cluster.id) &&
           call.Wants("computeGpuMemoryFabricId", cluster.fabric->id) &&
           call.Wants("computeClusterId", cluster.placement.value("computeClusterId", ""));
  };
  return AsCollection(Page(cloud, call, cloud.memory_clusters, wanted, [](const ScaleSet& cluster) {
    Json json = cluster.Parsed();
    for (const char* name : {"computeClusterId", "instanceConfigurationId", kScaleConfig})
      json.erase(name);
    return Serialize(json);
  }));
}

Result UpdateComputeGpuMemoryCluster(Cloud& cloud, const Call& call) {
  ASSIGN_OR_RETURN(ScaleSet* const cluster, Named(cloud.memory_clusters, call));
  RETURN_IF_ERROR(CheckEtag(cloud, call, *cluster));
  Json scale = Section(cluster->Parsed(), kScaleConfig);
  scale.update(Section(call.body, kScaleConfig));
  Json details = call.body;
  details["size"] = Downsized(scale, call.body.value("size", cluster->size));
  ASSIGN_OR_RETURN(const WorkRequest* work, UpdateSet(cloud, *cluster, details));
  if (work == nullptr) {
    WorkRequest& done = StartWork(cloud, "UpdateComputeGpuMemoryCluster", *cluster, "UPDATED");
    FinishWork(cloud, done, absl::OkStatus());
    work = &done;
  }
  if (!scale.empty()) {
    Json json = cluster->Parsed();
    json[kScaleConfig] = scale;
    cluster->Store(std::move(json));
    cluster->upsize_to = UpsizeGoal(scale);
    Disturb(cloud, *cluster);
  }
  return ShowAndAdvance(cloud, *cluster, *cluster, work);
}

Result DeleteComputeGpuMemoryCluster(Cloud& cloud, const Call& call) {
  ASSIGN_OR_RETURN(ScaleSet* const cluster, Named(cloud.memory_clusters, call));
  return DeleteSet(cloud, call, *cluster, *cluster);
}

Result ListComputeGpuMemoryClusterInstances(Cloud& cloud, const Call& call) {
  ASSIGN_OR_RETURN(const ScaleSet* cluster, Named(cloud.memory_clusters, call));
  return AsCollection(ListMembers(cloud, call, *cluster));
}

}  // namespace

std::vector<Operation> MemoryClusterOperations() {
  return {
      {"CreateComputeGpuMemoryCluster", "POST /20160918/computeGpuMemoryClusters",
       CreateComputeGpuMemoryCluster, "",
       MemoryClusterSchema(R"({
         "availabilityDomain*": "string", "compartmentId*": "string", "computeClusterId*": "string",
         "instanceConfigurationId*": "string", "gpuMemoryFabricId": "string"})",
                           "isUpsizeEnabled*"),
       Trait::kRetryToken},
      {"GetComputeGpuMemoryCluster", "GET /20160918/computeGpuMemoryClusters/{}",
       GetComputeGpuMemoryCluster},
      {"ListComputeGpuMemoryClusters", "GET /20160918/computeGpuMemoryClusters",
       ListComputeGpuMemoryClusters,
       "compartmentId* availabilityDomain displayName computeGpuMemoryClusterId "
       "computeGpuMemoryFabricId computeClusterId limit page sortBy sortOrder"},
      {"UpdateComputeGpuMemoryCluster", "PUT /20160918/computeGpuMemoryClusters/{}",
       UpdateComputeGpuMemoryCluster, "",
       MemoryClusterSchema(R"({"instanceConfigurationId": "string"})", "isUpsizeEnabled"),
       Trait::kRetryToken},
      {"DeleteComputeGpuMemoryCluster", "DELETE /20160918/computeGpuMemoryClusters/{}",
       DeleteComputeGpuMemoryCluster},
      {"ListComputeGpuMemoryClusterInstances",
       "GET /20160918/computeGpuMemoryClusters/{}/instances", ListComputeGpuMemoryClusterInstances,
       "limit page sortBy sortOrder"},
  };
}

}  // namespace mgmt::emulator
