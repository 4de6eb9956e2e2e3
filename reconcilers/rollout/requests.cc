#include "reconcilers/rollout/requests.h"

#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "base/hostlist.h"
#include "base/status.h"
#include "reconcilers/cluster/roster.h"
#include "reconcilers/requests.h"
#include "reconcilers/rollout/renewal.h"

namespace mgmt {
namespace {

using Node = v1::Rollout::Node;

absl::Status RefuseFor(const std::string& cluster, absl::string_view why) {
  return absl::FailedPreconditionError(absl::StrCat("the rollout of cluster ", cluster, " ", why));
}

absl::Status CheckSwappable(const v1::Rollout& rollout, const View& view) {
  const v1::Rollout::Spec& spec = rollout.spec();
  if (spec.replace()) return absl::OkStatus();
  const char* way_out = spec.chosen() && !spec.undoes()
                            ? "; `mgmt rollout start --by replacement` replaces nodes"
                            : "; --by replacement replaces nodes";
  std::vector<std::string> adopted;
  for (const Node& node : rollout.nodes()) {
    if (node.state() != Node::WAITING) continue;
    const v1::Machine::Spec& machine = view.All<v1::Machine>().Get(node.machine()).spec();
    if (machine.adopted()) adopted.push_back(node.name());
    if (machine.offer().preemptible()) {
      return absl::FailedPreconditionError(
          absl::StrCat(node.name(), " is preemptible, and cannot be stopped for a swap", way_out));
    }
    const v1::Rollout::Disk& disk = spec.undoes() ? node.before() : spec.goal();
    if (disk.marketplace_listing().empty()) continue;
    return absl::FailedPreconditionError(absl::StrCat("the cloud swaps in no marketplace image, ",
                                                      "such as ", disk.marketplace_listing(),
                                                      way_out));
  }
  if (adopted.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("a new boot volume would set up the adopted node(s) ",
                   FoldHostlist(std::move(adopted)), " for their old controller", way_out));
}

absl::StatusOr<v1::Rollout> SetRunning(v1::Rollout rollout, const char* reason, Context& context) {
  const std::string cluster = rollout.meta().name();
  const auto* declared = context.view.Find<v1::PermanentCluster>(cluster);
  if (!declared || declared->intent() != v1::PermanentCluster::KEEP) {
    return absl::FailedPreconditionError(absl::StrCat("cluster ", cluster, " is on its way out"));
  }
  RETURN_IF_ERROR(CheckSwappable(rollout, context.view));
  v1::Rollout::Spec& spec = *rollout.mutable_spec();
  if (spec.batch() == 0) spec.set_batch(std::max(1, Total(WantedSizes(*declared)) / 10));
  rollout.set_state(v1::Rollout::RUNNING);
  rollout.clear_message();
  rollout.clear_ended_at();
  rollout.clear_capacity_read_at();
  // Boots that failed before say nothing of what comes now.
  const std::string& type = declared->spec().instance_type();
  if (spec.replace() &&
      context.view.All<v1::InstanceType>().Get(type).status().breaker().failures() > 0) {
    RETURN_IF_ERROR(ResetBreaker(type, context));
  }
  const auto waiting = std::ranges::count(rollout.nodes(), Node::WAITING, &Node::state);
  context
      .Note(reason, absl::StrCat(waiting, " node(s) to ", spec.replace() ? "replace" : "swap",
                                 spec.undoes() ? "" : ", with " + spec.goal().image()))
      .set_cluster(cluster);
  context.Put(rollout);
  return rollout;
}

bool HasSameAim(const v1::Rollout::Spec& left, const v1::Rollout::Spec& right) {
  return IsSameDisk(left.goal(), right.goal()) && left.replace() == right.replace() &&
         left.chosen() == right.chosen() && left.forced() == right.forced() &&
         left.undoes() == right.undoes() && left.setup_digest() == right.setup_digest();
}

// Those that have a place already are left as they are. `known` has what machines once had.
void AddPlaces(const std::vector<std::string>& machines, const std::map<std::string, Node>& known,
               v1::Rollout& rollout, const View& view) {
  std::set<std::string> placed;
  for (const Node& node : rollout.nodes()) placed.insert(node.machine());
  const v1::Rollout::Disk& previous = rollout.spec().previous();
  for (const std::string& name : machines) {
    const auto* machine = view.Find<v1::Machine>(name);
    if (!machine || !IsStaying(*machine) || !placed.insert(name).second) continue;
    Node& node = *rollout.add_nodes() = RolloutNodeOf(*machine);
    if (const auto found = known.find(name); found != known.end()) {
      *node.mutable_before() = found->second.before();
      node.set_changed(true);
    } else if (node.before().image() == previous.image()) {
      node.mutable_before()->set_marketplace_listing(previous.marketplace_listing());
    }
  }
  std::stable_sort(rollout.mutable_nodes()->pointer_begin(), rollout.mutable_nodes()->pointer_end(),
                   [](const Node* a, const Node* b) { return NaturalLess(a->name(), b->name()); });
}

absl::StatusOr<v1::Rollout> OpenRollout(const std::string& cluster, const View& view) {
  ASSIGN_OR_RETURN(const v1::Rollout* stored, FindRollout(cluster, view));
  if (IsOver(*stored)) return RefuseFor(cluster, "is over");
  return *stored;
}

}  // namespace

absl::StatusOr<const v1::Rollout*> FindRollout(const std::string& cluster, const View& view) {
  if (const auto* rollout = view.Find<v1::Rollout>(cluster)) return rollout;
  return absl::NotFoundError(absl::StrCat("cluster ", cluster, " has had no rollout"));
}

absl::StatusOr<v1::Rollout> StartRollout(const RolloutPlan& plan, Context& context) {
  const View& view = context.view;
  const auto* old = view.Find<v1::Rollout>(plan.cluster);
  const bool unfinished = old && !IsOver(*old);
  const bool running = unfinished && old->state() == v1::Rollout::RUNNING;
  if (unfinished && HasSameAim(old->spec(), plan.spec) && (running || !plan.spec.chosen())) {
    v1::Rollout rollout = *old;
    if (plan.spec.chosen()) {
      AddPlaces(plan.machines, {}, rollout, view);
      rollout.mutable_spec()->set_batch(rollout.nodes_size());
    }
    RETURN_IF_ERROR(CheckSwappable(rollout, view));
    context.Put(rollout);
    return rollout;
  }
  if (running || (unfinished && plan.spec.chosen() && !old->spec().chosen())) {
    return RefuseFor(plan.cluster, running ? "is under way; `mgmt rollout cancel` gives it up"
                                           : "is not over; resume, undo or cancel it first");
  }
  v1::Rollout rollout;
  rollout.mutable_meta()->set_name(plan.cluster);
  *rollout.mutable_spec() = plan.spec;
  *rollout.mutable_started_at() = context.stamp();
  // An undo goes back to before the first of several attempts.
  std::map<std::string, Node> changed;
  if (old && old->state() != v1::Rollout::FINISHED && old->spec().chosen() == plan.spec.chosen()) {
    *rollout.mutable_started_at() = old->started_at();
    *rollout.mutable_spec()->mutable_previous() = old->spec().previous();
    for (const Node& node : old->nodes()) {
      if (node.changed()) changed[node.machine()] = node;
    }
  }
  std::vector<std::string> machines = plan.machines;
  for (const v1::Machine* machine : MachinesIn(plan.cluster, view)) {
    if (IsHalfRenewed(*machine) && !plan.spec.chosen()) machines.push_back(machine->meta().name());
  }
  AddPlaces(machines, changed, rollout, view);
  if (rollout.nodes().empty() && !unfinished) return rollout;
  for (const Node& node : rollout.nodes()) changed.erase(node.machine());
  for (auto& [name, node] : changed) {
    if (node.state() != Node::VACANT) {
      node.set_state(Node::SKIPPED);
      node.set_note("an earlier attempt has changed it");
    }
    *rollout.add_nodes() = node;
  }
  return SetRunning(std::move(rollout), "RolloutStarted", context);
}

absl::StatusOr<v1::Rollout> UndoRollout(const std::string& cluster, const v1::Rollout::Spec& how,
                                        Context& context) {
  ASSIGN_OR_RETURN(const v1::Rollout* old, FindRollout(cluster, context.view));
  const bool goes_on =
      old->state() == v1::Rollout::RUNNING || old->state() == v1::Rollout::FINISHED;
  if (old->spec().undoes() && goes_on && old->spec().replace() == how.replace()) return *old;
  if (old->spec().chosen() && how.replace()) {
    return RefuseFor(cluster, "was a swap of chosen nodes, which only a swap can undo");
  }
  v1::Rollout rollout = *old;
  v1::Rollout::Spec& spec = *rollout.mutable_spec();
  spec.set_undoes(true);
  spec.clear_canary();
  spec.clear_forced();
  spec.set_replace(how.replace());
  spec.set_without_free_host(how.without_free_host());
  spec.set_setup_digest(how.setup_digest());
  spec.set_actor(how.actor());
  if (!spec.chosen()) *spec.mutable_goal() = how.goal();
  rollout.clear_nodes();
  for (Node node : old->nodes()) {
    if (!node.changed()) continue;
    if (node.state() != Node::VACANT) node.set_state(Node::WAITING);
    node.clear_note();
    *rollout.add_nodes() = std::move(node);
  }
  return SetRunning(std::move(rollout), "RolloutUndoing", context);
}

absl::StatusOr<v1::Rollout> PauseRollout(const std::string& cluster, Context& context) {
  ASSIGN_OR_RETURN(v1::Rollout rollout, OpenRollout(cluster, context.view));
  if (rollout.state() != v1::Rollout::RUNNING) return rollout;
  rollout.set_state(v1::Rollout::PAUSED);
  rollout.clear_message();
  context.Note("RolloutPaused", "no further node is begun").set_cluster(cluster);
  context.Put(rollout);
  return rollout;
}

absl::StatusOr<v1::Rollout> ResumeRollout(const std::string& cluster, const Resumption& how,
                                          Context& context) {
  ASSIGN_OR_RETURN(v1::Rollout rollout, OpenRollout(cluster, context.view));
  v1::Rollout::Spec& spec = *rollout.mutable_spec();
  const v1::Offer& declared =
      context.view.All<v1::PermanentCluster>().Get(cluster).blueprint().offer();
  if (!spec.chosen() && !IsSameDisk(spec.goal(), DiskOf(declared))) {
    return RefuseFor(cluster,
                     "is for a boot volume that is no longer declared; `mgmt rollout "
                     "start` rolls out the one that is");
  }
  if (how.without_free_host) spec.set_without_free_host(true);
  if (how.batch > 0) spec.set_batch(how.batch);
  for (Node& node : *rollout.mutable_nodes()) {
    if (node.state() != Node::FAILED) continue;
    node.set_state(how.skip_failed ? Node::SKIPPED : Node::WAITING);
  }
  return SetRunning(std::move(rollout), "RolloutResumed", context);
}

absl::StatusOr<v1::Rollout> CancelRollout(const std::string& cluster, Context& context) {
  ASSIGN_OR_RETURN(const v1::Rollout* stored, FindRollout(cluster, context.view));
  v1::Rollout rollout = *stored;
  if (IsOver(rollout)) return rollout;
  rollout.set_state(v1::Rollout::CANCELLED);
  rollout.clear_message();
  *rollout.mutable_ended_at() = context.stamp();
  context.Note("RolloutCancelled", "by an administrator").set_cluster(cluster);
  context.Put(rollout);
  return rollout;
}

}  // namespace mgmt
