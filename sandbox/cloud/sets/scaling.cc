#include "sandbox/cloud/sets/scaling.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "base/digest.h"
#include "base/status.h"
#include "sandbox/cloud/launch.h"
#include "sandbox/cloud/lifecycle.h"
#include "sandbox/cloud/refusal.h"
#include "sandbox/cloud/work_requests.h"

namespace mgmt::emulator {
namespace {

using Phase = ScaleSet::Phase;

// Calls are answered between batches.
constexpr int kLaunchesPerBatch = 100;
constexpr absl::Duration kPauseBetweenBatches = absl::Milliseconds(1);

// In the order of Phase.
constexpr const char* kPoolStates[] = {"PROVISIONING", "RUNNING", "SCALING", "TERMINATING",
                                       "TERMINATED"};
constexpr const char* kMemoryClusterStates[] = {"CREATING", "ACTIVE", "UPDATING", "DELETING",
                                                "DELETED"};

int LiveMembers(const ScaleSet& set) { return static_cast<int>(set.live.size()); }

void WakeSet(Cloud& cloud, ScaleSet& set, absl::Time time = absl::InfinitePast()) {
  // Many members can ask at once, and one turn serves them all.
  const bool at_once = time == absl::InfinitePast();
  if (at_once && std::exchange(set.wake_queued, true)) return;
  cloud.timers.Post(
      [&cloud, &set, at_once] {
        const std::lock_guard lock(cloud.mutex);
        if (at_once) set.wake_queued = false;
        AdvanceSet(cloud, set);
      },
      time);
}

// A cluster network is created and deleted as a whole, but resized through its pool.
WorkRequest& BeginPhase(Cloud& cloud, ScaleSet& set, Phase phase, const std::string& operation,
                        int launches) {
  const bool whole_network = set.network != nullptr && phase != Phase::kChanging;
  const char* made_or_ended = phase == Phase::kCreating ? "CREATED" : "DELETED";
  set.work =
      &StartWork(cloud, operation, whole_network ? *set.network : static_cast<Resource&>(set),
                 phase == Phase::kChanging ? "UPDATED" : made_or_ended);
  if (whole_network) set.work->part = &set;
  set.phase = phase;
  set.to_launch = launches;
  set.failure = absl::OkStatus();
  const Fault* slow = launches > 0 ? cloud.faults.Find("slow-scaling") : nullptr;
  set.not_before = slow != nullptr ? absl::Now() + slow->Seconds() : absl::InfinitePast();
  Publish(cloud, set);
  return *set.work;
}

void EndMember(Cloud& cloud, ScaleSet& set, Instance& member) {
  set.live.erase(member.serial);
  set.awaited.insert(&member);
  Terminate(cloud, member);
}

// As Oracle documents it: fault domains are kept in balance, and within one the oldest goes first.
void EndVictims(Cloud& cloud, ScaleSet& set) {
  std::map<std::string, std::deque<Instance*>> by_domain;
  for (const auto& [serial, member] : set.live) by_domain[member->fault_domain].push_back(member);
  const auto crowding = [](const auto& entry) {
    const std::deque<Instance*>& members = entry.second;
    return std::pair(members.size(), members.empty() ? 0 : SIZE_MAX - members.front()->serial);
  };
  while (LiveMembers(set) > set.size) {
    std::deque<Instance*>& fullest = std::ranges::max_element(by_domain, {}, crowding)->second;
    cloud.victims.push_back(fullest.front()->id);
    EndMember(cloud, set, *fullest.front());
    fullest.pop_front();
  }
}

// The body of a LaunchInstance call that would make a member.
absl::StatusOr<Json> MemberDetails(const Cloud& cloud, const ScaleSet& set) {
  const Configuration& configuration = *set.configuration;
  if (configuration.purged) return RelatedNotFound("instanceConfigurationId", configuration.id);
  Json body = configuration.launch_details;
  body.emplace("compartmentId", set.compartment);
  body.merge_patch(set.placement);
  body.erase("launchMode");
  body.erase("preferredMaintenanceAction");
  Json& tags = body["freeformTags"];
  if (set.fabric != nullptr) {
    tags["oci:compute:gpumemorycluster"] = set.id;
  } else {
    tags["oci:compute:instanceconfiguration"] = configuration.id;
    tags["oci:compute:instancepool"] = set.id;
    tags["oci:compute:instancepool:opcretrytoken"] = Sha256Hex(set.work->id);
  }
  RETURN_IF_ERROR(Conform(body, LaunchSchema()));
  const std::string compartment = body["compartmentId"];
  if (!cloud.compartments.contains(compartment))
    return RelatedNotFound("compartmentId", compartment);
  return body;
}

absl::Status LaunchBatch(Cloud& cloud, ScaleSet& set) {
  ASSIGN_OR_RETURN(Json body, MemberDetails(cloud, set));
  for (int left = std::min(set.to_launch, kLaunchesPerBatch); left > 0 && set.failure.ok();
       --left) {
    body["displayName"] = absl::StrCat("inst-", RandomHex(3).substr(1), "-", set.name);
    if (!set.fault_domains.empty()) {
      body["faultDomain"] = set.fault_domains[set.launched.size() % set.fault_domains.size()];
    }
    ASSIGN_OR_RETURN(Instance* const member, Launch(cloud, body, &set));
    --set.to_launch;
    set.launched.push_back(member);
    set.live[member->serial] = member;
    set.awaited.insert(member);
    Advance(cloud, *member);
  }
  return {};
}

// Whether a steady set began to grow by itself.
bool BeginsToRefill(Cloud& cloud, ScaleSet& set) {
  if (!set.leaving.empty() || !std::exchange(set.disturbed, false)) return false;
  int goal = cloud.faults.On("pool-refills") ? set.size : 0;
  if (set.fabric != nullptr)
    goal = std::min(set.upsize_to, LiveMembers(set) + set.fabric->FreeHosts());
  if (goal <= LiveMembers(set)) return false;
  BeginResize(cloud, set, goal);
  return true;
}

void FinishPhase(Cloud& cloud, ScaleSet& set) {
  FinishWork(cloud, *set.work, set.failure);
  set.phase = set.Ending() ? Phase::kEnded : Phase::kSteady;
  if (set.Ended()) {
    set.purged = cloud.faults.On("hide-deleted");
    if (set.fabric != nullptr) std::erase(set.fabric->clusters, &set);
  }
  Publish(cloud, set);
}

}  // namespace

WorkRequest& BeginCreation(Cloud& cloud, ScaleSet& set) {
  if (set.network == nullptr) {
    set.disturbed = set.upsize_to > 0;
    return BeginPhase(
        cloud, set, Phase::kCreating,
        set.fabric != nullptr ? "CreateComputeGpuMemoryCluster" : "LaunchInstancesInPool",
        set.size);
  }
  WorkRequest& work = BeginPhase(cloud, set, Phase::kCreating, "CreateClusterNetwork", set.size);
  const FaultSettings facts = {{"name", set.network->name}};
  if (cloud.faults.Strike("cluster-network-hangs", facts) != nullptr) {
    set.not_before = absl::InfiniteFuture();
  } else if (cloud.faults.Strike("cluster-network-fails", facts) != nullptr) {
    // The reply still says PROVISIONING, since this phase is not published.
    set.phase = Phase::kEnding;
    set.failure =
        Refusal(500, "InternalError",
                "Out of host capacity. No RDMA network has room for the cluster network.");
  }
  return work;
}

WorkRequest& BeginResize(Cloud& cloud, ScaleSet& set, int size) {
  const int missing = size - LiveMembers(set);
  const char* in_pool = missing > 0 ? "LaunchInstancesInPool" : "TerminateInstancesInPool";
  set.size = size;
  WorkRequest& work = BeginPhase(cloud, set, Phase::kChanging,
                                 set.fabric != nullptr ? "UpdateComputeGpuMemoryCluster" : in_pool,
                                 std::max(missing, 0));
  if (missing < 0) EndVictims(cloud, set);
  return work;
}

WorkRequest& BeginDetach(Cloud& cloud, ScaleSet& set, Instance& member, bool decrement,
                         bool terminate) {
  if (decrement) --set.size;
  WorkRequest& work =
      BeginPhase(cloud, set, Phase::kChanging, "DetachInstancePoolInstance", decrement ? 0 : 1);
  if (terminate) {
    EndMember(cloud, set, member);
  } else {
    set.live.erase(member.serial);
    member.set = nullptr;
  }
  return work;
}

WorkRequest& BeginDeletion(Cloud& cloud, ScaleSet& set) {
  CancelWork(cloud, *set.work);
  const char* of_pool =
      set.network != nullptr ? "TerminateClusterNetwork" : "TerminateInstancePool";
  WorkRequest& work =
      BeginPhase(cloud, set, Phase::kEnding,
                 set.fabric != nullptr ? "DeleteComputeGpuMemoryCluster" : of_pool, 0);
  set.awaited.insert(set.leaving.begin(), set.leaving.end());
  while (!set.live.empty()) EndMember(cloud, set, *set.live.begin()->second);
  return work;
}

void AdvanceSet(Cloud& cloud, ScaleSet& set) {
  while (!set.Ended() && (set.phase != Phase::kSteady || BeginsToRefill(cloud, set))) {
    if (set.not_before == absl::InfiniteFuture()) return;
    if (absl::Now() < set.not_before) return WakeSet(cloud, set, set.not_before);
    if (set.to_launch > 0 && set.failure.ok()) set.failure.Update(LaunchBatch(cloud, set));
    if (set.to_launch > 0 && set.failure.ok()) {
      set.not_before = absl::Now() + kPauseBetweenBatches;
      return WakeSet(cloud, set, set.not_before);
    }
    if (!set.awaited.empty()) return;
    FinishPhase(cloud, set);
  }
}

void Publish(Cloud& cloud, ScaleSet& set) {
  const auto phase = static_cast<size_t>(set.phase);
  set.state = set.fabric != nullptr ? kMemoryClusterStates[phase] : kPoolStates[phase];
  Json json = set.Parsed();
  json["size"] = set.size;
  json["instanceConfigurationId"] = set.configuration->id;
  if (Resource* network = set.network) {
    Json whole = network->Parsed();
    whole["instancePools"] = Json::array({json});
    whole["timeUpdated"] = cloud.Timestamp();
    network->state = set.state;
    network->purged = set.purged;
    network->Store(std::move(whole));
  }
  set.Store(std::move(json));
}

void NoteMember(Cloud& cloud, Instance& instance) {
  if (instance.set == nullptr) return;
  ScaleSet& set = *instance.set;
  if (instance.state != "TERMINATING") {
    set.awaited.erase(&instance);
    set.leaving.erase(&instance);
    // A set that has more to launch has arranged its own next turn.
    if (set.awaited.empty() && (set.to_launch == 0 || !set.failure.ok())) WakeSet(cloud, set);
    return;
  }
  set.leaving.insert(&instance);
  // The set itself takes a member off that list before it ends it.
  if (set.live.erase(instance.serial) == 0) return;
  if (!instance.doom.ok()) return set.failure.Update(instance.doom);
  set.disturbed = true;
  if (set.fabric != nullptr && cloud.faults.On("memory-cluster-shrinks")) {
    --set.size;
    Publish(cloud, set);
  }
}

void Disturb(Cloud& cloud, ScaleSet& set) {
  set.disturbed = true;
  WakeSet(cloud, set);
}

void ReleaseHeldSets(Cloud& cloud) {
  for (Table<ScaleSet>* sets : {&cloud.pools, &cloud.memory_clusters}) {
    for (ScaleSet& set : *sets) {
      set.not_before = absl::InfinitePast();
      AdvanceSet(cloud, set);
    }
  }
}

}  // namespace mgmt::emulator
