#include "daemon/clusters/fabric_choice.h"

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "daemon/clusters/lookup.h"

namespace mgmt::clusters {
namespace {

// A fabric that may get a rack.
struct Candidate {
  v1::Fabric fabric;
  // Whether the cluster has it already.
  bool own = false;
  // The cluster that declares it, or empty.
  std::string holder;
};

bool NamesPlace(const v1::FabricChoice& choice) {
  return choice.all() || !choice.rail().empty() || !choice.network_block().empty() ||
         !choice.island().empty();
}

std::vector<Candidate> CandidatesOf(const std::vector<v1::Fabric>& fabrics,
                                    const std::string& cluster, const v1::ClusterFile& file) {
  std::vector<Candidate> candidates;
  for (const v1::Fabric& fabric : fabrics) {
    Candidate& candidate = candidates.emplace_back(Candidate{.fabric = fabric});
    for (const v1::ClusterSpec& each : file.clusters()) {
      const v1::RackSpec* rack = RackOn(fabric.id(), each);
      if (!rack) continue;
      candidate.own = each.name() == cluster;
      candidate.holder = each.name();
      if (candidate.own) candidate.fabric.set_free_hosts(rack->size());
    }
  }
  std::ranges::sort(candidates, [](const Candidate& a, const Candidate& b) {
    return std::tuple(b.own, b.fabric.free_hosts(), a.fabric.id()) <
           std::tuple(a.own, a.fabric.free_hosts(), b.fabric.id());
  });
  return candidates;
}

// Empty if it can.
std::string WhyNotTake(const Candidate& candidate, int least_free_hosts) {
  const v1::Fabric& fabric = candidate.fabric;
  if (candidate.own) return "";
  if (!candidate.holder.empty()) return "belongs to the cluster " + candidate.holder;
  if (!fabric.unused()) return absl::StrCat("is not free to take a rack (", fabric.state(), ")");
  if (fabric.free_hosts() >= least_free_hosts) return "";
  return absl::StrCat("has ", fabric.free_hosts(), " free hosts");
}

absl::StatusOr<std::vector<v1::Fabric>> TakeNamed(const v1::FabricChoice& choice,
                                                  const std::vector<Candidate>& candidates) {
  std::vector<std::string> known;
  for (const Candidate& candidate : candidates) known.push_back(candidate.fabric.id());
  std::vector<v1::Fabric> taken;
  for (const std::string& id : choice.fabrics()) {
    const auto index = static_cast<size_t>(std::ranges::find(known, id) - known.begin());
    if (index == known.size()) return Annotate(NoSuch("fabric", id, known), "in the type's domain");
    const std::string why = WhyNotTake(candidates[index], std::max(1, choice.least_free_hosts()));
    if (!why.empty()) return absl::FailedPreconditionError(absl::StrCat(id, " ", why));
    taken.push_back(candidates[index].fabric);
  }
  return taken;
}

absl::StatusOr<std::vector<v1::Fabric>> TakeByPlace(const v1::FabricChoice& choice,
                                                    const std::vector<Candidate>& candidates) {
  const auto fits = [](const std::string& wanted, const std::string& actual) {
    return wanted.empty() || wanted == actual;
  };
  // A compute cluster lies within one island.
  const bool is_placed = !candidates.empty() && candidates.front().own;
  const std::string home = is_placed ? candidates.front().fabric.island() : "";
  const int least = std::max(1, choice.least_free_hosts());
  std::vector<v1::Fabric> taken;
  std::set<std::string> islands;
  for (const Candidate& candidate : candidates) {
    const v1::Fabric& fabric = candidate.fabric;
    if (!WhyNotTake(candidate, least).empty() || !fits(home, fabric.island()) ||
        !fits(choice.island(), fabric.island()) || !fits(choice.rail(), fabric.rail()) ||
        !fits(choice.network_block(), fabric.network_block())) {
      continue;
    }
    taken.push_back(fabric);
    islands.insert(fabric.island());
    if (!NamesPlace(choice)) break;
  }
  if (taken.empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat("no unused fabric there has ", least,
                     " or more free hosts; see `mgmt fabrics list --full`"));
  }
  if (islands.size() == 1) return taken;
  return absl::FailedPreconditionError(
      absl::StrCat("a cluster lies within one island, so --compute-hpc-island-id must name one of ",
                   absl::StrJoin(islands, ", ")));
}

}  // namespace

bool SaysWhichFabrics(const v1::FabricChoice& choice) {
  return !choice.fabrics().empty() || NamesPlace(choice);
}

absl::StatusOr<std::vector<v1::RackSpec>> ChooseRacks(const v1::FabricChoice& choice, int count,
                                                      const std::string& cluster,
                                                      const v1::ClusterFile& file,
                                                      const FabricLister& list) {
  const bool named = !choice.fabrics().empty();
  if (named && NamesPlace(choice)) {
    return absl::InvalidArgumentError("--fabric goes with neither --all nor a block or island");
  }
  std::vector<v1::Fabric> taken;
  if (named && count > 0 && choice.least_free_hosts() == 0) {
    // Listing fabrics needs a policy for the whole tenancy, which a launch does not.
    for (const std::string& id : choice.fabrics()) taken.emplace_back().set_id(id);
  } else {
    ASSIGN_OR_RETURN(const std::vector<v1::Fabric> fabrics, list());
    const std::vector<Candidate> candidates = CandidatesOf(fabrics, cluster, file);
    ASSIGN_OR_RETURN(taken,
                     named ? TakeNamed(choice, candidates) : TakeByPlace(choice, candidates));
  }
  if (!choice.rack_name().empty() && taken.size() > 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("--memorycluster names one rack, and ", taken.size(), " fabrics are chosen"));
  }
  std::vector<v1::RackSpec> racks;
  for (const v1::Fabric& fabric : taken) {
    v1::RackSpec& rack = racks.emplace_back();
    rack.set_fabric(fabric.id());
    rack.set_size(count == 0 ? fabric.free_hosts() : count);
    rack.set_name(choice.rack_name());
    if (choice.grow_to() > rack.size()) rack.set_grow_to(choice.grow_to());
  }
  return racks;
}

bool HasRack(const v1::ClusterSpec& cluster, const v1::RackSpec& chosen) {
  const v1::RackSpec* rack = RackOn(chosen.fabric(), cluster);
  return rack && rack->size() == chosen.size() && rack->grow_to() == chosen.grow_to() &&
         (chosen.name().empty() || chosen.name() == rack->name());
}

}  // namespace mgmt::clusters
