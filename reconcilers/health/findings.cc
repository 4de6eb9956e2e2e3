// What is known to be wrong with a machine.
#include <functional>
#include <set>

#include "absl/strings/str_cat.h"
#include "proto/health.h"
#include "reconcilers/health/ladder.h"
#include "reconcilers/health/policy.h"
#include "reconcilers/health/stages.h"
#include "reconcilers/machine/lifecycle.h"
#include "reconcilers/maintenance/maintenance.h"
#include "reconcilers/offers.h"

namespace mgmt {
namespace {

// Twice what bare metal takes to boot, since anyone may have rebooted it.
constexpr absl::Duration kUnreachableAfter = absl::Minutes(30);

void RecogniseHost(v1::Machine& machine, HostEdit& host, Context& context) {
  const std::string name = HostNameOf(machine);
  // Its name is final once it is told to start slurmd.
  if (name == machine.status().instance_id() || name == CareOf(machine).host() ||
      !MayRunSlurmd(machine)) {
    return;
  }
  v1::Care& care = MutableCare(machine);
  care.set_host(name);
  host.AddTenure();
  const absl::Time reported_at = ToTime(host.record().reported_bad_at());
  if (!host.record().has_reported_bad_at() || host.record().tenures_size() == 1) return;
  care.set_known_bad(true);
  if (care.has_admission() && IsPermanent(machine))
    care.mutable_admission()->set_least(v1::FULL_GATE);
  About(machine,
        context.Warn("KnownBadHost",
                     absl::StrCat("its host ", name, " was given back as bad on ",
                                  absl::FormatTime("%Y-%m-%d", reported_at, absl::UTCTimeZone()))));
}

void CopyReport(const v1::HealthReport& report, v1::Machine& machine, HostEdit& host,
                Context& context) {
  const auto same = [](const v1::Finding& a, const v1::Finding& b) {
    return a.SerializeAsString() == b.SerializeAsString();
  };
  if (CareOf(machine).has_reported_at() &&
      std::ranges::equal(report.findings(), CareOf(machine).findings(), same)) {
    return;
  }
  v1::Care& care = MutableCare(machine);
  std::set<std::pair<std::string, bool>> known;
  for (const v1::Finding& old : care.findings()) {
    if (old.severity() != v1::Finding::SETTLING) known.emplace(FaultKey(old), IsFault(old));
  }
  for (const v1::Finding& finding : report.findings()) {
    if (finding.severity() == v1::Finding::SETTLING ||
        !known.emplace(FaultKey(finding), IsFault(finding)).second) {
      continue;
    }
    About(machine, context.Warn(IsFault(finding) ? "Fault" : "HealthWarning",
                                absl::StrCat(finding.check(), ": ", finding.message())));
    if (IsFault(finding)) host.AddIncident(finding, v1::NO_REMEDY);
  }
  *care.mutable_findings() = report.findings();
  *care.mutable_reported_at() = context.stamp();
  std::set<std::string> present;
  for (const auto* findings :
       {&care.findings(), &care.single().findings(), &care.pair().findings()}) {
    for (const v1::Finding& finding : *findings) present.insert(FaultKey(finding));
  }
  EraseIf(*care.mutable_dismissed(),
          [&](const std::string& key) { return !present.contains(key); });
}

// For a machine that is ended without a reboot, its launch is the boot that a fault has survived.
bool HasKnownBadHost(const v1::Machine& machine, const HostEdit& host, const View& view) {
  if (IsPermanent(machine) && machine.status().has_joined_at()) return false;
  return std::ranges::any_of(FaultsOf(machine), [&](const v1::Finding* fault) {
    return RepairsByItself(machine, view) &&
           CameWithHost(*fault, host.record(), CreatedAt(machine));
  });
}

bool IsSilence(const v1::Finding& finding) { return finding.check() == kUnreachableCheck; }

void WatchSilence(v1::Machine& machine, HostEdit& host, Context& context) {
  const View& view = context.view;
  const v1::Care& care = CareOf(machine);
  const AgentState& agent = view.agents.Get(machine.meta().name());
  const bool known = std::ranges::any_of(care.proven(), IsSilence);
  const bool silent =
      !agent.connected && view.slurm_nodes.Get(machine.spec().node()).not_responding;
  if (known && agent.connected) EraseIf(*MutableCare(machine).mutable_proven(), IsSilence);
  if (known || !silent || !IsPermanent(machine) || !care.has_reported_at() ||
      machine.spec().has_reboot() || care.has_renewal() || IsUnderMaintenance(machine) ||
      IsSkipped(kUnreachableCheck, machine, view)) {
    return;
  }
  const SeenInstance& seen = view.instances.Get(machine.status().instance_id());
  const absl::Time due =
      std::max(agent.since.value_or(view.started_at), seen.first_seen) + kUnreachableAfter;
  if (!context.Fresh(InstancesIn(ScopeOf(machine.spec().offer())), due)) return;
  if (seen.instance.state != Instance::State::kRunning || seen.missing_since) return;
  v1::Finding& silence = *MutableCare(machine).add_proven();
  silence.set_check(kUnreachableCheck);
  silence.set_severity(v1::Finding::FAULT);
  silence.set_message("neither its agent nor slurmd answers");
  silence.add_remedies(v1::REBOOT);
  if (HardwareOf(machine, view).gpus() > 0) silence.add_remedies(v1::REPLACE);
  About(machine, context.Warn("Fault", absl::StrCat(silence.check(), ": ", silence.message())));
  host.AddIncident(silence, v1::NO_REMEDY);
}

}  // namespace

void TakeFindings(v1::Machine& machine, HostEdit& host, Context& context) {
  const View& view = context.view;
  if (!IsChecked(machine, view)) {
    if (!machine.status().has_care()) return;
    MutableCare(machine).clear_findings();
    MutableCare(machine).clear_condemned();
    return MutableCare(machine).clear_proven();
  }
  RecogniseHost(machine, host, context);
  if (const auto& report = view.agents.Get(machine.meta().name()).health) {
    CopyReport(*report, machine, host, context);
  }
  WatchSilence(machine, host, context);
  if (const bool bad = HasKnownBadHost(machine, host, view); bad != CareOf(machine).condemned()) {
    MutableCare(machine).set_condemned(bad);
  }
  if (CareOf(machine).proven().empty()) return;
  // What is expected of it may have been corrected.
  if (view.All<v1::Section>().Get("health").meta().revision() >= machine.meta().revision()) {
    ReopenProof(machine);
  }
  EraseIf(*MutableCare(machine).mutable_proven(), [&](const v1::Finding& fault) {
    return IsSkipped(fault.check(), machine, view) ||
           std::ranges::count(view.care().health().warn_only(), fault.check()) > 0;
  });
}

void ReopenProof(v1::Machine& machine) {
  EraseIf(*MutableCare(machine).mutable_proven(), std::not_fn(IsSilence));
}

bool HasDoneRound(const v1::Machine& machine, const View& view) {
  const AgentState& agent = view.agents.Get(machine.meta().name());
  const std::string& round = CareOf(machine).round();
  // An agent that is asked for none goes on naming its last.
  return agent.health && (round.empty() || agent.health->round() == round);
}

}  // namespace mgmt
