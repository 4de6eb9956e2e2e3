#include "daemon/adopt/stack.h"

#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/hostlist.h"
#include "base/status.h"
#include "base/text.h"

namespace mgmt::adopt {
namespace {

// oci-hpc writes None for a tag that has no value.
std::string TagOf(const v1::Survey::Host& host, const char* key) {
  const auto found = host.tags().find(key);
  return found == host.tags().end() || found->second == "None" ? "" : found->second;
}

const char* ManagementRole(const v1::Survey::Host& host) {
  for (const char* role : {"controller", "login", "monitoring"}) {
    if (absl::EqualsIgnoreCase(TagOf(host, role), "true")) return role;
  }
  return absl::EndsWith(host.name(), "-backup") ? "backup controller" : nullptr;
}

absl::Status AddToSet(const v1::Survey::Set& set, FoundCluster& cluster) {
  const std::string& group = set.form() == v1::COMPUTE_CLUSTER ? set.id() : set.group();
  const auto& sets = cluster.adoption.sets();
  const auto same_fabric =
      std::ranges::find(sets, set.fabric(), &v1::PermanentCluster::AdoptedSet::fabric);
  if (set.form() != cluster.form || (!cluster.hosts.empty() && group != cluster.adoption.group()) ||
      (same_fabric != sets.end() && same_fabric->id() != set.id())) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the instances tagged cluster_name=", OneLine(cluster.spec.name()),
        " are in more than one pool or compute cluster; give each its own cluster_name"));
  }
  cluster.adoption.set_group(group);
  if (set.form() >= v1::INSTANCE_POOL && same_fabric == sets.end()) {
    v1::PermanentCluster::AdoptedSet& adopted = *cluster.adoption.add_sets();
    adopted.set_fabric(set.fabric());
    adopted.set_id(set.id());
    adopted.set_template_id(set.template_id());
    if (set.form() == v1::MEMORY_CLUSTERS) {
      v1::RackSpec& rack = *cluster.spec.add_racks();
      rack.set_fabric(set.fabric());
      rack.set_name(set.name());
    }
  }
  for (v1::RackSpec& rack : *cluster.spec.mutable_racks()) {
    if (rack.fabric() == set.fabric()) rack.set_size(rack.size() + 1);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<FoundStack> GroupHosts(const v1::Survey& survey, const View& view) {
  std::map<std::string, const SlurmNode*> node_at;
  view.slurm_nodes.ForEach([&](const std::string&, const SlurmNode& node) {
    if (node.dynamic) node_at[node.address] = &node;
  });
  std::map<std::string, const v1::Survey::Set*> set_of;
  for (const v1::Survey::Set& set : survey.sets()) {
    for (const std::string& member : set.members()) set_of[member] = &set;
  }
  FoundStack stack;
  std::map<std::string, FoundCluster> clusters;
  std::vector<std::string> on_demand;
  for (const v1::Survey::Host& host : survey.hosts()) {
    const std::string name = TagOf(host, "cluster_name");
    if (const char* role = ManagementRole(host); role || name.empty()) {
      stack.left_alone.push_back(
          absl::StrCat(host.name(), " (", role ? role : "no cluster_name", ")"));
      continue;
    }
    if (host.address().empty()) {
      return absl::UnavailableError(
          absl::StrCat(OneLine(host.name()), " has no address yet: try again once it runs"));
    }
    const SlurmNode* node = node_at.contains(host.address()) ? node_at[host.address()]
                                                             : view.slurm_nodes.Find(host.name());
    if (node && !node->dynamic) {
      on_demand.push_back(node->name);
      continue;
    }
    const v1::Survey::Set& set = set_of.contains(host.instance_id())
                                     ? *set_of[host.instance_id()]
                                     : v1::Survey::Set::default_instance();
    FoundCluster& cluster = clusters[name];
    if (cluster.hosts.empty()) {
      cluster.spec.set_name(name);
      cluster.form = set.form();
      cluster.sample = host;
    }
    if (node) cluster.partitions = absl::StrSplit(node->partitions, ',');
    RETURN_IF_ERROR(AddToSet(set, cluster));
    cluster.hosts.push_back({host.instance_id(), node ? node->name : host.name(), host.address(),
                             set.fabric(), host.offer().image()});
    cluster.spec.set_size(cluster.spec.size() + 1);
  }
  if (!on_demand.empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat("oci-hpc has on-demand nodes up, which nothing would end afterwards: ",
                     FoldHostlist(on_demand),
                     ". Set their partition down, let it power them down, and try again"));
  }
  for (auto& [name, cluster] : clusters) {
    std::ranges::sort(cluster.hosts, NaturalLess, &AdoptedHost::node);
    stack.clusters.push_back(std::move(cluster));
  }
  return stack;
}

absl::StatusOr<std::string> ChooseType(const FoundCluster& cluster, const v1::ClusterFile& file,
                                       const std::string& chosen) {
  const v1::Offer& offer = cluster.sample.offer();
  const std::string convention = TagOf(cluster.sample, "hostname_convention");
  // The more of these a type shares, the likelier the cluster was made from it.
  std::map<int, std::vector<std::string>> by_likeness;
  for (const v1::QueueSpec& queue : file.queues()) {
    for (const v1::InstanceTypeSpec& type : queue.instance_types()) {
      const bool in_queue =
          cluster.partitions.empty() || std::ranges::count(cluster.partitions, queue.name()) > 0;
      if (!type.permanent() || !in_queue || type.shape() != offer.shape() ||
          !absl::EqualsIgnoreCase(type.availability_domain(), offer.zone()) ||
          type.target_compartment_id() != offer.project() ||
          (!chosen.empty() && type.name() != chosen)) {
        continue;
      }
      const bool rdma = cluster.form != v1::INSTANCES && cluster.form != v1::INSTANCE_POOL;
      const int likeness = int{type.rdma_enabled() == rdma} +
                           int{type.stand_alone() == (cluster.form < v1::INSTANCE_POOL)} +
                           int{absl::EqualsIgnoreCase(type.hostname_convention(), convention)} +
                           int{type.image_id() == offer.image()} +
                           int{type.instance_pool_ocpus() == offer.cores()};
      by_likeness[likeness].push_back(type.name());
    }
  }
  const std::string name = OneLine(cluster.spec.name());
  if (by_likeness.empty()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "cluster ", name, " is ", offer.shape(), " in ", offer.zone(),
        cluster.partitions.empty() ? "" : " and in the partition(s) ",
        absl::StrJoin(cluster.partitions, ","),
        chosen.empty()
            ? ", and no permanent type is like that: name the stack's queues.conf with -f"
            : ", and there is no such type named " + OneLine(chosen)));
  }
  const std::vector<std::string>& best = by_likeness.rbegin()->second;
  if (best.size() == 1) return best.front();
  return absl::FailedPreconditionError(
      absl::StrCat("cluster ", name, " could be of the type ", absl::StrJoin(best, " or "),
                   "; choose with --type ", name, "=", best.front()));
}

}  // namespace mgmt::adopt
