#include "reconcilers/health/ladder.h"

#include "proto/health.h"
#include "proto/time.h"

namespace mgmt {
namespace {

// How often a fault's last remedy is used against relapses.
constexpr int kLastResorts = 3;

}  // namespace

v1::Remedy NextRemedy(const v1::Finding& fault, const v1::HostRecord& host, absl::Time since,
                      bool is_new) {
  int tried = v1::NO_REMEDY;
  int times = 0;
  absl::Time last_at;
  for (const v1::HostRecord::Incident& incident : host.incidents()) {
    const bool counts =
        ToTime(incident.time()) >= since - kRelapse || (is_new && incident.remedy() == v1::REPLACE);
    const int remedy = std::min(incident.remedy(), v1::REBOOT);
    if (!counts || incident.fault() != FaultKey(fault) || remedy < tried) continue;
    times = remedy == tried ? times + 1 : 1;
    tried = remedy;
    last_at = ToTime(incident.time());
  }
  for (const int remedy : fault.remedies()) {
    if (remedy <= tried) continue;
    // Whatever a node says, only a fault that has survived a reboot costs it its host.
    return remedy == v1::REPLACE && tried < v1::REBOOT ? v1::REBOOT : v1::Remedy(remedy);
  }
  const bool helped = last_at < since && times < kLastResorts;
  return helped && !fault.remedies().empty() ? v1::Remedy(*fault.remedies().rbegin())
                                             : v1::NO_REMEDY;
}

bool CameWithHost(const v1::Finding& fault, const v1::HostRecord& host, absl::Time launched_at) {
  return std::ranges::count(fault.remedies(), v1::REPLACE) > 0 &&
         std::ranges::any_of(host.incidents(), [&](const v1::HostRecord::Incident& incident) {
           const absl::Time time = ToTime(incident.time());
           return incident.fault() == FaultKey(fault) && time < launched_at &&
                  (time >= launched_at - kRelapse || incident.remedy() == v1::REPLACE);
         });
}

}  // namespace mgmt
