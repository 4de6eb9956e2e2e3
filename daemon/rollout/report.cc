#include <map>

#include "absl/strings/ascii.h"
#include "base/hostlist.h"
#include "base/status.h"
#include "base/text.h"
#include "daemon/clusters/lookup.h"
#include "daemon/rollout/drift.h"
#include "daemon/rollout/steering.h"
#include "reconcilers/cluster/roster.h"
#include "reconcilers/rollout/renewal.h"

namespace mgmt::rollout {
namespace {

void AddDrift(const v1::PermanentCluster& cluster, const HostStates::ByMachine& hosts,
              const View& view, v1::RolloutReport& report) {
  std::map<Drift, std::vector<std::string>> nodes;
  for (const v1::Machine* machine : MachinesIn(cluster.meta().name(), view)) {
    for (const Drift& drift : DriftOf(*machine, cluster.blueprint().offer(), hosts, view)) {
      nodes[drift].push_back(LabelOf(*machine));
    }
  }
  for (auto& [drift, names] : nodes) {
    v1::RolloutReport::Drift& row = *report.add_drift();
    row.set_cluster(cluster.meta().name());
    row.set_nodeset(FoldHostlist(std::move(names)));
    row.set_field(drift.field);
    row.set_declared(drift.declared);
    row.set_actual(OneLine(drift.actual));
    row.set_needs(drift.swappable ? "swap" : "replacement");
  }
}

}  // namespace

v1::RolloutReport::Entry EntryOf(const v1::Rollout& rollout, const View& view) {
  using Place = v1::Rollout::Node;
  const v1::Rollout::Spec& spec = rollout.spec();
  v1::RolloutReport::Entry entry;
  entry.set_cluster(rollout.meta().name());
  entry.set_state(absl::AsciiStrToLower(v1::Rollout::State_Name(rollout.state())));
  entry.set_message(OneLine(rollout.message()));
  entry.set_by(spec.replace() ? "replacement" : "swap");
  entry.set_undoes(spec.undoes());
  // A swap that is undone gives each node what it had.
  if (!spec.undoes() || spec.replace()) entry.set_image_id(spec.goal().image());
  entry.set_canary(spec.canary());
  entry.set_batch(spec.batch());
  entry.set_actor(spec.actor());
  *entry.mutable_started_at() = rollout.started_at();
  if (rollout.has_ended_at()) *entry.mutable_ended_at() = rollout.ended_at();
  for (const Place& place : rollout.nodes()) {
    v1::RolloutReport::Node& node = *entry.add_nodes();
    const bool vacant = place.state() == Place::VACANT;
    node.set_hostname(place.name());
    node.set_machine(place.machine());
    node.set_state(
        absl::AsciiStrToLower(Place::State_Name(vacant ? Place::RENEWING : place.state())));
    const v1::Machine& machine = view.All<v1::Machine>().Get(place.machine());
    std::string detail = place.note();
    if (vacant && detail.empty()) detail = "has ended, and waits for its successor";
    if (!vacant && HasRenewal(machine)) detail = DescribeRenewal(machine, view);
    if (place.state() == Place::WAITING && detail.empty() && !IsOver(rollout)) {
      if (const char* obstacle = ObstacleTo(machine, spec, view)) detail = obstacle;
    }
    node.set_detail(OneLine(detail));
  }
  return entry;
}

absl::StatusOr<v1::RolloutReport> ReportRollouts(const clusters::Caller& caller,
                                                 const v1::RolloutRequest& request) {
  const clusters::SharedSnapshot now = caller.snapshot();
  const View& view = now->view;
  std::vector<const v1::PermanentCluster*> chosen = view.Clusters();
  if (!request.cluster().empty()) {
    ASSIGN_OR_RETURN(const auto* cluster, clusters::FindCluster(request.cluster(), view));
    chosen = {cluster};
  }
  const auto hosts = request.with_drift() ? caller.parts.hosts.All() : HostStates::ByMachine();
  v1::RolloutReport report;
  for (const v1::PermanentCluster* cluster : chosen) {
    if (const auto* rollout = view.Find<v1::Rollout>(cluster->meta().name())) {
      *report.add_rollouts() = EntryOf(*rollout, view);
    }
    if (request.with_drift()) AddDrift(*cluster, hosts, view, report);
  }
  return report;
}

}  // namespace mgmt::rollout
