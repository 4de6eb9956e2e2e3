#include "sandbox/cloud/hardware.h"

#include "base/status.h"
#include "sandbox/cloud/hosts.h"
#include "sandbox/cloud/lifecycle.h"

namespace mgmt::emulator {
namespace {

// Nothing if the fault lacks `key`.
absl::StatusOr<std::optional<Boot>> HostUnder(Cloud& cloud, const Fault& fault, const char* key) {
  if (!fault.settings.contains(key)) return std::nullopt;
  ASSIGN_OR_RETURN(const Instance* instance, FindLiveInstance(cloud, fault.Text(key, "")));
  return HardwareOf(cloud, *instance);
}

absl::StatusOr<std::optional<Boot>> NamedHost(Cloud& cloud, const Fault& fault) {
  if (!fault.settings.contains("serial")) return HostUnder(cloud, fault, "node");
  const std::string serial = fault.Text("serial", "");
  for (const Instance& instance : cloud.instances) {
    if (instance.shape->BareMetal() && HostOf(cloud, instance).serial == serial) {
      return HardwareOf(cloud, instance);
    }
  }
  return absl::InvalidArgumentError("no instance has had a host with the serial number " + serial);
}

}  // namespace

absl::Status BreakHardware(Cloud& cloud, const Fault& fault) {
  const auto given = [&](const char* key) { return fault.settings.contains(key) ? 1 : 0; };
  const int waits = given("shape") | given("image");
  if (given("node") + given("serial") + waits != 1 || given("count") > waits) {
    return absl::InvalidArgumentError(
        "give node= or serial=, or else shape= or image= with an optional count=");
  }
  if (given("image") > 0 && cloud.images.Find(fault.Text("image", "")) == nullptr) {
    return absl::InvalidArgumentError("there is no image " + fault.Text("image", ""));
  }
  if (cloud.options.hardware == nullptr) {
    return absl::FailedPreconditionError("instances are only records here, and have no hardware");
  }
  ASSIGN_OR_RETURN(const std::optional<Boot> host, NamedHost(cloud, fault));
  ASSIGN_OR_RETURN(const std::optional<Boot> peer, HostUnder(cloud, fault, "peer"));
  return cloud.options.hardware->Break(fault, host, peer);
}

void MendHost(Cloud& cloud, const Instance& instance) {
  if (cloud.options.hardware != nullptr) cloud.options.hardware->Mend(HardwareOf(cloud, instance));
}

}  // namespace mgmt::emulator
