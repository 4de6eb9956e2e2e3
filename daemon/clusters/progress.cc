#include "daemon/clusters/progress.h"

#include "absl/time/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "daemon/clusters/census.h"
#include "daemon/clusters/lookup.h"
#include "reconcilers/cluster/roster.h"
#include "reconcilers/health/care.h"

namespace mgmt::clusters {
namespace {

constexpr absl::Duration kHeartbeat = absl::Seconds(1);
// A look costs a pass over the machines, so a watcher rests for a multiple of its last.
constexpr absl::Duration kShortestLookRest = absl::Milliseconds(20);
constexpr int kRestsPerLook = 20;
constexpr int kEventsSearched = 10'000;

// The median time from a machine's record to its joining, by type.
std::map<std::string, absl::Duration> JoinTimes(const View& view) {
  std::map<std::string, std::vector<absl::Duration>> measured;
  view.All<v1::Machine>().ForEach([&](const std::string&, const v1::Machine& machine) {
    if (!machine.status().has_joined_at() || machine.spec().adopted()) return;
    measured[machine.spec().instance_type()].push_back(ToTime(machine.status().joined_at()) -
                                                       CreatedAt(machine));
  });
  std::map<std::string, absl::Duration> medians;
  for (auto& [type, times] : measured) {
    const auto middle = times.begin() + static_cast<ptrdiff_t>(times.size() / 2);
    std::nth_element(times.begin(), middle, times.end());
    medians[type] = *middle;
  }
  return medians;
}

// How long the youngest of the nodes that the cluster lacks has been starting.
absl::Duration LeastAge(const Headcount& count, absl::Time now) {
  if (count.ready + count.rebooting + count.starting < count.wanted) return absl::ZeroDuration();
  absl::Duration least = absl::InfiniteDuration();
  for (const v1::Machine* machine : count.machines) {
    if (IsStaying(*machine) && !machine->status().has_joined_at()) {
      least = std::min(least, now - CreatedAt(*machine));
    }
  }
  return least;
}

std::string PendingLine(const Census& census) {
  const Headcount& count = census.total;
  std::string line = census.cluster.meta().name() + ": ";
  if (census.cluster.intent() == v1::PermanentCluster::KEEP) {
    absl::StrAppend(&line, count.ready, " of ", count.wanted, " ready");
  } else {
    line += census.State();
  }
  if (count.starting > 0) absl::StrAppend(&line, ", ", count.starting, " starting");
  if (count.rebooting > 0) absl::StrAppend(&line, ", ", count.rebooting, " rebooting");
  if (count.ending > 0) absl::StrAppend(&line, ", ", count.ending, " ending");
  return line;
}

// Slurm rejects a job that needs a node which its topology lacks.
bool IsPlacementDue(const View& view) {
  const v1::Controller& controller = view.controller();
  return view.has_slurm && controller.spec().slurm_generation() > 0 &&
         controller.spec().pause() != v1::Controller::ALL &&
         controller.status().slurm_error().empty() &&
         controller.status().placement() != view.placement();
}

void AddClusterProgress(const std::vector<const v1::PermanentCluster*>& watched,
                        const Snapshot& snapshot, v1::WatchProgressResponse& progress) {
  if (watched.empty()) return;
  const std::map<std::string, absl::Duration> join_times = JoinTimes(snapshot.view);
  absl::Duration left;
  bool can_estimate = true;
  for (const v1::PermanentCluster* cluster : watched) {
    const Census census(*cluster, snapshot.view);
    if (census.IsSettled()) {
      if (census.total.ready > 0 && !IsLoginCluster(*cluster) && IsPlacementDue(snapshot.view)) {
        progress.add_pending(PendingLine(census) + ", updating Slurm's topology");
      }
      continue;
    }
    const std::string prefix = cluster->meta().name() + ": ";
    progress.add_pending(PendingLine(census));
    const std::vector<std::string> causes = CausesOf(census, snapshot);
    for (const std::string& cause : causes) progress.add_causes(prefix + cause);
    for (const v1::Shortage* shortage : ShortagesHolding(census, snapshot)) {
      if (shortage->status().refusal() != v1::BAD_CONFIGURATION) continue;
      progress.set_failure(prefix + OneLine(shortage->status().message()));
    }
    for (const v1::Machine* machine : census.total.machines) {
      if (IsEnding(*machine) || !CareOf(*machine).has_admission() ||
          CareOf(*machine).has_admitted_at() || !IsStuck(*machine, snapshot.view)) {
        continue;
      }
      progress.set_failure(absl::StrCat(prefix, LabelOf(*machine), " does not pass its gate: ",
                                        DescribeCare(*machine, snapshot.view),
                                        "; see `mgmt health`"));
    }
    const auto usual = join_times.find(cluster->spec().instance_type());
    can_estimate &= causes.empty() && usual != join_times.end();
    if (can_estimate) left = std::max(left, usual->second - LeastAge(census.total, SteadyNow()));
  }
  if (can_estimate) progress.set_seconds_left(absl::ToInt64Seconds(left));
}

void AddMachineProgress(const v1::WatchProgressRequest& request, const Snapshot& snapshot,
                        v1::WatchProgressResponse& progress) {
  const auto add = [&](const Machines& machines, int all, const char* verb) {
    if (machines.empty()) return;
    progress.add_pending(absl::StrCat(machines.size(), " of ", all, " still ", verb, ": ",
                                      OneLine(HostlistOf(machines), 200)));
    for (const std::string& cause : CausesOf(machines, snapshot)) progress.add_causes(cause);
  };
  Machines ending;
  for (const std::string& name : request.ending()) {
    if (const auto* machine = snapshot.view.Find<v1::Machine>(name)) ending.push_back(machine);
  }
  add(ending, request.ending_size(), "ending");
  Machines rebooting;
  int lost = 0;
  for (const std::string& name : request.rebooting()) {
    const auto* machine = snapshot.view.Find<v1::Machine>(name);
    if (!machine || IsEnding(*machine)) {
      ++lost;
    } else if (machine->spec().has_reboot()) {
      rebooting.push_back(machine);
    }
  }
  add(rebooting, request.rebooting_size(), "rebooting");
  if (lost == 0 || !rebooting.empty()) return;
  progress.set_failure(
      absl::StrCat(lost, " of the nodes ended instead of coming back; `mgmt events` says why"));
}

// A cluster whose deletion has just finished is no misspelling.
absl::Status CheckClusterName(const std::string& name, const Parts& parts) {
  const std::shared_ptr<const Snapshot> now = parts.loop.engine().snapshot();
  const absl::Status found = FindCluster(name, now->view).status();
  if (found.ok() || name.empty()) return found;
  ASSIGN_OR_RETURN(const std::vector<v1::Event> events,
                   parts.store.ReadEvents({.limit = kEventsSearched, .latest = true}));
  return std::ranges::count(events, name, &v1::Event::cluster) > 0 ? absl::OkStatus() : found;
}

// A reboot that the cloud refuses is dropped, and leaves only an event.
absl::Status CheckRebootsWereTaken(const v1::WatchProgressRequest& request, const View& view,
                                   storage::Store& store) {
  const std::set<std::string> watched(request.rebooting().begin(), request.rebooting().end());
  storage::EventQuery query{.after_id = request.after_event(), .limit = kEventsSearched};
  while (!watched.empty()) {
    ASSIGN_OR_RETURN(const std::vector<v1::Event> events, store.ReadEvents(query));
    if (events.empty()) break;
    for (const v1::Event& event : events) {
      if (event.reason() != "RebootFailed") continue;
      const v1::Machine* machine = view.MachineOfInstance(event.instance_id());
      if (machine && watched.contains(machine->meta().name())) {
        return absl::AbortedError(
            absl::StrCat("cannot reboot ", event.node(), ": ", event.message()));
      }
    }
    query.after_id = events.back().id();
  }
  return absl::OkStatus();
}

}  // namespace

v1::WatchProgressResponse ProgressOf(const v1::WatchProgressRequest& request,
                                     const Snapshot& snapshot) {
  std::vector<const v1::PermanentCluster*> watched;
  for (const std::string& name : request.clusters()) {
    if (const auto* cluster = snapshot.view.Find<v1::PermanentCluster>(name)) {
      watched.push_back(cluster);
    }
  }
  if (request.clusters().empty() && request.ending().empty() && request.rebooting().empty()) {
    watched = snapshot.view.Clusters();
  }
  v1::WatchProgressResponse progress;
  AddClusterProgress(watched, snapshot, progress);
  AddMachineProgress(request, snapshot, progress);
  progress.set_done(progress.pending().empty() && progress.failure().empty());
  return progress;
}

absl::Status FollowProgress(const Parts& parts, const v1::WatchProgressRequest& request,
                            const std::function<bool(const v1::WatchProgressResponse&)>& send) {
  for (const std::string& name : request.clusters()) {
    if (request.check_names()) RETURN_IF_ERROR(CheckClusterName(name, parts));
  }
  while (true) {
    const absl::Time began = SteadyNow();
    const std::shared_ptr<const Snapshot> seen = parts.loop.engine().snapshot();
    const v1::WatchProgressResponse progress = ProgressOf(request, *seen);
    const absl::Duration rest =
        std::clamp((SteadyNow() - began) * kRestsPerLook, kShortestLookRest, kHeartbeat);
    if (progress.done()) RETURN_IF_ERROR(CheckRebootsWereTaken(request, seen->view, parts.store));
    if (!send(progress) || progress.done()) return absl::OkStatus();
    absl::SleepFor(rest);
    parts.loop.WaitUntil([&](const Snapshot& now) { return &now != seen.get(); },
                         kHeartbeat - rest);
  }
}

}  // namespace mgmt::clusters
