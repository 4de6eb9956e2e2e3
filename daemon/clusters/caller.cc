#include "daemon/clusters/caller.h"

#include "base/status.h"
#include "daemon/clusters/capacity.h"
#include "mgmt/v1/cluster_file.pb.h"

namespace mgmt::clusters {

v1::ClusterSpec* Draft::Spec() const {
  auto& all = *file.mutable_clusters();
  const auto found = std::ranges::find(all, cluster, &v1::ClusterSpec::name);
  return found == all.end() ? nullptr : &*found;
}

void Draft::RemoveCluster() const {
  EraseIf(*file.mutable_clusters(), [&](const auto& each) { return each.name() == cluster; });
}

absl::StatusOr<v1::ClusterChange> EditCluster(const Caller& caller, const EditOptions& options,
                                              const std::function<absl::Status(Draft&)>& edit) {
  v1::ClusterChange change;
  std::vector<std::string> notes;
  v1::InstanceType type;
  const auto edit_file = [&](v1::ClusterFile& file) -> absl::Status {
    const SharedSnapshot now = caller.snapshot();
    Draft draft{file, now->view};
    RETURN_IF_ERROR(edit(draft));
    change.set_cluster(draft.cluster);
    notes = std::move(draft.notes);
    if (const auto* spec = draft.Spec()) {
      type = now->view.All<v1::InstanceType>().Get(spec->instance_type());
    }
    return absl::OkStatus();
  };
  v1::ApplyResponse& applied = *change.mutable_applied();
  ASSIGN_OR_RETURN(applied, caller.parts.applier.Edit(edit_file, options, caller.actor));
  for (const std::string& note : notes) applied.add_notes(note);
  for (const v1::ApplyResponse::Change& each : applied.changes()) {
    // Once it is stored, the new nodes may already count against the limit.
    if (each.added_nodes() == 0 || !options.dry_run) continue;
    const std::string limit = LimitInTheWay(caller.parts.cloud, type, each.added_nodes());
    if (!limit.empty()) applied.add_notes(limit);
  }
  return change;
}

}  // namespace mgmt::clusters
