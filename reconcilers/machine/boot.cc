#include "reconcilers/machine/lifecycle.h"
#include "reconcilers/machine/marks.h"
#include "reconcilers/offers.h"

namespace mgmt {
namespace {

// Slurm ignores a slurmd that started before its node's last resume. A new start mends that.
constexpr absl::Duration kRegistrationWait = absl::Seconds(30);
// Slurm compares whole seconds, so it may take a start within a second of the resume for an earlier
// one.
constexpr absl::Duration kHastyRegistrationWait = absl::Seconds(5);
// An agent may report an error while its slurmd registers all the same.
constexpr absl::Duration kErrorGrace = absl::Seconds(1);
// An adopted machine cannot enrol again, so without an agent it will never join.
constexpr absl::Duration kAdoptedAgentWait = absl::Minutes(1);

void BootWithoutSlurm(v1::Machine& machine, Context& context) {
  const absl::Time accepted_at = ToTime(machine.status().accepted_at());
  const SeenInstance* seen = context.view.instances.Find(machine.status().instance_id());
  if (!seen || seen->instance.state != Instance::State::kRunning) {
    return context.PollAfter(InstancesIn(ScopeOf(machine.spec().offer())), accepted_at,
                             absl::Milliseconds(20), absl::Seconds(15));
  }
  if (machine.status().address().empty()) return LearnAddress(machine, accepted_at, context);
  Join(machine, context);
}

// No slurmd starts before all of the launch is accepted, so a launch that rolls back ends no job.
bool LaunchIsWhole(const v1::Machine& machine, Context& context) {
  const auto* launch = context.view.Find<v1::Launch>(machine.spec().launch());
  if (!launch) return true;
  context.Await(KeyOf(*launch));
  return launch->status().phase() == v1::Launch::BOOTING;
}

void Register(v1::Machine& machine, Context& context) {
  v1::Machine::Status& status = *machine.mutable_status();
  const std::string& name = machine.spec().node();
  const AgentState& agent = context.view.agents.Get(machine.meta().name());
  const bool answered = agent.progress.slurmd_generation() == status.slurmd_generation();
  const bool failed = answered && !agent.progress.error().empty();
  if (answered && !failed && !status.has_slurmd_started_at()) {
    *status.mutable_slurmd_started_at() = context.stamp();
  }
  const SlurmNode* node = context.view.SlurmNodeSince(name, ToTime(status.enrolled_at()));
  if (node && node->power == SlurmNode::Power::kUp && IsResponding(*node)) {
    return Join(machine, context);
  }
  if (failed) {
    if (!context.Fresh(kSlurmNodes, agent.progress_at + kErrorGrace)) return;
    return FailBoot(machine, "failed its set-up: " + agent.progress.error(), context);
  }
  if (!status.has_slurmd_started_at()) {
    if (WasTakenBack(machine) && !agent.connected &&
        context.Reached(std::max(CreatedAt(machine), context.view.started_at) +
                        kAdoptedAgentWait)) {
      RequestEnd(machine, "it was taken back from its tags, and has no agent", context);
    }
    return;
  }
  const absl::Time started_at = ToTime(status.slurmd_started_at());
  if (!context.Fresh(kSlurmNodes, started_at)) return;
  if (node && node->invalid_registration) {
    *status.mutable_lost_at() = context.stamp();
    return FailBoot(machine, "was rejected by Slurm: " + node->reason, context);
  }
  const bool hasty = started_at - CreatedAt(machine) < absl::Seconds(1);
  const absl::Duration wait = hasty ? kHastyRegistrationWait : kRegistrationWait;
  if (context.view.SlurmNodeSince(name, started_at + wait) &&
      node->power == SlurmNode::Power::kPoweringUp) {
    status.set_slurmd_generation(status.slurmd_generation() + 1);
    status.clear_slurmd_started_at();
    return;
  }
  context.PollAfter(kSlurmNodes, started_at, absl::Milliseconds(10), absl::Seconds(2));
}

}  // namespace

void Join(v1::Machine& machine, Context& context) {
  machine.mutable_status()->set_phase(v1::Machine::READY);
  *machine.mutable_status()->mutable_joined_at() = context.stamp();
  machine.mutable_status()->clear_message();
  const absl::Duration took = absl::Trunc(context.now - CreatedAt(machine), absl::Milliseconds(1));
  About(machine, context.Note("Joined", "ready after " + absl::FormatDuration(took)));
}

void LearnAddress(const v1::Machine& machine, absl::Time needed_since, Context& context) {
  const Source addresses = AddressesIn(ScopeOf(machine.spec().offer()));
  if (context.Fresh(addresses, needed_since)) {
    context.PollAfter(addresses, needed_since, absl::Milliseconds(250), absl::Seconds(10));
  }
}

void Boot(v1::Machine& machine, Context& context) {
  const View& view = context.view;
  v1::Machine::Status& status = *machine.mutable_status();
  if (status.has_lost_at()) return;
  if (status.address().empty())
    status.set_address(view.instances.Get(status.instance_id()).address);
  if (status.address().empty() && WasTakenBack(machine)) {
    LearnAddress(machine, CreatedAt(machine), context);
  }
  if (IsReady(machine)) return;
  if (!view.has_slurm) return BootWithoutSlurm(machine, context);

  if (status.phase() == v1::Machine::PROVISIONING) {
    // An accepted launch can still fail, and only a listing shows that.
    context.PollAfter(InstancesIn(ScopeOf(machine.spec().offer())), ToTime(status.accepted_at()),
                      absl::Seconds(1), absl::Seconds(15));
    const std::optional<absl::Time> knocked_at = view.agents.Get(machine.meta().name()).knocked_at;
    if (knocked_at && status.address().empty()) {
      LearnAddress(machine, std::max(*knocked_at, ToTime(status.accepted_at())), context);
    }
  } else if (MayRunSlurmd(machine)) {
    Register(machine, context);
  } else if (LaunchIsWhole(machine, context)) {
    status.set_slurmd_generation(1);
  }
}

}  // namespace mgmt
