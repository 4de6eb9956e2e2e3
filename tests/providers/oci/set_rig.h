#pragma once

#include <set>

#include "tests/providers/oci/emulated_cloud.h"

namespace mgmt::oci {

using Ids = std::vector<std::string>;

// One scale set in the emulator, with the compute cluster and the fabric that its form needs.
class SetRig {
 public:
  explicit SetRig(v1::Form form) : driver(cloud.ProviderOptions()) {
    const char* shape = form == v1::INSTANCE_POOL     ? "VM.Standard.E5.Flex"
                        : form == v1::CLUSTER_NETWORK ? "BM.GPU.H100.8"
                                                      : "BM.GPU.GB200.4";
    set = {"train-set", form, TestOffer(shape), "small"};
    set.offer.set_cluster("train");
    set.offer.set_rdma(form != v1::INSTANCE_POOL);
    if (form != v1::MEMORY_CLUSTERS) return;
    set.offer.set_fabric(driver.Succeed(ListFabrics{kScope, kZone}).at(0).id());
    group = driver.Succeed(EnsureGroup{"train-group", "group-token", set.offer});
  }

  EnsureScaleSet Request(int size, const std::string& token = "token-1") const {
    ScaleSetRef unnamed = set;
    unnamed.id.clear();
    return {unnamed, "train", group, size, token};
  }

  // Gives the members, once it is at rest.
  Ids Create(int size) {
    set.id = driver.Succeed(Request(size));
    return Members();
  }

  v1::ScaleSetState Await(v1::ScaleSetState::Phase phase = v1::ScaleSetState::STEADY) {
    v1::ScaleSetState state;
    REQUIRE(testing::Eventually([&] {
      state = driver.Succeed(ReadScaleSet{set});
      return state.phase() == phase;
    }));
    return state;
  }

  Ids Members() {
    const v1::ScaleSetState state = Await();
    Ids ids(state.members().begin(), state.members().end());
    std::ranges::sort(ids);
    return ids;
  }

  ResizeScaleSet Resize(int size, bool grows) {
    return {set, size, grows, Await().version(), "resize-token"};
  }

  // By the cloud's own account.
  Ids Live() {
    std::set<std::string> ids;
    for (const Json& instance : cloud->Instances()) {
      if (!absl::StartsWith(StateOf(instance), "TERMINAT")) ids.insert(TextOf(instance, "id"));
    }
    return {ids.begin(), ids.end()};
  }

  Ids Templates() {
    const Json resources = cloud->Resources();
    Ids ids;
    for (const Json& each : resources.at("instanceConfigurations"))
      ids.push_back(TextOf(each, "id"));
    return ids;
  }

  size_t CountSets() { return SetObjects().size(); }

  std::string TemplateInUse() {
    const Json object = SetObjects().at(0);
    return TextOf(object.contains("instancePools") ? object["instancePools"][0] : object,
                  "instanceConfigurationId");
  }

  // Oracle's names for this form.
  std::string CreateOperation() const {
    return Pick("CreateInstancePool", "CreateClusterNetwork", "CreateComputeGpuMemoryCluster");
  }
  std::string UpdateOperation() const {
    return Pick("UpdateInstancePool", "UpdateInstancePool", "UpdateComputeGpuMemoryCluster");
  }
  std::string RemoveOperation() const {
    return Pick("DetachInstancePoolInstance", "DetachInstancePoolInstance", "TerminateInstance");
  }
  std::string DeleteOperation() const {
    return Pick("TerminateInstancePool", "TerminateClusterNetwork",
                "DeleteComputeGpuMemoryCluster");
  }
  std::string GetOperation() const {
    return Pick("GetInstancePool", "GetClusterNetwork", "GetComputeGpuMemoryCluster");
  }
  std::string ListOperation() const {
    return Pick("ListInstancePools", "ListClusterNetworks", "ListComputeGpuMemoryClusters");
  }

  EmulatedCloud cloud;
  Driver driver;
  ScaleSetRef set;
  std::string group;

 private:
  std::string Pick(const char* pool, const char* network, const char* memory_cluster) const {
    if (set.form == v1::INSTANCE_POOL) return pool;
    return set.form == v1::CLUSTER_NETWORK ? network : memory_cluster;
  }
  Json SetObjects() {
    return cloud->Resources().at(Pick("instancePools", "clusterNetworks", "gpuMemoryClusters"));
  }
};

}  // namespace mgmt::oci

#define EVERY_SET_FORM GENERATE(v1::INSTANCE_POOL, v1::CLUSTER_NETWORK, v1::MEMORY_CLUSTERS)
