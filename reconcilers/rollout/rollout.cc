// Chooses whose turn it is, and stops at the first failure.
#include "reconcilers/rollout/rollout.h"

#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "base/hostlist.h"
#include "reconcilers/cluster/growth.h"
#include "reconcilers/cluster/pass.h"
#include "reconcilers/machine/lifecycle.h"
#include "reconcilers/maintenance/maintenance.h"
#include "reconcilers/offers.h"
#include "reconcilers/rollout/renewal.h"

namespace mgmt {
namespace {

using Place = v1::Rollout::Node;

// An older reading of Slurm does not say which nodes to take first.
constexpr absl::Duration kIdlenessLasts = absl::Seconds(10);

class RolloutPass {
 public:
  RolloutPass(v1::Rollout& rollout, const v1::PermanentCluster& cluster, Context& context)
      : rollout_(rollout),
        spec_(rollout.spec()),
        cluster_(cluster),
        context_(context),
        view_(context.view),
        machines_(MachinesIn(cluster.meta().name(), context.view)) {}

  void Advance() {
    if (!IsOver(rollout_) && cluster_.intent() != v1::PermanentCluster::KEEP) {
      End(v1::Rollout::CANCELLED, "RolloutCancelled", "its cluster is on its way out");
    }
    if (!IsOver(rollout_)) {
      if (IsRunning()) rollout_.clear_message();
      for (Place& place : *rollout_.mutable_nodes()) Follow(place);
      PlaceNewcomers();
      if (IsRunning() && !spec_.chosen() &&
          !IsSameDisk(spec_.goal(), DiskOf(cluster_.blueprint().offer()))) {
        Stop("the declared image or boot volume has changed since it began");
      }
      if (std::cmp_equal(Count({Place::DONE, Place::SKIPPED}), rollout_.nodes_size()) &&
          rollout_.state() != v1::Rollout::STOPPED) {
        End(v1::Rollout::FINISHED, "RolloutFinished",
            absl::StrCat(Count({Place::DONE}), " node(s) are renewed"));
      }
    }
    if (IsRunning() && view_.controller().spec().pause() != v1::Controller::RUNNING) {
      Say("mgmtd is paused");
    } else if (IsRunning()) {
      Proceed();
      if (rollout_.has_capacity_read_at()) {
        Say("the cloud reports no free host to take a node's place; `mgmt rollout resume "
            "--without-free-host` gives hosts back all the same");
      }
    }
    LetGo();
    for (auto& [name, machine] : edited_) context_.Put(std::move(machine));
  }

 private:
  bool IsRunning() const { return rollout_.state() == v1::Rollout::RUNNING; }

  int Count(std::initializer_list<Place::State> states) const {
    return static_cast<int>(std::ranges::count_if(rollout_.nodes(), [&](const Place& place) {
      return std::ranges::count(states, place.state()) > 0;
    }));
  }

  // As this run has left it.
  const v1::Machine& Current(const std::string& name) const {
    const auto found = edited_.find(name);
    return found == edited_.end() ? view_.All<v1::Machine>().Get(name) : found->second;
  }
  v1::Machine& Edit(const std::string& name) {
    return edited_.try_emplace(name, view_.All<v1::Machine>().Get(name)).first->second;
  }

  void Say(const std::string& cause) {
    if (IsRunning() && rollout_.message().empty()) rollout_.set_message(cause);
  }

  void Stop(const std::string& why) {
    if (rollout_.state() == v1::Rollout::STOPPED) return;
    rollout_.set_state(v1::Rollout::STOPPED);
    rollout_.set_message(why);
    context_.Warn("RolloutStopped", why).set_cluster(cluster_.meta().name());
  }

  void End(v1::Rollout::State state, const char* reason, const std::string& message) {
    rollout_.set_state(state);
    rollout_.set_message(message);
    *rollout_.mutable_ended_at() = context_.stamp();
    context_.Note(reason, message).set_cluster(cluster_.meta().name());
  }

  // ---- What has become of the machines

