#include "reconcilers/health/care.h"
#include "reconcilers/health/stages.h"
#include "reconcilers/machine/lifecycle.h"
#include "reconcilers/machine/marks.h"
#include "reconcilers/offers.h"

namespace mgmt {
namespace {

// A host without an agent cannot say that it is back, so Slurm's word counts after this long.
constexpr absl::Duration kAgentlessReboot = absl::Minutes(5);

// The machine's node in a reading that shows our last change. Unset while there is no such reading.
std::optional<const SlurmNode*> CurrentNode(const v1::Machine& machine, absl::Time since,
                                            Context& context) {
  if (!context.view.has_slurm || machine.spec().login()) return nullptr;
  if (context.InFlight<UpdateNodes>() ||
      !context.Recent(kSlurmNodes, std::max(since, context.view.slurm_written_at))) {
    return std::nullopt;
  }
  return context.view.slurm_nodes.Find(machine.spec().node());
}

void BeginReboot(v1::Machine& machine, Context& context) {
  v1::Machine::Reboot& reboot = *machine.mutable_spec()->mutable_reboot();
  const std::string& name = machine.spec().node();
  if (context.InFlight<RebootInstance>()) return;
  // One that was taken back from its tags may have jobs, which only its name will show.
  if (name.empty() && !machine.spec().login()) return;
  const std::optional<const SlurmNode*> node =
      CurrentNode(machine, context.view.started_at, context);
  if (!node) return;
  // A node that is out of service has a drain of its own.
  const std::optional<std::string> closure = ClosureOf(machine, context.view);
  if (*node && closure && !IsClosedBy(**node, *closure)) return;
  if (*node && !closure && !IsClosedFor(**node, kRebootingReason)) {
    return context.Do(UpdateNodes{UpdateNodes::Action::kFence, {name}, kRebootingReason});
  }
  if (context.view.has_slurm && !machine.spec().login() && !reboot.forced() &&
      ((*node && (*node)->busy()) || !IsInNoJob(machine, context))) {
    return;
  }
  if (reboot.run_id().empty()) reboot.set_run_id(machine.status().facts().run_id());
  context.Do(RebootInstance{ScopeOf(machine.spec().offer()), machine.status().instance_id(),
                            reboot.soft(), reboot.retry_token(), name});
}

void FinishReboot(v1::Machine& machine, Context& context) {
  const v1::Machine::Reboot& reboot = machine.spec().reboot();
  const AgentState& agent = context.view.agents.Get(machine.meta().name());
  absl::Time back_at = context.view.started_at;
  const bool stays_closed = ClosureOf(machine, context.view).has_value();
  if (context.view.has_slurm && reboot.run_id().empty()) {
    back_at = ToTime(reboot.accepted_at()) + kAgentlessReboot;
    if (!context.Reached(back_at)) return;
  } else if (context.view.has_slurm) {
    if (!agent.connected || machine.status().facts().run_id() == reboot.run_id()) return;
    // Once the agent has answered its assignment without an error, slurmd runs.
    if (!machine.spec().adopted() && !stays_closed) {
      if (agent.progress_at < agent.since) return;
      const std::string& error = agent.progress.error();
      machine.mutable_status()->set_message(error.empty() ? "" : "failed its set-up: " + error);
      if (!error.empty()) return;
    }
    back_at = agent.since.value_or(back_at);
  }
  const std::optional<const SlurmNode*> node =
      stays_closed ? nullptr : CurrentNode(machine, back_at, context);
  if (!node) return;
  if (*node && (*node)->not_responding) {
    return context.PollAfter(kSlurmNodes, back_at, absl::Milliseconds(250), absl::Seconds(10));
  }
  if (*node && (*node)->drain && HasOwnReason(**node, kRebootingReason)) {
    // Slurm sets a node DOWN that has rebooted without its asking.
    return context.Do(UpdateNodes{UpdateNodes::Action::kResume, {machine.spec().node()}});
  }
  machine.mutable_spec()->clear_reboot();
  About(machine, context.Note("Rebooted", "it is back"));
}

}  // namespace

void Reboot(v1::Machine& machine, Context& context) {
  v1::Machine::Reboot& reboot = *machine.mutable_spec()->mutable_reboot();
  for (const auto& reply : context.Results<RebootInstance>()) {
    if (reply.effect->retry_token != reboot.retry_token()) continue;
    machine.mutable_status()->set_message(reply.value ? ""
                                                      : "cannot reboot: " + reply.failure->message);
    if (reply.value) {
      *reboot.mutable_accepted_at() = context.stamp();
    } else if (reply.failure->kind == Failure::Kind::kTokenRejected) {
      reboot.set_retry_token(context.NewId());
    } else if (reply.failure->kind == Failure::Kind::kInvalid) {
      // Its type or cluster lifts the drain.
      About(machine, context.Warn("RebootFailed", reply.failure->message));
      return machine.mutable_spec()->clear_reboot();
    }
  }
  reboot.has_accepted_at() ? FinishReboot(machine, context) : BeginReboot(machine, context);
}

}  // namespace mgmt
