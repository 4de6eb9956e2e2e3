// A node's way through its gate.
#include "absl/strings/str_cat.h"
#include "proto/health.h"
#include "reconcilers/health/policy.h"
#include "reconcilers/health/stages.h"
#include "reconcilers/machine/lifecycle.h"
#include "reconcilers/machine/marks.h"

namespace mgmt {
namespace {

// An agent from before there were checks never reports.
bool CanBeChecked(const v1::Machine& machine, const View& view) {
  return GateOf(machine, view) != v1::NO_GATE &&
         (CareOf(machine).has_reported_at() || !machine.status().has_joined_at());
}

template <size_t count>
bool Lacks(const v1::Testing& testing, const char* const (&checks)[count],
           const v1::Machine& machine, const View& view) {
  const v1::Admission& admission = CareOf(machine).admission();
  const bool passed = admission.has_testing_since() &&
                      ToTime(testing.passed_at()) >= ToTime(admission.testing_since());
  return !passed && IsPermanent(machine) && CanBeChecked(machine, view) &&
         !std::ranges::all_of(checks,
                              [&](const char* check) { return IsSkipped(check, machine, view); });
}

// What keeps it from active checks and from jobs, or nothing.
std::string PassiveObstacle(const v1::Machine& machine, Context& context) {
  const View& view = context.view;
  if (machine.spec().has_reboot()) return "it is being rebooted";
  if (!CanBeChecked(machine, view)) return "";
  const AgentState& agent = view.agents.Get(machine.meta().name());
  if (!agent.connected) return "its agent is not connected";
  if (!HasDoneRound(machine, view)) return "the passive checks are running";
  if (const auto faults = FaultsOf(machine); !faults.empty()) return faults.front()->message();
  for (const v1::Finding& finding : CareOf(machine).findings()) {
    if (finding.severity() == v1::Finding::SETTLING) return finding.message();
  }
  constexpr char kNoSlurmd[] = "its slurmd has yet to answer";
  const bool runs_slurmd = !machine.spec().adopted();
  if (runs_slurmd && agent.progress_at < agent.since) return kNoSlurmd;
  if (!agent.progress.error().empty()) return "it failed its set-up: " + agent.progress.error();
  const absl::Time started_at = runs_slurmd ? agent.progress_at : *agent.since;
  if (!context.Fresh(kSlurmNodes, started_at)) return kNoSlurmd;
  const SlurmNode* node = view.slurm_nodes.Find(machine.spec().node());
  if (node && !node->not_responding && !node->invalid_registration) return "";
  context.PollAfter(kSlurmNodes, started_at, absl::Milliseconds(50), absl::Seconds(10));
  return node && node->invalid_registration ? "Slurm rejects what its slurmd reports" : kNoSlurmd;
}

// Ends the admission once users' jobs can start there, or only someone else's drain is in the way.
void AwaitOpening(v1::Machine& machine, Context& context) {
  const View& view = context.view;
  if (view.has_slurm && !machine.spec().login()) {
    const Key key{Kind::kWard, WardOf(machine)};
    const v1::Ward::Status& ward = view.All<v1::Ward>().Get(key.name).status();
    const SlurmNode& node = view.slurm_nodes.Get(machine.spec().node());
    if (CareOf(machine).admission().has_testing_since()) {
      context.Await(key);
      if (std::ranges::binary_search(ward.reserved(), node.name) ||
          (ward.reservation_stale() && IsAtGate(node, key.name))) {
        return;
      }
    }
    if (!context.Fresh(kSlurmNodes, view.slurm_written_at) || HasOwnDrain(node) ||
        !machine.status().has_joined_at()) {
      return;
    }
  }
  v1::Care& care = MutableCare(machine);
  if (care.admission().has_testing_since() || care.has_admitted_at()) {
    const std::string message = "after " + care.admission().after();
    About(machine, care.admission().pair_waived()
                       ? context.Warn("Admitted", message + ", with no node free for a pair test")
                       : context.Note("Admitted", message));
  }
  care.clear_admission();
  care.clear_in_repair();
  *care.mutable_admitted_at() = context.stamp();
}

}  // namespace

bool LacksSingle(const v1::Machine& machine, const View& view) {
  return GateOf(machine, view) >= v1::ACTIVE_GATE &&
         Lacks(CareOf(machine).single(), kSingleChecks, machine, view);
}

bool LacksPair(const v1::Machine& machine, const View& view) {
  return GateOf(machine, view) == v1::FULL_GATE && !CareOf(machine).admission().pair_waived() &&
         Lacks(CareOf(machine).pair(), kPairChecks, machine, view);
}

void AwaitAdmission(v1::Machine& machine, const std::string& after, const Context& context) {
  v1::Care& care = MutableCare(machine);
  const v1::Gate least = care.admission().least();
  care.clear_admission();
  *care.mutable_admission()->mutable_since() = context.stamp();
  care.mutable_admission()->set_after(after);
  care.mutable_admission()->set_least(least);
  care.mutable_admission()->set_message("the passive checks are running");
  for (v1::Testing* testing : {care.mutable_single(), care.mutable_pair()}) {
    testing->clear_misses();
    testing->clear_retry_at();
    testing->clear_failed_with();
  }
}

void BeginAdmission(v1::Machine& machine, const std::string& after, Context& context) {
  // A step's round must stay its own.
  if (CareOf(machine).repair().step() == v1::NO_REMEDY)
    MutableCare(machine).set_round(context.NewId());
  ReopenProof(machine);
  AwaitAdmission(machine, after, context);
}

void TendAdmission(v1::Machine& machine, Context& context) {
  const View& view = context.view;
  v1::Care& care = MutableCare(machine);
  v1::Admission& admission = *care.mutable_admission();
  if (admission.passed()) return AwaitOpening(machine, context);
  if (!admission.has_testing_since()) {
    const std::string obstacle = PassiveObstacle(machine, context);
    if (!obstacle.empty()) return admission.set_message(obstacle);
  }
  if (LacksSingle(machine, view) || LacksPair(machine, view)) {
    // From here its ward says what it waits for.
    if (!admission.has_testing_since()) *admission.mutable_testing_since() = context.stamp();
    return;
  }
  // It may be another node's partner.
  if (!care.pair().run().empty() && admission.has_testing_since()) return;
  admission.set_passed(true);
  admission.set_message("it has passed, and is being opened");
  AwaitOpening(machine, context);
}

}  // namespace mgmt
