// The decisions about maintenance in virtual time, between a small cloud and a small Slurm.
#pragma once

#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "reconcilers/maintenance/maintenance.h"
#include "reconcilers/maintenance/rules.h"
#include "reconcilers/observe.h"
#include "reconcilers/reconcile.h"
#include "tests/support/testing.h"

namespace mgmt::upkeep {

using CloudEvent = v1::MaintenanceEvent;

// The cluster c has the nodes n1 and up. Each is also the name of its machine, instance and event.
class Rig {
 public:
  explicit Rig(int size) {
    Edit<v1::Controller>(kControllerName,
                         [](auto& own) { own.mutable_spec()->set_slurm_generation(1); });
    for (int number = 1; number <= size; ++number) {
      const std::string name = absl::StrCat("n", number);
      Edit<v1::Machine>(name, [&](v1::Machine& machine) {
        machine.mutable_spec()->set_node(name);
        machine.mutable_spec()->set_cluster("c");
        machine.mutable_status()->set_instance_id(name);
        machine.mutable_status()->set_phase(v1::Machine::READY);
        *machine.mutable_status()->mutable_joined_at() = ToProto(now);
      });
      nodes[name] = {.name = name, .base = SlurmNode::Base::kIdle};
    }
    Restart();
  }

  template <typename T, typename Change>
  void Edit(const std::string& name, const Change& change) {
    T resource = view.All<T>().Get(name);
    resource.mutable_meta()->set_name(name);
    change(resource);
    view.Apply({name, std::optional<T>(std::move(resource))});
  }

  void SetPolicy(const v1::MaintenanceSpec& spec) {
    v1::CareSections care;
    *care.mutable_maintenance() = spec;
    Edit<v1::Section>("maintenance", [&](auto& own) { own.set_content(care.SerializeAsString()); });
  }

  CloudEvent& Announce(const std::string& node, absl::Duration ahead = absl::Hours(72)) {
    CloudEvent& event = events[node];
    event.set_id(node);
    event.set_instance_id(node);
    event.set_impact(CloudEvent::REBOOT);
    event.set_movable(true);
    Shift(event, ahead);
    return event;
  }
  void Shift(CloudEvent& event, absl::Duration ahead) const {
    *event.mutable_start() = ToProto(now + ahead);
    *event.mutable_end() = ToProto(now + ahead + absl::Hours(1));
  }

  void SetBusy(const std::string& node, bool busy = true) {
    nodes[node].base = busy ? SlurmNode::Base::kAllocated : SlurmNode::Base::kIdle;
  }

  void Restart() {
    View fresh;
    static_cast<Resources&>(fresh) = view;
    fresh.started_at = now += absl::Seconds(1);
    view = std::move(fresh);
    finished_.clear();
  }

  absl::Status Order(const std::vector<std::string>& machines) {
    Context context(view, now, new_id_);
    const absl::Status status = OrderMaintenance(machines, context);
    if (status.ok()) Enact(kMaintenanceKey, std::move(context).Finish());
    return status;
  }

  void RunFor(absl::Duration span, absl::Duration step = absl::Minutes(1)) {
    for (const absl::Time end = now + span; now < end; now += step) {
      for (auto& [id, event] : events) Progress(event);
      Serve(kSlurmNodes.key(), ReadNodes{});
      int rounds = 0;
      while (Round()) REQUIRE(++rounds < 100);
    }
  }

  const v1::Machine& MachineOf(const std::string& name) const {
    return view.All<v1::Machine>().Get(name);
  }
  std::string Drained() const {
    std::vector<std::string> names;
    for (const auto& [name, node] : nodes) {
      if (node.drain) names.push_back(name);
    }
    return absl::StrJoin(names, " ");
  }
  std::string Moved() const { return absl::StrJoin(moved, " "); }
  std::string Reserved() const {
    std::vector<std::string> windows;
    for (const auto& each : reservations) windows.push_back(absl::StrJoin(each.nodes, ","));
    return absl::StrJoin(windows, " ");
  }

