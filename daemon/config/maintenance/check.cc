// The cluster file's `maintenance`.
#include <string>

#include "absl/strings/ascii.h"
#include "daemon/config/checks.h"
#include "daemon/config/site_check.h"

namespace mgmt::config {
namespace {

constexpr int kMostAtOnce = 100'000;
constexpr Format kFaultCode{"[A-Za-z0-9][A-Za-z0-9_.:-]*", "a fault code such as HPCRDMA-0002-02",
                            80};

// oci-hpc spells the third word Healthcheck.
template <typename Policy>
void CheckPolicy(const Place& map, Policy& policy) {
  const auto check = [&](const char* key, const std::string& word) {
    const std::string lower = absl::AsciiStrToLower(word);
    CheckOneOf(map, key, lower, {"true", "false", "healthcheck"});
    return lower;
  };
  policy.set_drain(check("drain", policy.drain()));
  policy.set_schedule(check("schedule", policy.schedule()));
}

}  // namespace

void CheckMaintenance(const SiteCheck& check) {
  if (!check.site.has_maintenance()) return;
  v1::MaintenanceSpec& spec = *check.site.mutable_maintenance();
  const Place section = check.At("maintenance");
  if (spec.has_at_once()) CheckRange(section, "at_once", spec.at_once(), 1, kMostAtOnce);
  if (spec.has_default_()) CheckPolicy(section.At("default"), *spec.mutable_default_());
  const Place codes = section.At("fault_codes");
  for (int index = 0; index < spec.fault_codes_size(); ++index) {
    v1::MaintenanceSpec::ForFault& entry = *spec.mutable_fault_codes(index);
    CheckFormat(codes, entry.key(), entry.key(), kFaultCode);
    CheckPolicy(codes.Item(index), entry);
  }
}

}  // namespace mgmt::config
