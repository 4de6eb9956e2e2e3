// The racks of GB200 and GB300 clusters: checking those that a file names, and choosing the rest.
#pragma once

#include <set>
#include <string>

#include "daemon/config/checks.h"
#include "daemon/config/cluster_file.h"

namespace mgmt::config {

class Racks {
 public:
  // It outlives this.
  explicit Racks(const Stored& stored);

  // Checks the cluster's racks and sets its size. Without racks it gets its stored ones, cut down
  // to its size.
  void Add(const Place& place, v1::ClusterSpec& spec);

  // Once all are added: checks new fabrics with the cloud, finds room for the rest of the size, and
  // fills in names. The cluster has its blueprint.
  absl::Status Complete(const Place& place, const Lookups& lookups, v1::PermanentCluster& cluster);

 private:
  void CheckListed(const Place& place, v1::ClusterSpec& spec);
  void Grow(const Place& place, std::vector<v1::Fabric> fabrics, v1::PermanentCluster& cluster);
  void FillNames(const Place& place, v1::ClusterSpec& spec);

  const Stored& stored_;
  // Of stored clusters, whose racks may take long to go.
  std::set<std::string> held_;
  Claims fabrics_{"fabric"};
  Claims names_{"rack name"};
};

}  // namespace mgmt::config
