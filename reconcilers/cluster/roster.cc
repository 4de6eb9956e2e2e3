#include "reconcilers/cluster/roster.h"

#include "base/digest.h"
#include "reconcilers/cluster/growth.h"

namespace mgmt {

Sizes DeclaredSizes(const v1::ClusterSpec& spec) {
  if (spec.racks().empty()) return {{"", spec.size()}};
  Sizes sizes;
  for (const v1::RackSpec& rack : spec.racks()) sizes[rack.fabric()] = rack.size();
  return sizes;
}

Sizes WantedSizes(const v1::PermanentCluster& cluster) {
  if (cluster.intent() != v1::PermanentCluster::KEEP) return {};
  Sizes sizes = DeclaredSizes(cluster.spec());
  for (const v1::RackSpec& grown : cluster.status().grown()) {
    const int more = std::min(grown.size() - SizeOn(grown.fabric(), sizes),
                              Headroom(cluster.spec(), grown.fabric(), sizes));
    if (more > 0) sizes[grown.fabric()] += more;
  }
  return sizes;
}

int Total(const Sizes& sizes) {
  int total = 0;
  for (const auto& [fabric, size] : sizes) total += size;
  return total;
}

v1::Offer OfferFor(const v1::PermanentCluster& cluster, const std::string& fabric) {
  v1::Offer offer = cluster.blueprint().offer();
  offer.set_cluster(cluster.meta().name());
  offer.set_fabric(fabric);
  if (cluster.blueprint().form() == v1::MEMORY_CLUSTERS) offer.set_rdma(true);
  if (!cluster.adoption().group().empty()) offer.set_existing_group(cluster.adoption().group());
  return offer;
}

std::string ScaleSetName(const v1::PermanentCluster& cluster, const std::string& fabric) {
  if (!UsesScaleSets(cluster.blueprint().form())) return "";
  const std::string& name = cluster.meta().name();
  return fabric.empty() ? name : name + ":" + Sha256Hex(fabric).substr(0, 12);
}

std::vector<const v1::ScaleSet*> ScaleSetsIn(const std::string& cluster,
                                             const Resources& resources) {
  std::vector<const v1::ScaleSet*> sets;
  resources.All<v1::ScaleSet>().ForEach([&](const std::string&, const v1::ScaleSet& set) {
    if (set.spec().cluster() == cluster) sets.push_back(&set);
  });
  return sets;
}

std::vector<const v1::Machine*> MachinesIn(const std::string& cluster, const Resources& resources) {
  std::vector<std::pair<absl::string_view, const v1::Machine*>> named;
  resources.All<v1::Machine>().ForEach([&](const std::string& name, const v1::Machine& machine) {
    if (machine.spec().cluster() == cluster && !IsRefused(machine)) {
      named.emplace_back(name, &machine);
    }
  });
  std::ranges::sort(named);
  std::vector<const v1::Machine*> machines;
  machines.reserve(named.size());
  for (const auto& [name, machine] : named) machines.push_back(machine);
  return machines;
}

const std::string& LabelOf(const v1::Machine& machine) {
  if (!machine.spec().node().empty()) return machine.spec().node();
  const std::string& instance = machine.status().instance_id();
  return instance.empty() ? machine.meta().name() : instance;
}

}  // namespace mgmt
