// Moves sets through their states, and launches and ends their members.
//
// A change is begun by one of the functions that return its work request. The caller then builds
// its reply, which shows the passing state, and calls AdvanceSet.
#pragma once

#include <string>

#include "sandbox/cloud/cloud.h"

namespace mgmt::emulator {

// Launches `set.size` members.
WorkRequest& BeginCreation(Cloud& cloud, ScaleSet& set);
// Launches members, or ends those that OCI would choose, until there are `size`.
WorkRequest& BeginResize(Cloud& cloud, ScaleSet& set, int size);
// Without `decrement`, another member takes its place.
WorkRequest& BeginDetach(Cloud& cloud, ScaleSet& set, Instance& member, bool decrement,
                         bool terminate);
// Ends every member, and then the set.
WorkRequest& BeginDeletion(Cloud& cloud, ScaleSet& set);

// Takes every step that is due, and arranges for the later ones. Harmless at any time.
void AdvanceSet(Cloud& cloud, ScaleSet& set);

// Writes the set's phase, size and template into its JSON and its cluster network's.
void Publish(Cloud& cloud, ScaleSet& set);

// Call when an instance has become RUNNING, TERMINATING or TERMINATED, member or not.
void NoteMember(Cloud& cloud, Instance& instance);
// Soon has the set see whether it grows by itself.
void Disturb(Cloud& cloud, ScaleSet& set);
// Lets go of the changes that a fault holds up.
void ReleaseHeldSets(Cloud& cloud);

}  // namespace mgmt::emulator
