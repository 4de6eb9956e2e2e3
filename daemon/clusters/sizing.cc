// Growing, shrinking and deleting a cluster or one of its racks.
#include <limits>

#include "base/status.h"
#include "daemon/clusters/census.h"
#include "daemon/clusters/edits.h"
#include "daemon/clusters/lookup.h"
#include "reconcilers/cluster/requests.h"
#include "reconcilers/cluster/roster.h"

namespace mgmt::clusters {
namespace {

Headcount HeadcountOf(const Target& target, const View& view) {
  Census census(*target.cluster, view);
  if (target.fabric.empty()) return census.total;
  return census.racks[target.fabric];
}

// What a size is set for: a rack or the cluster. Racks that grow by themselves must be named,
// unless there is only one.
absl::StatusOr<Target> FindSized(const std::string& cluster, const std::string& rack,
                                 bool sets_growth, Draft& draft) {
  ASSIGN_OR_RETURN(Target target, FindTarget(cluster, rack, draft.view));
  draft.cluster = target.name();
  ASSIGN_OR_RETURN(const v1::ClusterSpec* spec, KeptSpec(draft));
  if (!target.fabric.empty()) {
    if (RackOn(target.fabric, *spec)) return target;
    return absl::FailedPreconditionError("that rack is on its way out; see `mgmt wait`");
  }
  const auto grows = [](const v1::RackSpec& each) { return each.grow_to() > 0; };
  if (spec->racks().empty() || !(sets_growth || std::ranges::any_of(spec->racks(), grows))) {
    return target;
  }
  if (spec->racks_size() > 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("the racks of ", draft.cluster,
                     " take up free hosts one by one, so name one with "
                     "--memorycluster; `mgmt clusters get ",
                     draft.cluster, "` lists them"));
  }
  target.fabric = spec->racks(0).fabric();
  return target;
}

// `sized` is a ClusterSpec or a RackSpec that has had `before` nodes.
template <typename Sized>
void SetSizeOf(Sized& sized, int before, int size, std::optional<int> grow_to, Draft& draft) {
  sized.set_size(size);
  if (grow_to) return sized.set_grow_to(*grow_to == size ? 0 : *grow_to);
  if (sized.grow_to() == 0 || (size >= before && size < sized.grow_to())) return;
  draft.notes.push_back(absl::StrCat("it no longer takes up free hosts (it did up to ",
                                     sized.grow_to(), "); --grow-to turns that on again"));
  sized.clear_grow_to();
}

// Names whose nodes are missing go first, then those of idle nodes, each from the end.
void DropSpareNames(v1::ClusterSpec& spec, const View& view) {
  std::vector<std::string> by_worth(spec.names().begin(), spec.names().end());
  std::ranges::stable_sort(by_worth, std::greater(), [&](const std::string& name) {
    const v1::Machine* machine = view.CurrentMachine(name);
    return std::pair(machine && IsReady(*machine), view.HasJob(name));
  });
  by_worth.resize(std::min<size_t>(by_worth.size(), std::max(0, spec.size())));
  const std::set<std::string> kept(by_worth.begin(), by_worth.end());
  EraseIf(*spec.mutable_names(), [&](const std::string& name) { return !kept.contains(name); });
}

void SetSizeIn(const Target& target, int before, int size, std::optional<int> grow_to,
               Draft& draft) {
  v1::ClusterSpec& spec = *draft.Spec();
  if (target.fabric.empty()) {
    if (size != spec.size()) spec.clear_racks();
    SetSizeOf(spec, before, size, grow_to, draft);
    if (size < spec.names_size()) DropSpareNames(spec, draft.view);
    return;
  }
  spec.clear_size();
  for (v1::RackSpec& rack : *spec.mutable_racks()) {
    if (rack.fabric() == target.fabric) SetSizeOf(rack, before, size, grow_to, draft);
  }
}

// Those that an earlier request left to finish their jobs.
Machines StillDraining(const std::string& cluster, const std::string& fabric, const View& view) {
  Machines waiting = MachinesIn(cluster, view);
  std::erase_if(waiting, [&](const v1::Machine* machine) {
    return !IsEnding(*machine) || machine->spec().forced() ||
           machine->status().has_terminating_at() ||
           (!fabric.empty() && machine->spec().offer().fabric() != fabric);
  });
  return waiting;
}

// Those nodes no longer wait for their jobs.
absl::Status ForceEnding(const Caller& caller, const v1::DeleteClusterRequest& request,
                         const std::string& fabric, v1::ClusterChange& change) {
  const SharedSnapshot now = caller.snapshot();
  const Machines waiting = StillDraining(change.cluster(), fabric, now->view);
  if (waiting.empty()) return absl::OkStatus();
  v1::ApplyResponse::Change& forced = *change.mutable_applied()->add_changes();
  forced.set_action("update");
  forced.set_kind("cluster");
  forced.set_name(change.cluster());
  std::vector<std::string> names;
  for (const v1::Machine* machine : waiting) {
    names.push_back(machine->meta().name());
    forced.add_ended_nodes(LabelOf(*machine));
  }
  if (request.dry_run()) return absl::OkStatus();
  return caller.parts.loop.Execute(
      caller.actor, [&](Context& context) { return EndMachines(names, v1::FORCE, context); });
}

}  // namespace

