// A permanent cluster's machines, and how many it should have.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "reconcilers/view.h"

namespace mgmt {

inline bool UsesScaleSets(v1::Form form) { return form >= v1::INSTANCE_POOL; }

// Sizes by fabric. A cluster without racks has one, under the empty name.
using Sizes = std::map<std::string, int>;
Sizes DeclaredSizes(const v1::ClusterSpec& spec);
// With what `grow_to` has taken up, and empty for a cluster that is on its way out.
Sizes WantedSizes(const v1::PermanentCluster& cluster);
int Total(const Sizes& sizes);

// What the cluster launches on this fabric, which is empty without racks.
v1::Offer OfferFor(const v1::PermanentCluster& cluster, const std::string& fabric);
// Empty for a form without scale sets.
std::string ScaleSetName(const v1::PermanentCluster& cluster, const std::string& fabric);

// In the order of their names. Refused machines are left out.
std::vector<const v1::Machine*> MachinesIn(const std::string& cluster, const Resources& resources);

// In no order.
std::vector<const v1::ScaleSet*> ScaleSetsIn(const std::string& cluster,
                                             const Resources& resources);

// Whether it counts toward its cluster's size.
inline bool IsStaying(const v1::Machine& machine) {
  return !IsEnding(machine) && !IsRefused(machine);
}

// The node's name, or what stands for it until it has one.
const std::string& LabelOf(const v1::Machine& machine);

}  // namespace mgmt