  void Follow(Place& place) {
    if (place.state() != Place::WAITING && place.state() != Place::RENEWING &&
        place.state() != Place::FAILED) {
      return;
    }
    const auto* machine = view_.Find<v1::Machine>(place.machine());
    if (machine) place.set_name(LabelOf(*machine));
    if (!machine || !IsStaying(*machine)) return FollowEnd(place, machine);
    const v1::Renewal& renewal = RenewalOf(*machine);
    if (place.state() == Place::WAITING) return;
    if (renewal.has_claim()) {
      // A node is not kept from jobs for a turn that may be long in coming.
      if (!IsRunning() || ObstacleTo(*machine, spec_, view_)) place.set_state(Place::WAITING);
    } else if (!renewal.failure().empty()) {
      if (place.state() != Place::FAILED) Stop(absl::StrCat(place.name(), " ", renewal.failure()));
      place.set_state(Place::FAILED);
      place.set_note(renewal.failure());
      if (renewal.step() == v1::Renewal::NOT_SWAPPED && !spec_.undoes()) {
        place.set_changed(!IsSameDisk(DiskOf(machine->spec().offer()), place.before()));
      }
    } else if (HasPassed(*machine)) {
      place.set_state(Place::DONE);
      place.set_changed(!spec_.undoes());
      place.clear_note();
      rollout_.clear_capacity_read_at();
      About(*machine, context_.Note("Renewed", "from " + machine->spec().offer().image()));
    } else if (IsHalfRenewed(*machine)) {
      place.set_state(Place::RENEWING);
    }
  }

  // The admission of a node that an administrator drained and then named waits for their resume.
  bool HasPassed(const v1::Machine& machine) const {
    const v1::Renewal::Step step = RenewalOf(machine).step();
    return step == v1::Renewal::ADMITTED ||
           (step == v1::Renewal::ADMITTING && spec_.chosen() && IsHeld(machine, view_));
  }

  void FollowEnd(Place& place, const v1::Machine* machine) {
    const bool succeeds = place.has_vacated_at() && place.state() != Place::WAITING;
    const bool was_renewing = place.state() == Place::RENEWING;
    place.set_state(succeeds ? Place::VACANT : Place::SKIPPED);
    if (!machine || IsRefused(*machine)) return place.set_note(succeeds ? "" : "it has ended");
    place.set_note("it has ended: " + machine->spec().end_reason());
    if (was_renewing && IsHalfRenewed(*machine) && !RenewalOf(*machine).has_claim()) {
      Stop(absl::StrCat(place.name(),
                        " ended before it was admitted: ", machine->spec().end_reason()));
    }
  }

  // A machine that is new to the cluster fills a vacant place, or gets one if it is out of date:
  // its launch may have begun before the declaration changed.
  void PlaceNewcomers() {
    if (spec_.chosen()) return;
    std::set<absl::string_view> placed;
    std::vector<Place*> vacant;
    for (Place& place : *rollout_.mutable_nodes()) {
      if (place.state() == Place::VACANT) {
        vacant.push_back(&place);
      } else {
        placed.insert(place.machine());
      }
    }
    for (const v1::Machine* machine : machines_) {
      if (!IsStaying(*machine) || CreatedAt(*machine) < ToTime(rollout_.started_at()) ||
          placed.contains(machine->meta().name())) {
        continue;
      }
      const v1::Offer& offer = machine->spec().offer();
      const bool current = offer.image() == spec_.goal().image();
      const auto open = std::ranges::find_if(vacant, [&](const Place* place) {
        return place->fabric() == offer.fabric() &&
               CreatedAt(*machine) >= ToTime(place->vacated_at());
      });
      if (open != vacant.end()) {
        Seat(*machine, current, **open);
        vacant.erase(open);
      } else if (!current) {
        Place& place = *rollout_.add_nodes() = RolloutNodeOf(*machine);
        place.set_changed(spec_.undoes());
        if (spec_.undoes()) *place.mutable_before() = spec_.goal();
      }
    }
    const Sizes wanted = WantedSizes(cluster_);
    const Sizes staying = CountStaying(machines_);
    for (Place* place : vacant) {
      if (SizeOn(place->fabric(), staying) >= SizeOn(place->fabric(), wanted)) {
        place->set_state(Place::SKIPPED);
        place->set_note("it has ended, and its cluster needs no other");
      } else if (!cluster_.status().message().empty()) {
        Say(absl::StrCat("no node has yet taken the place of ", place->name(), ": ",
                         cluster_.status().message()));
      }
    }
  }

