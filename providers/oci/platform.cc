#include "providers/oci/platform.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "providers/oci/shapes.h"

namespace mgmt::oci {
namespace {

// All cores are on unless asked otherwise, also where the platform has no such setting.
bool LimitsCores(const v1::Bios& bios) {
  return bios.has_percentage_of_cores_enabled() && bios.percentage_of_cores_enabled() != 100;
}

Json FirmwareSettings(const v1::Bios& bios) {
  Json settings = Json::object();
  SetIfGiven(settings, "numaNodesPerSocket", bios.numa_nodes_per_socket());
  if (bios.has_iommu()) settings["isInputOutputMemoryManagementUnitEnabled"] = bios.iommu();
  if (bios.has_virtual_instructions()) {
    settings["areVirtualInstructionsEnabled"] = bios.virtual_instructions();
  }
  if (bios.has_access_control()) settings["isAccessControlServiceEnabled"] = bios.access_control();
  if (LimitsCores(bios)) settings["percentageOfCoresEnabled"] = bios.percentage_of_cores_enabled();
  return settings;
}

std::vector<std::string> NumaLayouts(const std::string& platform) {
  if (absl::StartsWith(platform, "INTEL_")) return {"NPS1", "NPS2"};
  if (absl::StartsWith(platform, "AMD_")) return {"NPS0", "NPS1", "NPS2", "NPS4"};
  return {"NPS0", "NPS1", "NPS2", "NPS4", "NPS6"};
}

// What follows the shape's name, or empty.
std::string LackOf(const std::string& platform, const v1::Bios& bios) {
  if (!absl::StrContains(platform, "_BM")) return "has no bios settings";
  const std::vector<std::string> layouts = NumaLayouts(platform);
  const std::string& layout = bios.numa_nodes_per_socket();
  if (!layout.empty() && std::ranges::count(layouts, layout) == 0) {
    return absl::StrCat("takes numa_nodes_per_socket ", absl::StrJoin(layouts, ", "), ", not ",
                        layout);
  }
  if (absl::StartsWith(platform, "INTEL_")) {
    if (bios.has_virtual_instructions()) return "has no bios setting virtual_instructions";
    if (bios.has_access_control()) return "has no bios setting access_control";
  }
  if (absl::EndsWith(platform, "_GPU") && LimitsCores(bios)) {
    return "has no bios setting percentage_of_cores_enabled";
  }
  return "";
}

}  // namespace

Json ShapeConfig(const v1::Offer& offer) {
  Json config = {{"ocpus", FlexibleOcpus(offer)}};
  if (offer.memory_gb() > 0) config["memoryInGBs"] = offer.memory_gb();
  return config;
}

Json PlatformConfig(const v1::Offer& offer) {
  const std::string platform = PlatformType(offer.shape());
  Json config = FirmwareSettings(offer.bios());
  if (platform.empty() || (config.empty() && offer.smt())) return nullptr;
  config["type"] = platform;
  config["isSymmetricMultiThreadingEnabled"] = offer.smt();
  return config;
}

std::optional<Failure> BiosFault(const v1::Offer& offer) {
  if (FirmwareSettings(offer.bios()).empty()) return std::nullopt;
  const std::string lack = LackOf(PlatformType(offer.shape()), offer.bios());
  if (lack.empty()) return std::nullopt;
  return Failure{Failure::Kind::kInvalid, OneLine(absl::StrCat(offer.shape(), " ", lack))};
}

}  // namespace mgmt::oci
