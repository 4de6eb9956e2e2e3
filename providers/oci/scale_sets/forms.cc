#include "providers/oci/scale_sets/forms.h"

#include "absl/strings/str_cat.h"

namespace mgmt::oci {
namespace {

Json Placement(const v1::Offer& offer) {
  return {{"availabilityDomain", offer.zone()},
          {"primaryVnicSubnets", {{"subnetId", offer.subnet()}}}};
}

Json PoolDetails(const EnsureScaleSet& effect, const std::string& template_id) {
  const v1::Offer& offer = effect.set.offer;
  Json placement = Placement(offer);
  SetIfGiven(placement, "computeClusterId", effect.group);
  if (!offer.fault_domain().empty()) placement["faultDomains"].push_back(offer.fault_domain());
  return {{"instanceConfigurationId", template_id},
          {"size", effect.size},
          {"placementConfigurations", Json::array({placement})}};
}

Json NetworkDetails(const EnsureScaleSet& effect, const std::string& template_id) {
  const Json pool = {{"displayName", effect.display_name},
                     {"instanceConfigurationId", template_id},
                     {"size", effect.size}};
  return {{"instancePools", Json::array({pool})},
          {"placementConfiguration", Placement(effect.set.offer)}};
}

// With no scale configuration, OCI neither adds nor ends members of its own accord.
Json MemoryClusterDetails(const EnsureScaleSet& effect, const std::string& template_id) {
  Json details = {{"availabilityDomain", effect.set.offer.zone()},
                  {"instanceConfigurationId", template_id},
                  {"size", effect.size}};
  SetIfGiven(details, "computeClusterId", effect.group);
  SetIfGiven(details, "gpuMemoryFabricId", effect.set.offer.fabric());
  return details;
}

constexpr SetForm kPoolForm = {.noun = "instance pool",
                               .path = "/instancePools",
                               .list = "ListInstancePools",
                               .create = "CreateInstancePool",
                               .get = "GetInstancePool",
                               .remove = "TerminateInstancePool",
                               .update = "UpdateInstancePool",
                               .list_members = "ListInstancePoolInstances",
                               .detaches = true,
                               .details = PoolDetails};

constexpr SetForm kNetworkForm = {.noun = "cluster network",
                                  .path = "/clusterNetworks",
                                  .list = "ListClusterNetworks",
                                  .create = "CreateClusterNetwork",
                                  .get = "GetClusterNetwork",
                                  .remove = "TerminateClusterNetwork",
                                  .update = nullptr,
                                  .list_members = nullptr,
                                  .detaches = true,
                                  .details = NetworkDetails};

constexpr SetForm kMemoryClusterForm = {.noun = "GPU memory cluster",
                                        .path = "/computeGpuMemoryClusters",
                                        .list = "ListComputeGpuMemoryClusters",
                                        .create = "CreateComputeGpuMemoryCluster",
                                        .get = "GetComputeGpuMemoryCluster",
                                        .remove = "DeleteComputeGpuMemoryCluster",
                                        .update = "UpdateComputeGpuMemoryCluster",
                                        .list_members = "ListComputeGpuMemoryClusterInstances",
                                        .detaches = false,
                                        .details = MemoryClusterDetails};

}  // namespace

const SetForm* FormOf(v1::Form form) {
  if (form == v1::INSTANCE_POOL) return &kPoolForm;
  if (form == v1::CLUSTER_NETWORK) return &kNetworkForm;
  return form == v1::MEMORY_CLUSTERS ? &kMemoryClusterForm : nullptr;
}

std::string InnerPoolOf(const Json& set) {
  const Json& pools = Member(set, "instancePools");
  return pools.is_array() && !pools.empty() ? TextOf(pools.front(), "id") : "";
}

v1::ScaleSetState::Phase PhaseOf(const Json& set) {
  const std::string state = StateOf(set);
  if (state == "RUNNING" || state == "ACTIVE" || state == "STOPPED")
    return v1::ScaleSetState::STEADY;
  if (state == "TERMINATING" || state == "DELETING") return v1::ScaleSetState::ENDING;
  if (state == "TERMINATED" || state == "DELETED") return v1::ScaleSetState::ENDED;
  return v1::ScaleSetState::CHANGING;
}

Call SetAddress::To(const char* operation, const char* method, const char* below) const {
  return {.operation = operation,
          .region = scope.region,
          .method = method,
          .path = absl::StrCat(form->path, "/", UrlEscape(id), below)};
}

Call ListSetsCall(const SetForm& form, const Scope& scope) {
  return {.operation = form.list,
          .region = scope.region,
          .path = form.path,
          .query = {{"compartmentId", scope.project}}};
}

}  // namespace mgmt::oci
