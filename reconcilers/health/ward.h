// One run of a ward's reconciler, and its stages.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "reconcilers/context.h"

namespace mgmt {

struct WardPass {
  // The copy that is stored.
  v1::Ward ward;
  Context& context;
  // Null for an on-demand type, and once the cluster is gone.
  const v1::PermanentCluster* cluster;
  // As this run has left them.
  std::vector<const v1::Machine*> machines;
  std::map<std::string, v1::Machine> edited;

  // Replaces an element of `machines` by a copy that is stored at the end of the run.
  v1::Machine& Edit(const v1::Machine*& machine) {
    v1::Machine& copy = edited.try_emplace(machine->meta().name(), *machine).first->second;
    machine = &copy;
    return copy;
  }
  v1::Ward::Status& status() { return *ward.mutable_status(); }
};

// Whether a change of the machine can matter to its ward.
bool ConcernsWard(const v1::Machine& machine);

// Whether it has passed a pair test since its last boot or repair, and failed none since.
bool IsKnownGood(const v1::Machine& machine);

// Lets repairs take their next steps, as far as the brakes allow.
void GrantTurns(WardPass& pass);

// Keeps the nodes that are tested for admission in a reservation.
void KeepGateReserved(WardPass& pass);

// Draws the conclusions from runs that have finished.
void TakeVerdicts(WardPass& pass);

// Starts the active checks that are due.
void StartTests(WardPass& pass);

}  // namespace mgmt
