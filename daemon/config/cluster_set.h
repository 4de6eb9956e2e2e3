// The `clusters` section: its rules, and the blueprints that follow from the types.
#pragma once

#include <string>
#include <vector>

#include "daemon/config/racks.h"
#include "daemon/config/type_set.h"

namespace mgmt::config {

// In one file. Nodes count with what `grow_to` may add.
inline constexpr int kMaxPermanentNodes = 10'000;
inline constexpr int kMaxClusters = 1000;

class ClusterSet {
 public:
  // The arguments outlive it, and `types` has all its types.
  ClusterSet(TypeSet& types, const Stored& stored)
      : types_(types), stored_(stored), racks_(stored) {}

  // Checks all that needs no cloud, and marks the type as used.
  void Add(const Place& place, v1::ClusterSpec spec);

  // Whether a cluster declares a node of this name.
  bool HasName(const std::string& node) const { return node_names_.Has(node); }

  // Adds the clusters and their notes. There is no problem so far, and the types are complete.
  absl::Status Complete(const Lookups& lookups, Declared& declared);

 private:
  struct Entry {
    Place place;
    v1::ClusterSpec spec;
    const TypeSet::Entry* type;
  };

  void CheckName(const Place& place, const std::string& name);
  TypeSet::Entry* FindType(const Place& place, const std::string& name);
  void CheckSize(const Place& place, v1::ClusterSpec& spec, const TypeSet::Entry& type);
  void CheckNodeNames(const Place& place, const v1::ClusterSpec& spec, const TypeSet::Entry& type);
  void CheckPrefix(const Place& place, const v1::ClusterSpec& spec, const TypeSet::Entry& type);

  TypeSet& types_;
  const Stored& stored_;
  Racks racks_;
  std::vector<Entry> entries_;
  Claims cluster_names_{"name"};
  Claims node_names_{"node name"};
  int clusters_seen_ = 0;
  int64_t nodes_ = 0;
};

}  // namespace mgmt::config
