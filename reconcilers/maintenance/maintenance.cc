// What concerns all events together: listing them, reserving their windows, and warning jobs.
#include "reconcilers/maintenance/maintenance.h"

#include <algorithm>
#include <functional>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "reconcilers/instance_type/job_comment.h"
#include "reconcilers/machine/lifecycle.h"
#include "reconcilers/maintenance/rules.h"
#include "reconcilers/maintenance/turns.h"

namespace mgmt {
namespace {

constexpr absl::Duration kListingInterval = absl::Minutes(1);
// On-demand machines seldom live to see an event, and are not reserved for one.
constexpr absl::Duration kOnDemandListingInterval = absl::Minutes(10);
// Someone may have changed or deleted a reservation.
constexpr absl::Duration kReservingInterval = absl::Minutes(10);
// A job without a time limit starts on no node that has a reservation, however far off.
constexpr absl::Duration kReservationBeginsAhead = absl::Hours(7 * 24);
// By then the node is drained, and no reservation has to be made with a start in the past.
constexpr absl::Duration kReservationEndsAhead = absl::Minutes(1);
constexpr absl::Duration kJobsAreToldAhead = absl::Minutes(30);
constexpr int kReservingFailuresToTell = 3;

// By cluster. On-demand machines have none.
using TendedFleet = std::map<std::string, std::vector<Tended>>;

void ListClosely(const Tended& each, Context& context) {
  const v1::Upkeep& upkeep = each.upkeep;
  const auto poll_after = [&](const google::protobuf::Timestamp& since) {
    context.PollAfter(MaintenanceSourceOf(*each.machine), ToTime(since), absl::Seconds(1),
                      absl::Seconds(20));
  };
  if (upkeep.moved()) poll_after(upkeep.moving_since());
  if (upkeep.imminent()) poll_after(upkeep.event().start());
}

uint64_t DigestOf(const SetReservations& effect) {
  std::string text;
  for (const SetReservations::Reservation& each : effect.reservations) {
    absl::StrAppend(&text, each.name, "=", absl::StrJoin(each.nodes, ","), " ");
  }
  return std::hash<std::string>()(text);
}

SetReservations WindowsOf(const TendedFleet& fleet, Context& context) {
  std::map<std::string, SetReservations::Reservation> by_name;
  for (const auto& [cluster, members] : fleet) {
    for (const Tended& each : members) {
      const v1::MaintenanceEvent& event = each.upkeep.event();
      const std::string& node = each.machine->spec().node();
      if (cluster.empty() || event.state() != v1::MaintenanceEvent::SCHEDULED ||
          !context.Reached(ToTime(event.start()) - kReservationBeginsAhead) ||
          context.Reached(ToTime(event.start()) - kReservationEndsAhead) ||
          !PolicyFor(event, *each.machine, context.view).drain || each.machine->spec().login() ||
          !context.view.slurm_nodes.Find(node)) {
        continue;
      }
      const std::string name = absl::StrCat(kMaintenanceFamily, ".", event.start().seconds(), "-",
                                            event.end().seconds());
      SetReservations::Reservation& window = by_name[name];
      window.name = name;
      window.nodes.push_back(node);
      window.start = absl::FromUnixSeconds(event.start().seconds());
      window.end = absl::FromUnixSeconds(event.end().seconds());
    }
  }
  SetReservations effect{.family = kMaintenanceFamily};
  for (auto& [name, window] : by_name) {
    std::ranges::sort(window.nodes);
    effect.reservations.push_back(std::move(window));
  }
  return effect;
}

void ReserveWindows(const TendedFleet& fleet, Context& context) {
  const View& view = context.view;
  for (const auto& reply : context.Results<SetReservations>()) {
    if (reply.failure && reply.failures == kReservingFailuresToTell) {
      context.Warn("MaintenanceNotReserved", reply.failure->message);
    }
  }
  if (!view.ReadingOf(kSlurmNodes).exists()) return context.Await(kSlurmNodes.key());
  SetReservations effect = WindowsOf(fleet, context);
  if (view.windows != DigestOf(effect) ||
      (!effect.reservations.empty() && context.Reached(view.windows_set_at + kReservingInterval))) {
    context.Do(std::move(effect));
  }
}

// One node's jobs at a time, since each comment names its node. Returns whether it has said any.
bool TellJobs(Tended& each, bool may_say, Context& context) {
  const View& view = context.view;
  v1::Upkeep& upkeep = each.upkeep;
  const std::string& node = each.machine->spec().node();
  if (!upkeep.has_event() || !view.HasJob(node) ||
      !PolicyFor(upkeep.event(), *each.machine, view).drain ||
      !(upkeep.imminent() || context.Reached(ToTime(upkeep.event().start()) - kJobsAreToldAhead))) {
    return false;
  }
  const std::string text = absl::StrCat(node, " is due for a ", EventWords(upkeep.event()),
                                        "; this maintenance interrupts a job that still runs");
  for (const auto& reply : context.Results<UpdateJobs>()) {
    if (!reply.value || UndatedComment(*reply.effect) != text) continue;
    v1::Event& event = context.Warn(
        "MaintenanceNear", "it still has jobs, and is due for a " + EventWords(upkeep.event()));
    About(*each.machine, event);
    for (const uint32_t job : reply.effect->jobs) {
      event.add_jobs(job);
      upkeep.add_told_jobs(job);
    }
  }
  context.Poll(kSlurmJobs, kListingInterval);
  if (!may_say || !context.Fresh(kSlurmJobs, context.now - 2 * kListingInterval)) return false;
  std::vector<uint32_t> jobs;
  view.slurm_jobs.ForEach([&](const std::string&, const SlurmJob& job) {
    if (job.state == SlurmJob::State::kRunning && std::ranges::binary_search(job.nodes, node) &&
        std::ranges::count(upkeep.told_jobs(), job.id) == 0) {
      jobs.push_back(job.id);
    }
  });
  if (jobs.empty()) return false;
  context.Do(JobComment(std::move(jobs), text, context.now));
  return true;
}

void StoreUpkeep(const Tended& each, Context& context) {
  if (each.upkeep.SerializeAsString() == UpkeepOf(*each.machine).SerializeAsString()) return;
  v1::Machine machine = *each.machine;
  *MutableCare(machine).mutable_maintenance() = each.upkeep;
  context.Put(std::move(machine));
}

}  // namespace

void ReconcileMaintenance(Context& context) {
  const View& view = context.view;
  context.WakeAt(context.now + kListingInterval);
  // Each with whether it is listed often.
  std::map<Scope, bool> scopes;
  std::map<std::string, int> sizes;
  TendedFleet fleet;
  view.All<v1::Machine>().ForEach([&](const std::string&, const v1::Machine& machine) {
    const bool has_upkeep = CareOf(machine).has_maintenance();
    if (IsEnding(machine) || (!machine.status().has_joined_at() && !has_upkeep)) return;
    scopes[MaintenanceSourceOf(machine).scope] |= IsPermanent(machine) || has_upkeep;
    ++sizes[machine.spec().cluster()];
    if (has_upkeep) fleet[machine.spec().cluster()].push_back({&machine, UpkeepOf(machine)});
    if (has_upkeep || view.maintenance.Find(machine.status().instance_id())) {
      context.Await(KeyOf(machine));
    }
  });
  // Until the cloud has had its say, Slurm's reservations may know more than the database does.
  bool heard = true;
  for (const auto& [scope, often] : scopes) {
    const Reading& reading = view.ReadingOf(MaintenanceIn(scope));
    heard &= reading.exists() || !reading.error.empty();
    context.Poll(MaintenanceIn(scope), often ? kListingInterval : kOnDemandListingInterval);
  }
  bool said = false;
  for (auto& [cluster, members] : fleet) {
    if (!cluster.empty()) {
      GiveMaintenanceTurns(members, MaintenanceLimit(sizes[cluster], view), context);
    }
    for (Tended& each : members) {
      ListClosely(each, context);
      said |= TellJobs(each, !said, context);
      StoreUpkeep(each, context);
    }
  }
  const bool declared = view.controller().spec().slurm_generation() > 0;
  if (view.has_slurm && declared && heard) ReserveWindows(fleet, context);
}

void ObserveWindows(const Finished& finished, absl::Time now, View& view) {
  const auto* effect = std::get_if<SetReservations>(&finished.effect);
  if (!effect) return;
  view.windows.reset();
  if (std::holds_alternative<Succeeded>(finished.outcome)) view.windows = DigestOf(*effect);
  view.windows_set_at = now;
}

}  // namespace mgmt
