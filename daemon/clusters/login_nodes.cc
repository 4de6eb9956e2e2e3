// The nodes of a login type are one cluster, which these commands make and remove as needed.
#include "base/status.h"
#include "daemon/clusters/census.h"
#include "daemon/clusters/edits.h"
#include "daemon/clusters/lookup.h"
#include "reconcilers/cluster/requests.h"
#include "reconcilers/cluster/roster.h"
#include "reconcilers/requests.h"

namespace mgmt::clusters {
namespace {

struct LoginNode {
  const v1::PermanentCluster* cluster = nullptr;
  // Null for a declared name that has none.
  const v1::Machine* machine = nullptr;
};

absl::StatusOr<LoginNode> FindLoginNode(const std::string& name, const View& view) {
  std::vector<std::string> known;
  for (const v1::PermanentCluster* cluster : view.Clusters()) {
    if (!IsLoginCluster(*cluster)) continue;
    LoginNode found{cluster};
    for (const v1::Machine* machine : MachinesIn(cluster->meta().name(), view)) {
      known.push_back(LabelOf(*machine));
      if (known.back() == name && (!found.machine || IsStaying(*machine))) found.machine = machine;
    }
    const auto& names = cluster->spec().names();
    const bool is_declared =
        cluster->intent() == v1::PermanentCluster::KEEP && std::ranges::count(names, name) > 0;
    // A lost node's name waits for a replacement.
    if (is_declared && found.machine && IsEnding(*found.machine)) found.machine = nullptr;
    if (found.machine || is_declared) return found;
    known.insert(known.end(), names.begin(), names.end());
  }
  return NoSuch("login node", name, known);
}

bool IsLastLoginNode(const LoginNode& node, const View& view) {
  const Census census(*node.cluster, view);
  const auto is_other = [&](const v1::Machine* each) {
    return each != node.machine && IsStaying(*each);
  };
  return census.total.wanted <= 1 && (!node.machine || IsStaying(*node.machine)) &&
         std::ranges::none_of(census.total.machines, is_other) &&
         (!node.machine || std::ranges::all_of(node.cluster->spec().names(), [&](const auto& name) {
           return name == node.machine->spec().node();
         }));
}

// An edit would leave the choice of the node to the cluster.
ChangeOrError EndLoginMachine(const Caller& caller, const LoginNode& node, bool dry_run) {
  v1::ClusterChange change;
  change.set_cluster(node.cluster->meta().name());
  v1::ApplyResponse::Change& ending = *change.mutable_applied()->add_changes();
  ending.set_action("update");
  ending.set_kind("cluster");
  ending.set_name(change.cluster());
  ending.add_ended_nodes(LabelOf(*node.machine));
  if (dry_run) return change;
  RETURN_IF_ERROR(caller.parts.applier.Exclusively([&] {
    return caller.parts.loop.Execute(caller.actor, [&](Context& context) {
      return EndMachines({node.machine->meta().name()}, v1::FORCE, context);
    });
  }));
  return change;
}

}  // namespace

ChangeOrError MakeLoginNodes(const Caller& caller, const v1::AddLoginNodesRequest& request) {
  const std::set<std::string> distinct(request.names().begin(), request.names().end());
  if (distinct.empty() || std::cmp_less(distinct.size(), request.names_size())) {
    return absl::InvalidArgumentError("--names must name each new node once");
  }
  return EditCluster(caller, {.dry_run = request.dry_run()}, [&](Draft& draft) -> absl::Status {
    ASSIGN_OR_RETURN(const v1::InstanceType* type, FindType(request.instance_type(), draft.view));
    const std::string& type_name = type->meta().name();
    if (!type->queue().empty()) {
      return absl::InvalidArgumentError(absl::StrCat(type_name, " is a type of the queue ",
                                                     type->queue(), ", and no login type"));
    }
    const auto& all = draft.file.clusters();
    const auto own = std::ranges::find(all, type_name, &v1::ClusterSpec::instance_type);
    const bool is_new = own == all.end();
    draft.cluster = is_new ? type_name : own->name();
    v1::ClusterSpec& spec = is_new ? *draft.file.add_clusters() : *draft.Spec();
    spec.set_name(draft.cluster);
    spec.set_instance_type(type_name);
    const std::set<std::string> declared(spec.names().begin(), spec.names().end());
    for (const std::string& name : request.names()) {
      const v1::Machine* holder = draft.view.CurrentMachine(name);
      if (holder && holder->spec().cluster() != draft.cluster) {
        return absl::AlreadyExistsError("another node is named " + name);
      }
      if (holder || declared.contains(name)) continue;
      spec.add_names(name);
      spec.set_size(spec.size() + 1);
    }
    return absl::OkStatus();
  });
}

ChangeOrError EndLoginNode(const Caller& caller, const v1::DeleteLoginNodeRequest& request) {
  const SharedSnapshot now = caller.snapshot();
  ASSIGN_OR_RETURN(const LoginNode seen, FindLoginNode(request.node(), now->view));
  if (seen.machine && !IsLastLoginNode(seen, now->view)) {
    return EndLoginMachine(caller, seen, request.dry_run());
  }
  const EditOptions options{request.dry_run(), /*prune=*/true, v1::FORCE};
  return EditCluster(caller, options, [&](Draft& draft) -> absl::Status {
    ASSIGN_OR_RETURN(const LoginNode node, FindLoginNode(request.node(), draft.view));
    draft.cluster = node.cluster->meta().name();
    ASSIGN_OR_RETURN(v1::ClusterSpec * spec, KeptSpec(draft));
    if (IsLastLoginNode(node, draft.view)) {
      draft.RemoveCluster();
    } else if (node.machine) {
      return absl::AbortedError("its cluster changed meanwhile; try again");
    } else {
      EraseIf(*spec->mutable_names(), [&](const auto& name) { return name == request.node(); });
      spec->set_size(spec->size() - 1);
    }
    return absl::OkStatus();
  });
}

}  // namespace mgmt::clusters