  absl::Time now = absl::FromUnixSeconds(1'800'000'000);
  View view;
  std::map<std::string, CloudEvent> events;
  std::map<std::string, SlurmNode> nodes;
  std::vector<SetReservations::Reservation> reservations;
  std::set<std::string> moved;
  std::set<std::string> admitted;
  std::string comment;
  // Events by their reason, and effects by their kind.
  std::map<std::string, int> counts;

  bool hides_events = false;
  bool listing_fails = false;
  bool admits = true;
  bool moves_work = true;
  std::optional<Failure> move_failure;

 private:
  void Progress(CloudEvent& event) {
    if (!IsOpen(event) || now < ToTime(event.start())) return;
    event.set_movable(false);
    event.set_state(now < ToTime(event.end()) ? CloudEvent::UNDER_WAY : CloudEvent::SUCCEEDED);
    if (moved.contains(event.id())) REQUIRE(nodes[event.instance_id()].drain);
  }

  // Every key once. Returns whether anything happened.
  bool Round() {
    std::vector<Key> keys = {kMaintenanceKey};
    for (const auto& [name, node] : nodes) keys.push_back({Kind::kMachine, name});
    bool active = false;
    for (const Key& key : keys) {
      now += absl::Microseconds(1);
      Context context(view, now, new_id_, {std::exchange(finished_[key], {})});
      key == kMaintenanceKey ? ReconcileMaintenance(context) : TendOne(key.name, context);
      active |= Enact(key, std::move(context).Finish());
    }
    return active;
  }

  // The rest of Tend is played by a drain that follows the closure, and an admission that passes.
  void TendOne(const std::string& name, Context& context) {
    v1::Machine machine = MachineOf(name);
    if (IsEnding(machine)) return;
    if (admits && CareOf(machine).has_admission() && !UpkeepOf(machine).draining()) {
      MutableCare(machine).clear_admission();
      admitted.insert(name);
    }
    TendMaintenance(machine, context);
    context.Fresh(kSlurmNodes, view.slurm_written_at);
    const std::optional<std::string> closure = ClosureOf(machine, view);
    const std::string reason = closure ? kSlurmTextPrefix + *closure : "";
    const std::string& old = nodes[name].reason;
    if (reason != old && (old.empty() || old.starts_with(kSlurmTextPrefix))) {
      context.Do(UpdateNodes{UpdateNodes::Action::kFence, {name}, reason});
    }
    context.Put(std::move(machine));
  }

  bool Enact(const Key& key, Decision decision) {
    bool active = !decision.writes.empty();
    for (Write& write : decision.writes) view.Apply(std::move(write));
    for (const v1::Event& event : decision.events) ++counts[event.reason()];
    for (const Effect& effect : decision.effects) {
      Finished finished = Serve(key, effect);
      // A failure that may pass rests until the next step.
      const auto* failure = std::get_if<Failure>(&finished.outcome);
      active |= !failure || failure->kind == Failure::Kind::kInvalid;
      finished_[key].push_back(std::move(finished));
    }
    for (const auto& [source, since] : decision.reads) {
      active |= !listing_fails || source.type != Source::Type::kMaintenance;
      if (source.type == Source::Type::kSlurmNodes) Serve(source.key(), ReadNodes{});
      if (source.type == Source::Type::kSlurmJobs) Serve(source.key(), ReadJobs{});
      if (source.type == Source::Type::kMaintenance) {
        Serve(source.key(), ListMaintenance{source.scope});
      }
    }
    return active;
  }

  Finished Serve(const Key& key, const Effect& effect) {
    now += absl::Microseconds(1);
    Finished finished{effect, std::visit([&](const auto& each) { return Answer(each); }, effect)};
    ObserveOutcome(key, finished, now, now, view);
    return finished;
  }

  Outcome Answer(const ReadNodes&) {
    std::vector<SlurmNode> all;
    for (const auto& [name, node] : nodes) all.push_back(node);
    return all;
  }
  Outcome Answer(const ReadJobs&) {
    std::vector<SlurmJob> jobs;
    uint32_t id = 0;
    for (const auto& [name, node] : nodes) {
      ++id;
      if (node.busy()) jobs.push_back({id, SlurmJob::State::kRunning, {}, {name}});
    }
    return jobs;
  }
  Outcome Answer(const UpdateNodes& update) {
    nodes[update.nodes[0]].drain = !update.reason.empty();
    nodes[update.nodes[0]].reason = update.reason;
    return Succeeded{};
  }
  Outcome Answer(const UpdateJobs& update) {
    ++counts["UpdateJobs"];
    comment = *update.comment;
    return Succeeded{};
  }
  Outcome Answer(const SetReservations& effect) {
    ++counts["SetReservations"];
    reservations = effect.reservations;
    for (const auto& each : reservations) REQUIRE(each.start > now);
    return Succeeded{};
  }
  Outcome Answer(const ListMaintenance&) {
    ++counts["ListMaintenance"];
    if (listing_fails) return Failure{Failure::Kind::kUnknownOutcome, "no reply"};
    std::vector<CloudEvent> listed;
    for (const auto& [id, event] : events) {
      if (!hides_events) listed.push_back(event);
    }
    return listed;
  }
  Outcome Answer(const MoveMaintenance& move) {
    REQUIRE(UpkeepOf(MachineOf(move.node)).has_moving_since());
    REQUIRE((nodes[move.node].drain || MachineOf(move.node).spec().login()));
    REQUIRE(!nodes[move.node].busy());
    if (moves_work && moved.insert(move.event_id).second) {
      Shift(events.at(move.event_id), absl::Minutes(5));
    }
    return move_failure ? Outcome(*move_failure) : Outcome(Succeeded{});
  }
  template <typename E>
  Outcome Answer(const E&) {
    return Failure{Failure::Kind::kInvalid, "it is no effect of maintenance"};
  }

  std::map<Key, std::vector<Finished>> finished_;
  const Context::NewIdFunction new_id_ = [count = 0]() mutable { return absl::StrCat(++count); };
};

}  // namespace mgmt::upkeep
