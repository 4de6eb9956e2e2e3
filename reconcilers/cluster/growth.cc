#include "reconcilers/cluster/growth.h"

#include "absl/strings/str_cat.h"
#include "reconcilers/capacity/shortage.h"
#include "reconcilers/offers.h"

namespace mgmt {

void AskForFreeHosts(const v1::PermanentCluster& cluster, Context& context) {
  const v1::Offer offer = OfferFor(cluster, "");
  if (cluster.blueprint().form() == v1::MEMORY_CLUSTERS) {
    context.Do(ListFabrics{ScopeOf(offer), offer.zone()});
  } else {
    context.Do(ReadCapacity{offer});
  }
}

std::optional<Sizes> FreeHosts(const Context& context) {
  for (const auto& reply : context.Results<ReadCapacity>()) {
    if (!reply.value) break;
    // Where the cloud gives no number, one host is tried at a time.
    const int free = reply.value->has_free_hosts() ? reply.value->free_hosts() : 1;
    return Sizes{{"", reply.value->available() ? free : 0}};
  }
  for (const auto& reply : context.Results<ListFabrics>()) {
    if (!reply.value) break;
    Sizes free;
    for (const v1::Fabric& fabric : *reply.value) free[fabric.id()] = fabric.free_hosts();
    return free;
  }
  return std::nullopt;
}

int Headroom(const v1::ClusterSpec& spec, const std::string& fabric, const Sizes& sizes) {
  const auto rack = std::ranges::find(spec.racks(), fabric, &v1::RackSpec::fabric);
  const int most = rack != spec.racks().end() ? rack->grow_to()
                   : fabric.empty()           ? spec.grow_to()
                                              : 0;
  return most - SizeOn(fabric, sizes);
}

void SetGrown(v1::PermanentCluster& cluster, const Sizes& sizes) {
  const Sizes declared = DeclaredSizes(cluster.spec());
  cluster.mutable_status()->clear_grown();
  for (const auto& [fabric, size] : sizes) {
    if (size <= SizeOn(fabric, declared)) continue;
    v1::RackSpec& grown = *cluster.mutable_status()->add_grown();
    grown.set_fabric(fabric);
    grown.set_size(size);
  }
}

void TakeUpFreeHosts(v1::PermanentCluster& cluster, const Sizes& staying, Context& context) {
  Sizes wanted = WantedSizes(cluster);
  bool filled = true;
  bool may_grow = false;
  for (auto& [fabric, size] : wanted) {
    const bool limited = RoomFor(OfferFor(cluster, fabric), context.view, context.now).limited();
    if (limited) size = std::min(size, SizeOn(fabric, staying));
    filled &= limited || SizeOn(fabric, staying) >= size;
  }
  SetGrown(cluster, wanted);
  wanted = WantedSizes(cluster);
  for (const auto& [fabric, size] : wanted)
    may_grow |= Headroom(cluster.spec(), fabric, wanted) > 0;
  if (!filled || !may_grow) return;

  v1::PermanentCluster::Status& status = *cluster.mutable_status();
  if (const auto free = FreeHosts(context)) {
    const int before = Total(wanted);
    for (const auto& [fabric, hosts] : *free) {
      const int more = std::min(hosts, Headroom(cluster.spec(), fabric, wanted));
      const Room room = RoomFor(OfferFor(cluster, fabric), context.view, context.now);
      if (more > 0 && !room.limited()) wanted[fabric] += more;
    }
    SetGrown(cluster, wanted);
    *status.mutable_capacity_read_at() = context.stamp();
    if (Total(wanted) > before) {
      context.Note("TakingUp", absl::StrCat(Total(wanted) - before, " free host(s)"))
          .set_cluster(cluster.meta().name());
    }
  }
  if (context.Reached(ToTime(status.capacity_read_at()) + kCapacityInterval)) {
    AskForFreeHosts(cluster, context);
  }
}

}  // namespace mgmt