ChangeOrError Enlarge(const Caller& caller, const v1::AddNodesRequest& request) {
  if (request.count() < 1) return absl::InvalidArgumentError("--count must be at least 1");
  return EditCluster(caller, {.dry_run = request.dry_run()}, [&](Draft& draft) -> absl::Status {
    ASSIGN_OR_RETURN(const Target target,
                     FindSized(request.cluster(), request.rack(), /*sets_growth=*/false, draft));
    const Headcount count = HeadcountOf(target, draft.view);
    const int size = static_cast<int>(std::min<int64_t>(int64_t{count.wanted} + request.count(),
                                                        std::numeric_limits<int>::max()));
    if (count.IsShort()) {
      const std::string which =
          absl::StrCat("--cluster ", draft.cluster,
                       request.rack().empty() ? "" : " --memorycluster ", request.rack());
      return absl::FailedPreconditionError(absl::StrCat(
          "only ", count.ready + count.rebooting, " of ", count.wanted,
          " nodes are there, so an earlier `add` may be under way, and nothing was added\n",
          "`mgmt wait --cluster ", draft.cluster, "` waits for it. To add more all the same: ",
          "`mgmt clusters resize ", which, " --count ", size, "`"));
    }
    RETURN_IF_ERROR(NameNewNodes(request.names(), request.count(),
                                 target.cluster->blueprint().form(), *draft.Spec(), draft));
    SetSizeIn(target, count.wanted, size, std::nullopt, draft);
    return absl::OkStatus();
  });
}

ChangeOrError SetSize(const Caller& caller, const v1::ResizeClusterRequest& request) {
  // Idle nodes end first, so the choice needs the present jobs.
  RETURN_IF_ERROR(ReadSlurmFor(request.if_busy(), caller.parts.loop).status());
  const EditOptions options{request.dry_run(), /*prune=*/true, request.if_busy(),
                            ConfirmedIn(request)};
  return EditCluster(caller, options, [&](Draft& draft) -> absl::Status {
    ASSIGN_OR_RETURN(const Target target,
                     FindSized(request.cluster(), request.rack(), request.grow_to() > 0, draft));
    const int before = HeadcountOf(target, draft.view).wanted;
    if (IsLoginCluster(*target.cluster) && request.size() < before &&
        request.if_busy() != v1::FORCE) {
      return absl::FailedPreconditionError(
          "people may be at work on its login nodes; choose one with `mgmt login delete`, or use "
          "--force");
    }
    SetSizeIn(target, before, request.size(),
              request.has_grow_to() ? std::optional(request.grow_to()) : std::nullopt, draft);
    return absl::OkStatus();
  });
}

ChangeOrError Dissolve(const Caller& caller, const v1::DeleteClusterRequest& request) {
  RETURN_IF_ERROR(ReadSlurmFor(request.if_busy(), caller.parts.loop).status());
  const EditOptions options{request.dry_run(), /*prune=*/true, request.if_busy(),
                            ConfirmedIn(request)};
  std::string fabric;
  const auto remove = [&](Draft& draft) -> absl::Status {
    ASSIGN_OR_RETURN(const Target target,
                     FindTarget(request.cluster(), request.rack(), draft.view));
    draft.cluster = target.name();
    fabric = target.fabric;
    if (target.cluster->intent() == v1::PermanentCluster::RELEASE) return KeptSpec(draft).status();
    RETURN_IF_ERROR(
        CheckMayInterrupt(HeadcountOf(target, draft.view).machines, request.if_busy(), draft.view));
    if (request.if_busy() == v1::FORCE) {
      std::vector<std::string> forced;
      for (const v1::Machine* machine : StillDraining(draft.cluster, fabric, draft.view)) {
        forced.push_back(LabelOf(*machine));
      }
      RETURN_IF_ERROR(options.CheckConfirmed(std::move(forced)));
    }
    v1::ClusterSpec* spec = draft.Spec();
    if (!spec || (!fabric.empty() && !RackOn(fabric, *spec))) {
      draft.notes.push_back("it is already being deleted");
    } else if (fabric.empty()) {
      draft.RemoveCluster();
    } else {
      EraseIf(*spec->mutable_racks(), [&](const auto& rack) { return rack.fabric() == fabric; });
      spec->racks().empty() ? spec->set_size(0) : spec->clear_size();
    }
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(v1::ClusterChange change, EditCluster(caller, options, remove));
  if (request.if_busy() == v1::FORCE) RETURN_IF_ERROR(ForceEnding(caller, request, fabric, change));
  return change;
}

}  // namespace mgmt::clusters
