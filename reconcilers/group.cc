#include "reconcilers/group.h"

#include "reconcilers/capacity/shortage.h"
#include "reconcilers/cluster/roster.h"
#include "reconcilers/offers.h"
#include "reconcilers/reconcile.h"

namespace mgmt {
namespace {

bool IsDeclared(const v1::Group& group, const View& view) {
  if (const auto* cluster = view.Find<v1::PermanentCluster>(group.spec().offer().cluster())) {
    return cluster->intent() == v1::PermanentCluster::KEEP &&
           NeedsGroup(cluster->blueprint().form()) &&
           GroupNameOf(OfferFor(*cluster, "")) == group.meta().name();
  }
  return std::ranges::any_of(view.Types(), [&](const v1::InstanceType* type) {
    return std::ranges::count(type->offers(), group.meta().name(), GroupNameOf) > 0;
  });
}

// A launch, machine or scale set that still uses the group.
std::optional<Key> UserOf(const v1::Group& group, const View& view) {
  std::optional<Key> user;
  const auto visit = [&](const auto& resource, const v1::Offer& offer) {
    if (!user && GroupNameOf(offer) == group.meta().name()) {
      user = KeyOf(resource);
    }
  };
  view.All<v1::Launch>().ForEach([&](auto&, auto& each) { visit(each, each.status().offer()); });
  view.All<v1::Machine>().ForEach([&](auto&, auto& each) { visit(each, each.spec().offer()); });
  view.All<v1::ScaleSet>().ForEach([&](auto&, auto& each) { visit(each, each.spec().offer()); });
  return user;
}

void Ensure(v1::Group group, Context& context) {
  v1::Group::Status& status = *group.mutable_status();
  for (const auto& reply : context.Results<EnsureGroup>()) {
    status.set_message(reply.value ? "" : reply.failure->message);
    if (reply.value) {
      status.set_id(*reply.value);
      context.Note("GroupReady", group.meta().name() + " is " + status.id());
    } else if (reply.failure->kind == Failure::Kind::kTokenRejected) {
      // The effect looks for the group by its tags before it makes one.
      group.mutable_spec()->set_retry_token(context.NewId());
    } else if (const std::optional<v1::Refusal> refusal = RefusalOf(*reply.failure)) {
      status.set_refusal(*refusal);
    }
  }
  if (status.id().empty() && status.refusal() == v1::REFUSAL_UNSPECIFIED) {
    context.Do(EnsureGroup{group.meta().name(), group.spec().retry_token(), group.spec().offer()});
  }
  context.Put(std::move(group));
}

}  // namespace

GroupAnswer NeedGroup(const v1::Offer& offer, Context& context) {
  const std::string name = GroupNameOf(offer);
  if (name.empty()) return {.id = offer.existing_group()};
  context.Await({Kind::kGroup, name});
  const auto* group = context.view.Find<v1::Group>(name);
  if (!group) {
    v1::Group wanted;
    wanted.mutable_meta()->set_name(name);
    *wanted.mutable_spec()->mutable_offer() = offer;
    wanted.mutable_spec()->set_retry_token(context.NewId());
    context.Put(wanted);
    return {};
  }
  if (!group->status().id().empty()) return {.id = group->status().id()};
  if (group->status().refusal() == v1::REFUSAL_UNSPECIFIED)
    return {.message = group->status().message()};
  context.Remove(*group);
  return {.message = RecordShortage(offer, v1::BAD_CONFIGURATION, group->status().message(),
                                    CreatedAt(*group), 0, context),
          .refused = true};
}

void DoubtGroup(const v1::Offer& offer, Context& context) {
  const auto* stored = context.view.Find<v1::Group>(GroupNameOf(offer));
  if (!stored || stored->status().id().empty()) return;
  v1::Group group = *stored;
  group.clear_status();
  group.mutable_spec()->set_retry_token(context.NewId());
  context.Put(std::move(group));
}

void ReconcileGroup(const v1::Group& group, Context& context) {
  const auto* cluster = context.view.Find<v1::PermanentCluster>(group.spec().offer().cluster());
  if (cluster && cluster->intent() == v1::PermanentCluster::RELEASE) return context.Remove(group);
  for (const auto& reply : context.Results<DeleteGroup>()) {
    if (!reply.value) {
      v1::Group kept = group;
      kept.mutable_status()->set_message("cannot delete the placement group: " +
                                         reply.failure->message);
      context.Put(std::move(kept));
      continue;
    }
    context.Note("GroupDeleted", group.meta().name() + " is no longer declared");
    return context.Remove(group);
  }
  if (IsDeclared(group, context.view)) return Ensure(group, context);
  if (const std::optional<Key> user = UserOf(group, context.view)) {
    context.Await(*user);
    return Ensure(group, context);
  }
  if (!context.InFlight<EnsureGroup>()) {
    context.Do(DeleteGroup{group.meta().name(), group.spec().offer()});
  }
}

}  // namespace mgmt
