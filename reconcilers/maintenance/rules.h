// The cluster file's `maintenance`, and what may be done about an event.
#pragma once

#include <string>

#include "reconcilers/health/care.h"

namespace mgmt {

// A node is drained this long before its window, whatever its reservation has achieved.
inline constexpr absl::Duration kClosingLead = absl::Minutes(10);

inline const v1::Upkeep& UpkeepOf(const v1::Machine& machine) {
  return CareOf(machine).maintenance();
}
Source MaintenanceSourceOf(const v1::Machine& machine);

inline bool IsOpen(const v1::MaintenanceEvent& event) {
  return event.state() == v1::MaintenanceEvent::SCHEDULED ||
         event.state() == v1::MaintenanceEvent::UNDER_WAY;
}

struct MaintenancePolicy {
  bool drain = false;
  bool schedule = false;
};
MaintenancePolicy PolicyFor(const v1::MaintenanceEvent& event, const v1::Machine& machine,
                            const View& view);

// How many of a cluster of this size may be away.
int MaintenanceLimit(int cluster_size, const View& view);

// Whether a remedy, a reboot or a renewal has the host.
bool IsBeingWorkedOn(const v1::Machine& machine);

// Why the machine's event gets no turn just now. Empty if it may.
std::string ObstacleToTurn(const v1::Machine& machine, const View& view);

// What is being done about the event of its Upkeep.
std::string MaintenanceProgress(const v1::Machine& machine, const View& view);

// Such as "reboot for firmware update (HPC-1) from 2027-01-05T09:00:00Z".
std::string EventWords(const v1::MaintenanceEvent& event);

}  // namespace mgmt
