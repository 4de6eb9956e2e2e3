#include "reconcilers/capacity/shortage.h"
#include "reconcilers/machine/lifecycle.h"
#include "reconcilers/offers.h"

namespace mgmt {
namespace {

// Clouds honour a retry token for a day.
constexpr absl::Duration kTokenLife = absl::Hours(23);

void Accept(v1::Machine& machine, const std::string& instance_id, Context& context) {
  v1::Machine::Status& status = *machine.mutable_status();
  status.set_phase(v1::Machine::PROVISIONING);
  status.set_instance_id(instance_id);
  *status.mutable_accepted_at() = context.stamp();
  status.clear_uncertain_since();
  status.clear_message();
  v1::Event& event = context.Note("Launched", Describe(machine.spec().offer()));
  About(machine, event);
  if (const auto* launch = context.view.Find<v1::Launch>(machine.spec().launch())) {
    *event.mutable_jobs() = launch->spec().jobs();
  }
}

void Refuse(v1::Machine& machine, v1::Refusal refusal, const std::string& message) {
  machine.mutable_status()->set_phase(v1::Machine::REFUSED);
  machine.mutable_status()->set_refusal(refusal);
  machine.mutable_status()->set_message(message);
}

void TakeReply(v1::Machine& machine, const Result<LaunchInstance>& reply, Context& context) {
  v1::Machine::Status& status = *machine.mutable_status();
  if (reply.value) {
    status.set_operation_id(reply.value->operation_id);
    return Accept(machine, reply.value->instance.id, context);
  }
  const Failure& failure = *reply.failure;
  status.set_message(failure.message);
  if (failure.kind == Failure::Kind::kTokenRejected) status.set_token_rejected(true);
  if (failure.kind == Failure::Kind::kUnknownOutcome || status.token_rejected()) {
    *status.mutable_uncertain_since() = context.stamp();
  }
  if (!machine.spec().group().empty() && MayBeTooNew(failure, reply.failures)) return;
  if (const std::optional<v1::Refusal> refusal = RefusalOf(failure)) {
    const std::string message = RecordShortage(machine.spec().offer(), *refusal, failure.message,
                                               CreatedAt(machine), 0, context);
    // A cloud may check a request before it looks up the token, so an invalid one does not settle
    // an earlier call. The next listings do.
    if (status.has_uncertain_since() && *refusal == v1::BAD_CONFIGURATION)
      return status.set_token_rejected(true);
    Refuse(machine, *refusal, message);
  }
}

// Prefers a live instance, in case the cloud has made two.
const Instance* FindByTag(const v1::Machine& machine, const View& view) {
  const Instance* found = nullptr;
  for (const std::string& id : view.instances_by_machine.Get(machine.meta().name())) {
    const Instance& instance = view.instances.Get(id).instance;
    if (!found || instance.live()) found = &instance;
  }
  return found;
}

// Whether a call may have reached the cloud without our hearing the answer, and since when.
std::optional<absl::Time> UncertainSince(const v1::Machine& machine, const View& view) {
  if (CreatedAt(machine) < view.started_at) {
    return std::max(view.started_at, ToTime(machine.status().uncertain_since()));
  }
  if (!machine.status().has_uncertain_since()) return std::nullopt;
  return ToTime(machine.status().uncertain_since());
}

}  // namespace

Fate Provision(v1::Machine& machine, Context& context) {
  const View& view = context.view;
  const v1::Machine::Spec& spec = machine.spec();
  if (const std::optional<absl::Time> since = UncertainSince(machine, view)) {
    *machine.mutable_status()->mutable_uncertain_since() = ToProto(*since);
  }
  for (const auto& reply : context.Results<LaunchInstance>()) TakeReply(machine, reply, context);
  if (machine.status().phase() != v1::Machine::REQUESTED) return Fate::kKeep;
  if (context.InFlight<LaunchInstance>()) return Fate::kKeep;
  if (const Instance* found = FindByTag(machine, view)) {
    Accept(machine, found->id, context);
    return Fate::kKeep;
  }

  if (machine.status().has_uncertain_since()) {
    const absl::Time since = ToTime(machine.status().uncertain_since());
    const Source listing = InstancesIn(ScopeOf(spec.offer()));
    if (!context.Fresh(listing, since)) return Fate::kKeep;
    if (IsEnding(machine) || machine.status().token_rejected() ||
        context.now - CreatedAt(machine) > kTokenLife) {
      context.PollAfter(listing, since, absl::Seconds(2), absl::Seconds(30));
      return context.ReadRepeatedly(listing, since + kListingLag) ? Fate::kForget : Fate::kKeep;
    }
    // Stored before a restart: Slurm may have given up on the node since.
    if (view.has_slurm && !context.Fresh(kSlurmNodes, view.started_at)) return Fate::kKeep;
  } else if (IsEnding(machine)) {
    return Fate::kForget;
  } else if (const v1::Shortage* met = ShortageSince(spec.offer(), CreatedAt(machine), view)) {
    Refuse(machine, met->status().refusal(), met->status().message());
    return Fate::kKeep;
  }
  context.Do(LaunchInstance{.machine = machine.meta().name(),
                            .node = spec.node(),
                            .instance_type = spec.instance_type(),
                            .queue = spec.queue(),
                            .offer = spec.offer(),
                            .group = spec.group(),
                            .login = spec.login()});
  return Fate::kKeep;
}

}  // namespace mgmt
