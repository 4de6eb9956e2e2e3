// How far a permanent cluster is from what is declared, and why.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "daemon/loop/engine.h"

namespace mgmt::clusters {

using Machines = std::vector<const v1::Machine*>;

std::string HostlistOf(const Machines& machines);

// Of a cluster or a rack. Each machine is in one of the last four counts.
struct Headcount {
  Machines machines;
  int wanted = 0;
  int ready = 0;
  int rebooting = 0;
  int starting = 0;
  int ending = 0;

  bool IsShort() const { return ready + rebooting < wanted || starting > 0; }
};

struct Census {
  struct Rack : Headcount {
    // Empty for a cluster without racks.
    std::string name;
    // May be null.
    const v1::ScaleSet* set = nullptr;
  };

  // It points into both arguments.
  Census(const v1::PermanentCluster& cluster, const View& view);

  // As in ClusterReport.
  std::string State() const;
  bool IsSettled() const { return State() == "ready"; }

  const v1::PermanentCluster& cluster;
  Headcount total;
  // By fabric, also those on their way out. A cluster without racks has one, under the empty name.
  std::map<std::string, Rack> racks;
};

// The shortages that keep the cluster from launching what it lacks.
std::vector<const v1::Shortage*> ShortagesHolding(const Census& census, const Snapshot& snapshot);

// Why the cluster is not settled, as far as anything says so.
std::vector<std::string> CausesOf(const Census& census, const Snapshot& snapshot);

// The same for machines that start, reboot or end, with what holds up the whole daemon.
std::vector<std::string> CausesOf(const Machines& machines, const Snapshot& snapshot);

}  // namespace mgmt::clusters