  void Seat(const v1::Machine& machine, bool current, Place& place) {
    place.set_machine(machine.meta().name());
    place.set_name(LabelOf(machine));
    place.set_state(current ? Place::RENEWING : Place::WAITING);
    v1::Renewal& renewal = MutableRenewal(Edit(place.machine()));
    renewal.set_step(v1::Renewal::JOINING);
    *renewal.mutable_since() = context_.stamp();
  }

  // ---- Whose turn it is

  // Those that may be taken now, and cost least: half renewed, then idle, then by name.
  std::vector<Place*> NextInLine() {
    const int proven = Count({Place::DONE});
    const int room = (proven < spec_.canary() ? spec_.canary() - proven : spec_.batch()) -
                     Count({Place::RENEWING, Place::VACANT});
    std::vector<Place*> line;
    if (room <= 0 || Count({Place::WAITING}) == 0) return line;
    std::map<std::string, std::vector<std::string>> barred;
    for (Place& place : *rollout_.mutable_nodes()) {
      if (place.state() != Place::WAITING) continue;
      const char* obstacle = ObstacleTo(Current(place.machine()), spec_, view_);
      obstacle ? barred[obstacle].push_back(place.name()) : line.push_back(&place);
    }
    if (line.empty()) {
      auto& [obstacle, names] = *barred.begin();
      Say(absl::StrCat("it waits for ", FoldHostlist(std::move(names)), ": ", obstacle));
      // Not every obstacle ends with a write.
      context_.WakeAt(context_.now + kIdlenessLasts);
    } else if (view_.has_slurm) {
      const bool nodes_known = context_.Fresh(kSlurmNodes, context_.now - kIdlenessLasts);
      if (!context_.Fresh(kSlurmJobs, context_.now - kIdlenessLasts) || !nodes_known) return {};
    }
    std::ranges::stable_sort(line, {}, [&](const Place* place) {
      return std::pair(!IsHalfRenewed(Current(place->machine())), view_.HasJob(place->name()));
    });
    line.resize(std::min<size_t>(line.size(), room));
    return line;
  }

  // Hosts that no launch of ours is about to take, by fabric. Nothing while the cloud is asked.
  std::optional<Sizes> SpareHosts(bool at_once) {
    std::optional<Sizes> spare = FreeHosts(context_);
    const auto keeps_failing = [](const auto& replies) {
      return !replies.empty() && replies[0].failures >= kTriesToExplain;
    };
    if (keeps_failing(context_.Results<ReadCapacity>()) ||
        keeps_failing(context_.Results<ListFabrics>())) {
      spare.emplace();
    } else if (spare) {
      for (const Place& place : rollout_.nodes()) {
        const v1::Machine::Phase phase = Current(place.machine()).status().phase();
        if (place.state() == Place::VACANT ||
            (place.state() == Place::RENEWING && phase == v1::Machine::REQUESTED)) {
          --(*spare)[place.fabric()];
        }
      }
    } else if (at_once ||
               context_.Reached(ToTime(rollout_.capacity_read_at()) + kCapacityInterval)) {
      AskForFreeHosts(cluster_, context_);
    }
    return spare;
  }

  void Proceed() {
    std::vector<Place*> claimed;
    for (Place& place : *rollout_.mutable_nodes()) {
      if (place.state() == Place::RENEWING && RenewalOf(Current(place.machine())).has_claim()) {
        claimed.push_back(&place);
      }
    }
    const auto is_idle = [&](const Place* place) {
      return RenewalOf(Current(place->machine())).claim().idle();
    };
    const bool any_idle = std::ranges::any_of(claimed, is_idle);
    const std::vector<Place*> next = NextInLine();
    std::optional<Sizes> spare;
    if (spec_.replace() && !spec_.without_free_host() && (any_idle || !next.empty())) {
      spare = SpareHosts(any_idle);
      if (!spare) return;
      rollout_.clear_capacity_read_at();
    }
    const auto gets_host = [&](const Place* place) {
      if (!spare || (*spare)[place->fabric()]-- > 0) return true;
      *rollout_.mutable_capacity_read_at() = context_.stamp();
      return false;
    };
    std::ranges::stable_partition(claimed, is_idle);
    for (Place* place : claimed) {
      if (!gets_host(place)) {
        place->set_state(Place::WAITING);
      } else if (is_idle(place)) {
        Renew(*place);
      }
    }
    for (Place* place : next) {
      if (!gets_host(place)) continue;
      place->set_state(Place::RENEWING);
      place->clear_note();
      v1::Renewal::Claim& claim = *MutableRenewal(Edit(place->machine())).mutable_claim();
      claim.set_forced(spec_.forced());
      claim.clear_idle();
    }
  }

