#include "daemon/config/racks.h"

#include <algorithm>

#include "base/status.h"

namespace mgmt::config {
namespace {

// Far more than any rack has. The cloud's own number is checked too.
constexpr int kMaxRackSize = 1000;
constexpr size_t kFabricLettersInName = 5;
constexpr Format kRackName{"[A-Za-z0-9][A-Za-z0-9_.-]*",
                           "a name of at most 255 letters, digits, '_', '.' and '-' that starts "
                           "with a letter or digit"};

int SizeOfRacks(const v1::ClusterSpec& spec) {
  int size = 0;
  for (const v1::RackSpec& rack : spec.racks()) size += std::clamp(rack.size(), 0, kMaxRackSize);
  return size;
}

// Leaves each rack its `floor`. The shortest gives first, so that full ones stay full.
void CutAbove(const std::function<int(const v1::RackSpec&)>& floor, v1::ClusterSpec& spec) {
  auto& racks = *spec.mutable_racks();
  for (int excess = SizeOfRacks(spec) - spec.size(); excess > 0;) {
    auto shortest = racks.end();
    for (auto rack = racks.begin(); rack != racks.end(); ++rack) {
      if (rack->size() > floor(*rack) &&
          (shortest == racks.end() || rack->size() <= shortest->size())) {
        shortest = rack;
      }
    }
    if (shortest == racks.end()) return;
    const int cut = std::min(excess, shortest->size() - floor(*shortest));
    excess -= cut;
    shortest->set_size(shortest->size() - cut);
    if (shortest->size() == 0) racks.erase(shortest);
  }
}

// Unfilled places go first, then nodes that have yet to join, then idle ones, then busy ones.
void CutToSize(const Stored& stored, v1::ClusterSpec& spec) {
  if (spec.size() <= 0) return spec.clear_racks();
  if (SizeOfRacks(spec) <= spec.size()) return;
  RackUses uses = stored.rack_uses(spec.name());
  for (const auto kept : {&RackUse::nodes, &RackUse::joined, &RackUse::busy}) {
    CutAbove([&](const v1::RackSpec& rack) { return uses[rack.fabric()].*kept; }, spec);
  }
  CutAbove([](const v1::RackSpec&) { return 0; }, spec);
}

const v1::Fabric* FindFabric(const std::vector<v1::Fabric>& fabrics, const std::string& id) {
  const auto found = std::ranges::find(fabrics, id, &v1::Fabric::id);
  return found == fabrics.end() ? nullptr : &*found;
}

// Whether the stored cluster, which may be null, has the rack with at least this size.
bool WasDeclared(const v1::RackSpec& rack, const v1::PermanentCluster* old) {
  return old && std::ranges::any_of(old->spec().racks(), [&](const v1::RackSpec& each) {
           return each.fabric() == rack.fabric() && each.size() >= rack.size();
         });
}

void CheckWithCloud(const Place& place, const v1::RackSpec& rack,
                    const std::vector<v1::Fabric>& fabrics, const std::string& zone) {
  const v1::Fabric* fabric = FindFabric(fabrics, rack.fabric());
  if (fabric == nullptr) {
    place.Refuse("fabric", absl::StrCat(Quote(rack.fabric()), " is not among the fabrics of ", zone,
                                        "; `mgmt fabrics list` shows them"));
  } else if (fabric->hosts() > 0 && rack.size() > fabric->hosts()) {
    place.Refuse("size", absl::StrCat("is ", rack.size(), ", and the fabric ", rack.fabric(),
                                      " has only ", fabric->hosts(), " hosts"));
  }
}

}  // namespace

Racks::Racks(const Stored& stored) : stored_(stored) {
  for (const v1::PermanentCluster* cluster : stored.clusters) {
    for (const v1::RackSpec& rack : cluster->spec().racks()) held_.insert(rack.fabric());
  }
}

void Racks::Add(const Place& place, v1::ClusterSpec& spec) {
  if (!spec.racks().empty()) return CheckListed(place, spec);
  const v1::PermanentCluster* old = Named(stored_.clusters, spec.name());
  if (old == nullptr || old->intent() != v1::PermanentCluster::KEEP) return;
  *spec.mutable_racks() = old->spec().racks();
  CutToSize(stored_, spec);
  for (const v1::RackSpec& rack : spec.racks()) {
    fabrics_.Claim(place, "racks", rack.fabric());
    names_.Claim(place, "racks", rack.name());
  }
}

void Racks::CheckListed(const Place& place, v1::ClusterSpec& spec) {
  bool flawed = false;
  for (int i = 0; i < spec.racks_size(); ++i) {
    const Place item = place.At("racks").Item(i);
    const v1::RackSpec& rack = spec.racks(i);
    Require(item, "fabric", rack.fabric());
    CheckOcid(item, "fabric", rack.fabric(), {"computegpumemoryfabric"});
    fabrics_.Claim(item.At("fabric"), "fabric", rack.fabric());
    CheckFormat(item, "name", rack.name(), kRackName);
    names_.Claim(item.At("name"), "name", rack.name());
    CheckRange(item, "size", rack.size(), 0, kMaxRackSize);
    CheckGrowTo(item, rack.grow_to(), rack.size(), kMaxRackSize);
    flawed |= item.Flawed();
  }
  const int sum = SizeOfRacks(spec);
  if (spec.has_size() && spec.size() != sum && !flawed) {
    place.Refuse("size", absl::StrCat("is ", spec.size(), ", but the sizes of the racks add up to ",
                                      sum, "; it may be left out"));
  }
  spec.set_size(sum);
}

absl::Status Racks::Complete(const Place& place, const Lookups& lookups,
                             v1::PermanentCluster& cluster) {
  v1::ClusterSpec& spec = *cluster.mutable_spec();
  const v1::Offer& offer = cluster.blueprint().offer();
  const v1::PermanentCluster* old = Named(stored_.clusters, spec.name());
  const auto was_declared = [&](const v1::RackSpec& rack) { return WasDeclared(rack, old); };
  if (SizeOfRacks(spec) < spec.size()) {
    const absl::StatusOr<std::vector<v1::Fabric>> fabrics = lookups.fabrics(offer);
    RETURN_IF_ERROR(Annotate(
        fabrics.status(),
        place.Locate("size") + ": size: cannot list the fabrics; name them under `racks`"));
    Grow(place, *fabrics, cluster);
  } else if (!std::ranges::all_of(spec.racks(), was_declared)) {
    // The listing needs a policy for the whole tenancy, which a launch on a named fabric does not.
    const auto fabrics = lookups.fabrics(offer).value_or(std::vector<v1::Fabric>());
    for (int i = 0; i < spec.racks_size() && !fabrics.empty(); ++i) {
      if (was_declared(spec.racks(i))) continue;
      CheckWithCloud(place.At("racks").Item(i), spec.racks(i), fabrics, offer.zone());
    }
  }
  FillNames(place, spec);
  return absl::OkStatus();
}

void Racks::Grow(const Place& place, std::vector<v1::Fabric> fabrics,
                 v1::PermanentCluster& cluster) {
  v1::ClusterSpec& spec = *cluster.mutable_spec();
  int missing = spec.size() - SizeOfRacks(spec);
  const auto fill = [&](v1::RackSpec& rack, const v1::Fabric& fabric) {
    const int added = std::clamp(fabric.free_hosts() - rack.size(), 0, missing);
    missing -= added;
    rack.set_size(rack.size() + added);
    if (rack.grow_to() <= rack.size()) rack.clear_grow_to();
  };
  for (v1::RackSpec& rack : *spec.mutable_racks()) {
    if (const v1::Fabric* fabric = FindFabric(fabrics, rack.fabric())) fill(rack, *fabric);
  }
  std::ranges::sort(fabrics, [](const v1::Fabric& left, const v1::Fabric& right) {
    if (left.free_hosts() != right.free_hosts()) return left.free_hosts() > right.free_hosts();
    return left.id() < right.id();
  });
  for (const v1::Fabric& fabric : fabrics) {
    if (missing == 0 || fabric.free_hosts() == 0) break;
    if (!fabric.unused() || held_.contains(fabric.id()) || fabrics_.Has(fabric.id())) continue;
    fabrics_.Claim(place, "racks", fabric.id());
    v1::RackSpec& rack = *spec.add_racks();
    rack.set_fabric(fabric.id());
    fill(rack, fabric);
  }
  if (missing == 0) return;
  place.Refuse("size",
               absl::StrCat("is ", spec.size(), ", but its racks and the unused fabrics of ",
                            cluster.blueprint().offer().zone(), " have room for only ",
                            spec.size() - missing));
}

void Racks::FillNames(const Place& place, v1::ClusterSpec& spec) {
  for (v1::RackSpec& rack : *spec.mutable_racks()) {
    if (!rack.name().empty()) continue;
    const std::string& id = rack.fabric();
    // Two fabrics may end alike.
    size_t letters = std::min(kFabricLettersInName, id.size());
    do {
      rack.set_name(absl::StrCat(spec.name(), "_", id.substr(id.size() - letters)));
    } while (names_.Has(rack.name()) && ++letters <= id.size());
    names_.Claim(place, "racks", rack.name());
  }
}

}  // namespace mgmt::config
