// Maintenance events, and what they do to their instances.
#pragma once

#include "sandbox/cloud/cloud.h"

namespace mgmt::emulator {

// Acts on the fault `maintenance`.
absl::Status AnnounceMaintenance(Cloud& cloud, const Fault& fault);

// Cancels the events that have not begun, of one instance or with null of all.
void CancelMaintenance(Cloud& cloud, const Instance* instance);
// Lets the events that are under way end now.
void HurryMaintenance(Cloud& cloud);

}  // namespace mgmt::emulator