  void Renew(Place& place) {
    v1::Machine& machine = Edit(place.machine());
    place.set_changed(true);
    place.clear_vacated_at();
    if (!spec_.replace()) {
      return BeginSwap(machine, spec_.undoes() ? place.before() : spec_.goal(), context_);
    }
    MutableCare(machine).clear_renewal();
    RequestEnd(machine, "a rollout replaces it", context_);
    place.set_state(Place::VACANT);
    *place.mutable_vacated_at() = context_.stamp();
  }

  // Ends the claims and Renewals that no place needs any more. A swap is always seen through.
  void LetGo() {
    std::map<absl::string_view, Place::State> states;
    if (!IsOver(rollout_)) {
      for (const Place& place : rollout_.nodes()) states[place.machine()] = place.state();
    }
    for (const v1::Machine* stored : machines_) {
      const std::string& name = stored->meta().name();
      const v1::Machine& machine = Current(name);
      if (!HasRenewal(machine)) continue;
      const auto found = states.find(name);
      const Place::State state = found == states.end() ? Place::SKIPPED : found->second;
      if (state == Place::RENEWING) continue;
      // While it has a Renewal, its faults are laid to the image and its host is not repaired.
      const bool in_doubt = (state == Place::WAITING || state == Place::FAILED) &&
                            IsHalfRenewed(machine) &&
                            (RenewalOf(machine).step() != v1::Renewal::NOT_SWAPPED ||
                             CareOf(machine).has_admission());
      if (IsEnding(machine) || !(in_doubt || IsBeingSwapped(machine))) {
        MutableCare(Edit(name)).clear_renewal();
      } else if (RenewalOf(machine).has_claim()) {
        MutableRenewal(Edit(name)).clear_claim();
      }
    }
  }

  v1::Rollout& rollout_;
  const v1::Rollout::Spec& spec_;
  const v1::PermanentCluster& cluster_;
  Context& context_;
  const View& view_;
  const std::vector<const v1::Machine*> machines_;
  std::map<std::string, v1::Machine> edited_;
};

}  // namespace

v1::Rollout::Disk DiskOf(const v1::Offer& offer) {
  v1::Rollout::Disk disk;
  disk.set_image(offer.image());
  disk.set_size_gb(offer.boot_volume_gb());
  return disk;
}

v1::Rollout::Node RolloutNodeOf(const v1::Machine& machine) {
  Place place;
  place.set_machine(machine.meta().name());
  place.set_name(LabelOf(machine));
  place.set_fabric(machine.spec().offer().fabric());
  *place.mutable_before() = DiskOf(machine.spec().offer());
  return place;
}

const char* ObstacleTo(const v1::Machine& machine, const v1::Rollout::Spec& spec,
                       const View& view) {
  const v1::Care& care = CareOf(machine);
  const v1::Renewal& renewal = care.renewal();
  if (renewal.step() == v1::Renewal::SWAPPING && renewal.failure().empty()) return "being swapped";
  if (!machine.status().has_joined_at() && !(spec.replace() && IsHalfRenewed(machine))) {
    return "still starting";
  }
  if (IsUnderMaintenance(machine) || care.maintenance().draining()) return "in maintenance";
  if (machine.spec().has_reboot()) return "rebooting";
  if (care.repair().step() != v1::NO_REMEDY) return "in repair";
  // An administrator who names a broken or drained node means it.
  if (spec.chosen() ? care.has_held_until() : IsHeld(machine, view)) return "held or drained";
  if (spec.chosen() || IsHalfRenewed(machine)) return nullptr;
  if (care.has_repair()) return "in repair";
  return care.has_admission() ? "not yet admitted" : nullptr;
}

void ReconcileRollout(const v1::Rollout& stored, Context& context) {
  const auto* cluster = context.view.Find<v1::PermanentCluster>(stored.meta().name());
  if (!cluster) return context.Remove(stored);
  v1::Rollout rollout = stored;
  RolloutPass(rollout, *cluster, context).Advance();
  context.Put(std::move(rollout));
}

}  // namespace mgmt
