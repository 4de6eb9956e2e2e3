// Taking up free hosts, for a cluster with `grow_to`.
#pragma once

#include <optional>
#include <string>

#include "reconcilers/cluster/roster.h"
#include "reconcilers/context.h"

namespace mgmt {

// How long the cloud's word on free hosts counts.
inline constexpr absl::Duration kCapacityInterval = absl::Minutes(2);

inline int SizeOn(const std::string& fabric, const Sizes& sizes) {
  const auto found = sizes.find(fabric);
  return found == sizes.end() ? 0 : found->second;
}

// How many more nodes the declared maximums allow on the fabric. It may be negative.
int Headroom(const v1::ClusterSpec& spec, const std::string& fabric, const Sizes& sizes);

// Records how far the cluster has grown beyond its declared sizes.
void SetGrown(v1::PermanentCluster& cluster, const Sizes& sizes);

// Asks how many hosts the cloud has free for the cluster, and gives the answer once it has come, by
// fabric.
void AskForFreeHosts(const v1::PermanentCluster& cluster, Context& context);
std::optional<Sizes> FreeHosts(const Context& context);

// Raises the wanted sizes by what the cloud has free, and lowers them again where that was wrong.
void TakeUpFreeHosts(v1::PermanentCluster& cluster, const Sizes& staying, Context& context);

}  // namespace mgmt
