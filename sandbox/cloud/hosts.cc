#include "sandbox/cloud/hosts.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/digest.h"
#include "sandbox/cloud/sets/scaling.h"

namespace mgmt::emulator {
namespace {

// Far smaller than OCI's, so that a small cluster has a topology.
constexpr size_t kHostsPerRack = 2;
constexpr size_t kHostsPerLocalBlock = 4;
constexpr size_t kHostsPerNetworkBlock = 32;
constexpr size_t kFabricsPerLocalBlock = 2;
constexpr size_t kFabricsPerNetworkBlock = 8;

// Each number counts within `kind`: the hosts of one sort in one domain, which are one island.
Host MakeHost(const Cloud& cloud, const std::string& kind, size_t network_block, size_t local_block,
              size_t rack, size_t host) {
  const auto seed = [&](size_t number) { return absl::StrCat(kind, " ", number); };
  return {.id = cloud.StableId("computebaremetalhost", seed(host)),
          .serial = absl::AsciiStrToUpper(Sha256Hex("serial" + seed(host)).substr(0, 12)),
          .island = cloud.StableId("hpcisland", kind),
          .network_block = cloud.StableId("computenetworkblock", seed(network_block)),
          .local_block = cloud.StableId("computelocalblock", seed(local_block)),
          .rack = Sha256Hex("rack" + seed(rack))};
}

bool IsReportedUnhealthy(const Instance& instance) {
  const Json::json_pointer tag(
      "/definedTags/ComputeInstanceHostActions/CustomerReportedHostStatus");
  return instance.Parsed().value(tag, Json()) == "unhealthy";
}

}  // namespace

Host HostOf(const Cloud& cloud, const Fabric& fabric, size_t tray) {
  return MakeHost(cloud, fabric.domain, fabric.number / kFabricsPerNetworkBlock,
                  fabric.number / kFabricsPerLocalBlock, fabric.number,
                  fabric.number * Fabric::kTrays + tray);
}

Host HostOf(const Cloud& cloud, const Instance& instance) {
  if (instance.fabric != nullptr) return HostOf(cloud, *instance.fabric, instance.host);
  // Launches alternate between two local blocks, so neighbours by name are not by network.
  const size_t pair = instance.host / (2 * kHostsPerLocalBlock);
  const size_t local_block = 2 * pair + instance.host % 2;
  const size_t place = local_block * kHostsPerLocalBlock + instance.host / 2 % kHostsPerLocalBlock;
  return MakeHost(cloud, absl::StrCat(instance.domain, " ", instance.shape->name),
                  place / kHostsPerNetworkBlock, local_block, place / kHostsPerRack, place);
}

Boot HardwareOf(const Cloud& cloud, const Instance& instance) {
  Boot boot{.instance_id = instance.id,
            .display_name = instance.name,
            .shape = instance.shape->name,
            .image = instance.image,
            .gpus = instance.shape->gpus,
            .gpu_vendor = instance.shape->GpuVendor(),
            .memory_gb = instance.size.memory_gb};
  if (!instance.shape->BareMetal()) return boot;
  const Host host = HostOf(cloud, instance);
  boot.serial = host.serial;
  boot.rack = host.rack;
  boot.rail = host.local_block;
  if (instance.shape->InFabrics()) boot.tray = static_cast<int>(instance.host % Fabric::kTrays);
  return boot;
}

void TakeHost(Cloud& cloud, Instance& instance) {
  if (Fabric* fabric = instance.fabric) {
    instance.host =
        std::ranges::find_if(fabric->trays, &Fabric::Tray::Free) - fabric->trays.begin();
    fabric->trays.at(instance.host).instance = &instance;
    fabric->shape = instance.shape->name;
  } else if (instance.shape->BareMetal()) {
    HostRange& range = cloud.hosts[{instance.domain, instance.shape}];
    instance.host = range.released.empty() ? range.ever_taken++
                                           : range.released.extract(range.released.begin()).value();
  }
}

void ReleaseHost(Cloud& cloud, const Instance& instance) {
  if (!instance.shape->BareMetal()) return;
  const bool repaired = !cloud.faults.On("bad-host-returns") && IsReportedUnhealthy(instance);
  if (instance.fabric != nullptr) {
    instance.fabric->trays.at(instance.host) = {.in_repair = repaired};
  } else if (!repaired) {
    cloud.hosts[{instance.domain, instance.shape}].released.insert(instance.host);
  }
}

void SetFreeHosts(Cloud& cloud, Fabric& fabric, size_t count) {
  size_t empty = 0;
  for (Fabric::Tray& tray : fabric.trays) {
    if (tray.instance == nullptr) tray.in_repair = ++empty > count;
  }
  for (ScaleSet* cluster : fabric.clusters) Disturb(cloud, *cluster);
}

}  // namespace mgmt::emulator
