// How much of a ward may be repaired at once, and when a fault is too common to be the hosts'.
#include "absl/strings/str_cat.h"
#include "base/hostlist.h"
#include "proto/health.h"
#include "reconcilers/cluster/roster.h"
#include "reconcilers/health/ladder.h"
#include "reconcilers/health/policy.h"
#include "reconcilers/health/stages.h"
#include "reconcilers/health/ward.h"

namespace mgmt {
namespace {

constexpr int kShareInRepair = 5;
// One fault on a twentieth of the ward, within these bounds and this time, has a common cause.
constexpr int kShareOfOutbreak = 20;
constexpr int kSmallestOutbreak = 3;
constexpr int kSurestOutbreak = 10;
constexpr absl::Duration kOutbreakSpan = absl::Minutes(15);
// Then a successor that has not come no longer holds up other repairs.
constexpr absl::Duration kLongestReplacement = absl::Hours(2);

// How many hosts of its shape were lately given back for the fault that a new machine has too.
size_t CountForerunners(const v1::Machine& machine, const WardPass& pass) {
  const v1::Care& care = CareOf(machine);
  if (!pass.cluster || care.repair().next() != v1::REPLACE || care.has_admitted_at()) return 0;
  const absl::Time since =
      std::max(CreatedAt(machine) - kRelapse, ToTime(pass.ward.status().resumed_at()));
  const std::string fault = FaultKey(care.repair().fault());
  size_t count = 0;
  pass.context.view.All<v1::HostRecord>().ForEach([&](const auto& name, const auto& host) {
    count += host.shape() == machine.spec().offer().shape() && name != care.host() &&
             std::ranges::any_of(host.incidents(), [&](const auto& incident) {
               return incident.remedy() == v1::REPLACE && incident.fault() == fault &&
                      ToTime(incident.time()) > since &&
                      ToTime(incident.time()) <= CreatedAt(machine);
             });
  });
  return count;
}

std::string FindOutbreak(int size, const WardPass& pass) {
  std::map<std::string, std::vector<std::pair<absl::Time, std::string>>> by_fault;
  for (const v1::Machine* machine : pass.machines) {
    const v1::Repair& repair = CareOf(*machine).repair();
    const absl::Time since = ToTime(repair.since());
    if (!repair.has_since() || since <= ToTime(pass.ward.status().resumed_at())) continue;
    by_fault[FaultKey(repair.fault())].emplace_back(since, machine->spec().node());
  }
  const size_t many = std::clamp(size / kShareOfOutbreak, kSmallestOutbreak, kSurestOutbreak);
  for (auto& [fault, cases] : by_fault) {
    std::ranges::sort(cases);
    for (size_t last = many - 1; last < cases.size(); ++last) {
      if (cases[last].first - cases[last + 1 - many].first > kOutbreakSpan) continue;
      std::vector<std::string> nodes;
      for (const auto& [since, node] : cases) nodes.push_back(node);
      return absl::StrCat(nodes.size(), " nodes have the same fault (", fault,
                          "): ", FoldHostlist(nodes).substr(0, 500));
    }
  }
  // A wrong image or expectation would otherwise cost one host after another.
  for (const v1::Machine* machine : pass.machines) {
    const size_t count = IsEnding(*machine) ? 0 : CountForerunners(*machine, pass);
    if (count + 1 < many) continue;
    return absl::StrCat(count, " hosts were given back for the same fault (",
                        FaultKey(CareOf(*machine).repair().fault()), ") that the new node ",
                        machine->spec().node(), " has");
  }
  return "";
}

void WatchForOutbreak(int size, WardPass& pass) {
  const std::string outbreak = FindOutbreak(size, pass);
  if (outbreak.empty() != pass.status().stopped().empty()) {
    const std::string& name = pass.ward.meta().name();
    v1::Event& event =
        outbreak.empty()
            ? pass.context.Note("RepairResumed", name + " is repaired again")
            : pass.context.Warn(
                  "RepairStopped",
                  absl::StrCat(outbreak, ". No node of ", name,
                               " is repaired until that ends, or `mgmt health resume`"));
    if (pass.cluster) event.set_cluster(name);
  }
  pass.status().set_stopped(outbreak);
}

// A new machine takes the place in the share of one that was given back.
void HandOverShares(WardPass& pass) {
  auto& replacing = *pass.status().mutable_replacing();
  EraseIf(replacing, [&](const google::protobuf::Timestamp& since) {
    return pass.context.Reached(ToTime(since) + kLongestReplacement);
  });
  for (const v1::Machine*& machine : pass.machines) {
    const v1::Care& care = CareOf(*machine);
    if (replacing.empty()) return;
    if (IsEnding(*machine) || care.in_repair() || care.has_repair() || care.has_admitted_at() ||
        CreatedAt(*machine) < ToTime(replacing[0])) {
      continue;
    }
    replacing.DeleteSubrange(0, 1);
    MutableCare(pass.Edit(machine)).set_in_repair(true);
  }
}

}  // namespace

void GrantTurns(WardPass& pass) {
  const View& view = pass.context.view;
  const int size =
      pass.cluster ? Total(WantedSizes(*pass.cluster)) : static_cast<int>(pass.machines.size());
  const int share = std::max(1, size / kShareInRepair);
  WatchForOutbreak(size, pass);
  HandOverShares(pass);
  int in_repair = pass.status().replacing_size();
  int hosts_promised = in_repair;
  absl::Time host_taken_at = absl::InfinitePast();
  const bool paused = view.controller().spec().pause() != v1::Controller::RUNNING;
  const auto is_stopped = [&](const v1::Repair& repair) {
    return !repair.ordered() && !pass.status().stopped().empty();
  };
  std::vector<const v1::Machine**> waiting;
  for (const v1::Machine*& machine : pass.machines) {
    if (IsEnding(*machine) && IsPermanent(*machine)) continue;
    if (CareOf(*machine).repair().has_turn() && (paused || is_stopped(CareOf(*machine).repair()))) {
      MutableCare(pass.Edit(machine)).mutable_repair()->clear_has_turn();
    }
    const v1::Care& care = CareOf(*machine);
    const v1::Repair& repair = care.repair();
    in_repair += care.in_repair();
    hosts_promised += (repair.has_turn() && repair.next() == v1::REPLACE) ||
                      (care.in_repair() && machine->status().phase() == v1::Machine::REQUESTED);
    host_taken_at = std::max(host_taken_at, ToTime(machine->status().accepted_at()));
    if (repair.wants_turn() && !repair.has_turn()) waiting.push_back(&machine);
  }
  std::ranges::sort(waiting, {}, [](const v1::Machine** machine) {
    return std::pair(ToTime(CareOf(**machine).repair().since()), (*machine)->meta().name());
  });
  for (const v1::Machine** machine : waiting) {
    v1::Care& care = MutableCare(pass.Edit(*machine));
    v1::Repair& repair = *care.mutable_repair();
    const bool takes_host = repair.next() == v1::REPLACE && pass.cluster &&
                            !view.care().health().replace_without_free_host();
    std::string wait;
    if (paused) {
      wait = "mgmtd is paused";
    } else if (takes_host && repair.free_hosts() <= hosts_promised) {
      wait = "other replacements come first";
    } else if (is_stopped(repair)) {
      wait = "repair has stopped, because too many nodes have one fault";
    } else if (!repair.ordered() && !care.in_repair() && in_repair >= share) {
      wait = absl::StrCat("at most ", share, " node(s) are in repair at once");
    }
    if (!wait.empty()) {
      repair.set_message(absl::StrCat(wait, "; next: ", RemedyWords(repair.next())));
      continue;
    }
    if (takes_host && ToTime(repair.capacity_read_at()) < host_taken_at) {
      // The free host may be gone, so the machine asks again.
      repair.clear_capacity_read_at();
      repair.clear_wants_turn();
      continue;
    }
    in_repair += !care.in_repair();
    hosts_promised += takes_host;
    care.set_in_repair(true);
    repair.set_has_turn(true);
  }
}

}  // namespace mgmt
