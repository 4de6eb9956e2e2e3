#include "sandbox/cloud/fabrics.h"

#include <algorithm>

#include "base/status.h"
#include "sandbox/cloud/api.h"
#include "sandbox/cloud/hosts.h"

namespace mgmt::emulator {
namespace {

constexpr char kFabricKind[] = "computegpumemoryfabric";

size_t HostsInRepair(const Fabric& fabric) {
  return std::ranges::count_if(fabric.trays, &Fabric::Tray::in_repair);
}

std::string FabricState(const Fabric& fabric) {
  if (!fabric.clusters.empty()) return "OCCUPIED";
  return HostsInRepair(fabric) == Fabric::kTrays ? "UNAVAILABLE" : "AVAILABLE";
}

std::string FabricHealth(const Fabric& fabric) {
  return HostsInRepair(fabric) == Fabric::kTrays ? "UNHEALTHY" : "HEALTHY";
}

Result ListComputeGpuMemoryFabrics(Cloud& cloud, const Call& call) {
  const auto wanted = [&](const Fabric& fabric) {
    if (!call.Wants(fabric)) return false;
    const Host host = HostOf(cloud, fabric, 0);
    return call.Wants("computeGpuMemoryFabricId", fabric.id) &&
           call.Wants("computeHpcIslandId", host.island) &&
           call.Wants("computeNetworkBlockId", host.network_block) &&
           call.Wants("computeGpuMemoryFabricLifecycleState", FabricState(fabric)) &&
           call.Wants("computeGpuMemoryFabricHealth", FabricHealth(fabric));
  };
  return AsCollection(Page(cloud, call, cloud.fabrics, wanted, [&](const Fabric& fabric) {
    return Serialize(FabricJson(cloud, fabric));
  }));
}

std::string TrayState(const Fabric::Tray& tray) {
  if (tray.in_repair) return "REPAIR";
  return tray.instance != nullptr ? "OCCUPIED" : "AVAILABLE";
}

std::string TrayHealth(const Fabric::Tray& tray) {
  return tray.in_repair ? "UNHEALTHY" : "HEALTHY";
}

std::string ComputeHostText(const Cloud& cloud, const Fabric& fabric, size_t index) {
  const Fabric::Tray& tray = fabric.trays[index];
  const Host host = HostOf(cloud, fabric, index);
  Json json = fabric.Parsed();
  json.update({{"id", host.id},
               {"displayName", host.serial},
               {"availabilityDomain", fabric.domain},
               {"faultDomain", absl::StrCat("FAULT-DOMAIN-", 1 + fabric.number % 3)},
               {"shape", fabric.shape},
               {"lifecycleState", TrayState(tray)},
               {"health", TrayHealth(tray)},
               {"hasImpactedComponents", tray.in_repair},
               {"hpcIslandId", host.island},
               {"networkBlockId", host.network_block},
               {"localBlockId", host.local_block},
               {"gpuMemoryFabricId", fabric.id},
               {"instanceId", tray.instance != nullptr ? Json(tray.instance->id) : Json()},
               {"timeUpdated", json["timeCreated"]}});
  return Serialize(json);
}

Result ListComputeHosts(Cloud& cloud, const Call& call) {
  const std::string within = call.http.Query("networkResourceId");
  const auto wanted = [&](size_t index) {
    const Fabric& fabric = cloud.fabrics[index / Fabric::kTrays];
    const Fabric::Tray& tray = fabric.trays[index % Fabric::kTrays];
    if (!call.Wants(fabric) || !call.Wants("computeHostLifecycleState", TrayState(tray)) ||
        !call.Wants("computeHostHealth", TrayHealth(tray))) {
      return false;
    }
    if (within.empty() || within == fabric.id) return true;
    const Host host = HostOf(cloud, fabric, 0);
    return within == host.island || within == host.network_block || within == host.local_block;
  };
  const auto text = [&](size_t index) {
    return ComputeHostText(cloud, cloud.fabrics[index / Fabric::kTrays], index % Fabric::kTrays);
  };
  return AsCollection(PageOfIndexes(cloud, call, cloud.fabrics.size() * Fabric::kTrays, wanted,
                                    text,
                                    /*shuffled=*/false));
}

}  // namespace

void AddDomain(Cloud& cloud, const std::string& name) {
  if (cloud.domains.insert(name).second)
    MakeUpFabrics(cloud, name, cloud.options.fabrics_per_domain);
}

Fabric& AddFabric(Cloud& cloud, const std::string& id, const std::string& domain) {
  if (Fabric* known = cloud.fabrics.Find(id)) return *known;
  Fabric fabric{{.id = id, .compartment = kTenancy, .domain = domain}};
  fabric.number = cloud.fabrics_in_domain[domain]++;
  fabric.shape = "BM.GPU.GB200.4";
  fabric.Store(cloud.CreateRegional(fabric, kFabricKind,
                                    {{"displayName", absl::StrCat("fabric-", fabric.number + 1)}}));
  return cloud.fabrics.Add(std::move(fabric));
}

void MakeUpFabrics(Cloud& cloud, const std::string& domain, size_t count) {
  for (size_t number = 0; number < count; ++number) {
    AddFabric(cloud, cloud.StableId(kFabricKind, absl::StrCat(domain, " ", number)), domain);
  }
}

Json FabricJson(const Cloud& cloud, const Fabric& fabric) {
  const Host host = HostOf(cloud, fabric, 0);
  Json json = fabric.Parsed();
  json.update({{"lifecycleState", FabricState(fabric)},
               {"fabricHealth", FabricHealth(fabric)},
               {"computeHpcIslandId", host.island},
               {"computeNetworkBlockId", host.network_block},
               {"computeLocalBlockId", host.local_block},
               {"totalHostCount", Fabric::kTrays},
               {"healthyHostCount", Fabric::kTrays - HostsInRepair(fabric)},
               {"availableHostCount", fabric.FreeHosts()}});
  return json;
}

std::vector<Operation> FabricOperations() {
  return {
      {"ListComputeGpuMemoryFabrics", "GET /20160918/computeGpuMemoryFabrics",
       ListComputeGpuMemoryFabrics,
       "compartmentId* availabilityDomain displayName computeGpuMemoryFabricId computeHpcIslandId "
       "computeNetworkBlockId computeGpuMemoryFabricLifecycleState computeGpuMemoryFabricHealth "
       "limit page sortBy sortOrder"},
      {"ListComputeHosts", "GET /20160918/computeHosts", ListComputeHosts,
       "compartmentId* availabilityDomain networkResourceId computeHostLifecycleState "
       "computeHostHealth computeHostInSubtree limit page sortBy sortOrder"},
  };
}

}  // namespace mgmt::emulator
