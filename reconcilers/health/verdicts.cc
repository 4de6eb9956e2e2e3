// What a finished run says about its nodes.
#include "absl/strings/str_cat.h"
#include "proto/health.h"
#include "reconcilers/health/check_run.h"
#include "reconcilers/health/stages.h"
#include "reconcilers/health/ward.h"
#include "reconcilers/machine/lifecycle.h"

namespace mgmt {
namespace {

constexpr absl::Duration kLongestRetry = absl::Minutes(30);
constexpr absl::Duration kRoutineRetry = absl::Minutes(10);
// Then an administrator's request is given up.
constexpr int kMissesOfRequest = 3;
constexpr int kPartnersKept = 8;

class Verdict {
 public:
  Verdict(const v1::CheckRun& run, Context& context) : run_(run), context_(context) {
    for (const v1::Finding& finding : run.status().result().findings()) {
      if (IsFault(finding)) (finding.remedies().empty() ? unrun_ : faults_).push_back(&finding);
    }
  }

  // `partner` is as it was before this run, and null for a single node or one that is gone.
  void ApplyTo(v1::Machine& machine, const v1::Machine* partner, bool partner_is_blamed) {
    const bool is_pair = run_.spec().check().kind() == v1::CheckSpec::PAIR;
    v1::Care& care = MutableCare(machine);
    v1::Testing& testing = is_pair ? *care.mutable_pair() : *care.mutable_single();
    testing.clear_run();
    if (!run_.status().has_result() || (is_pair && !partner)) return Miss(machine, testing);
    if (partner_is_blamed) return;
    *testing.mutable_finished_at() = context_.stamp();
    *testing.mutable_findings() = run_.status().result().findings();
    testing.set_partner(partner ? partner->spec().node() : "");
    HostEdit host(machine, context_);
    host.AddMeasurement(MeasurementWith(testing.partner()));
    if (faults_.empty() && !unrun_.empty()) {
      if (testing.misses() == 0) Tell(machine, "CheckDidNotRun", *unrun_.front());
      BackOff(testing);
    } else if (faults_.empty()) {
      *testing.mutable_passed_at() = run_.meta().created_at();
      testing.clear_failed_with();
      testing.clear_misses();
    } else if (!is_pair || IsToBlame(machine, *partner)) {
      Prove(machine, host, is_pair ? v1::FULL_GATE : v1::ACTIVE_GATE);
    } else {
      return Suspect(machine, *partner, testing);
    }
    EndRequest(testing);
  }

  // It has failed with another node before, and now with one that is known to be good.
  bool IsToBlame(const v1::Machine& machine, const v1::Machine& partner) const {
    const auto& earlier = CareOf(machine).pair().failed_with();
    return !faults_.empty() && IsKnownGood(partner) &&
           std::ranges::any_of(earlier, [&](auto& name) { return name != partner.meta().name(); });
  }

 private:
  v1::HostRecord::Measurement MeasurementWith(const std::string& partner) const {
    v1::HostRecord::Measurement measurement;
    *measurement.mutable_time() = context_.stamp();
    measurement.set_partner(partner);
    *measurement.mutable_figures() = run_.status().result().figures();
    measurement.set_passed(faults_.empty() && unrun_.empty());
    measurement.set_log(run_.status().result().log());
    return measurement;
  }

  void Tell(const v1::Machine& machine, const char* reason, const v1::Finding& finding,
            const std::string& more = "") {
    About(machine,
          context_.Warn(reason, absl::StrCat(finding.check(), ": ", finding.message(), more)));
  }

  static void EndRequest(v1::Testing& testing) {
    testing.clear_requested_at();
    testing.clear_reservation();
    testing.clear_excluded_partners();
  }

  void BackOff(v1::Testing& testing) {
    const absl::Duration wait = absl::Milliseconds(500) * (1 << std::min(2 * testing.misses(), 20));
    const bool is_routine = run_.spec().purpose() == v1::CheckRun::ROUTINE;
    *testing.mutable_retry_at() =
        ToProto(context_.now + std::clamp(wait, kRoutineRetry * is_routine, kLongestRetry));
    testing.set_misses(testing.misses() + 1);
  }

  void Miss(const v1::Machine& machine, v1::Testing& testing) {
    // One that gave way has met nothing that is wrong.
    const std::string& withdrawn = run_.spec().withdrawn();
    const bool gave_way = !withdrawn.empty() && (withdrawn != kNotStarted ||
                                                 run_.spec().purpose() == v1::CheckRun::ROUTINE);
    if (gave_way) testing.set_misses(std::min(testing.misses(), 1));
    BackOff(testing);
    if (gave_way || run_.status().error().empty()) return;
    testing.clear_findings();
    v1::Finding& finding = *testing.add_findings();
    finding.set_check("job");
    finding.set_severity(v1::Finding::FAULT);
    finding.set_message(run_.status().error());
    *testing.mutable_finished_at() = context_.stamp();
    if (testing.misses() == kMissesOfRequest) Tell(machine, "CheckDidNotRun", finding);
    if (testing.misses() >= kMissesOfRequest) EndRequest(testing);
  }

  void Prove(v1::Machine& machine, HostEdit& host, v1::Gate gate) {
    v1::Care& care = MutableCare(machine);
    for (const v1::Finding* fault : faults_) {
      *care.add_proven() = *fault;
      host.AddIncident(*fault, v1::NO_REMEDY);
      Tell(machine, "Fault", *fault);
      EraseIf(*care.mutable_dismissed(), [&](auto& key) { return key == FaultKey(*fault); });
    }
    if (!care.has_admission()) AwaitAdmission(machine, "a failed check", context_);
    // Only the check that found the fault can show that it is gone.
    care.mutable_admission()->set_least(std::max(care.admission().least(), gate));
  }

  void Suspect(const v1::Machine& machine, const v1::Machine& partner, v1::Testing& testing) {
    const bool again = std::ranges::count(testing.failed_with(), partner.meta().name()) > 0;
    if (!again && testing.failed_with_size() < kPartnersKept) {
      testing.add_failed_with(partner.meta().name());
      Tell(machine, "PairFailed", *faults_.front(), ", with " + partner.spec().node());
    }
    // Without a node that is known to be good, further tries tell little.
    if (again || testing.failed_with_size() > 1) BackOff(testing);
    if (again || testing.failed_with_size() > 1) EndRequest(testing);
  }

  const v1::CheckRun& run_;
  Context& context_;
  std::vector<const v1::Finding*> faults_;
  std::vector<const v1::Finding*> unrun_;
};

}  // namespace

bool IsKnownGood(const v1::Machine& machine) {
  const v1::Care& care = CareOf(machine);
  return care.pair().has_passed_at() && care.pair().failed_with().empty() &&
         ToTime(care.pair().passed_at()) >= ToTime(care.admission().since());
}

void TakeVerdicts(WardPass& pass) {
  Context& context = pass.context;
  std::map<std::string, std::vector<const v1::Machine**>> by_run;
  for (const v1::Machine*& machine : pass.machines) {
    for (const v1::Testing* testing : {&CareOf(*machine).single(), &CareOf(*machine).pair()}) {
      if (!testing->run().empty()) by_run[testing->run()].push_back(&machine);
    }
  }
  for (const auto& [name, members] : by_run) {
    const auto* run = context.view.Find<v1::CheckRun>(name);
    if (run && !run->status().has_finished_at()) continue;
    if (!run) {
      for (const v1::Machine** machine : members) {
        v1::Care& care = MutableCare(pass.Edit(*machine));
        (care.single().run() == name ? care.mutable_single() : care.mutable_pair())->clear_run();
      }
      continue;
    }
    Verdict verdict(*run, context);
    const v1::Machine* first = *members.front();
    const v1::Machine* second = members.size() == 2 ? *members.back() : nullptr;
    verdict.ApplyTo(pass.Edit(*members.front()), second,
                    second && verdict.IsToBlame(*second, *first));
    if (second)
      verdict.ApplyTo(pass.Edit(*members.back()), first, verdict.IsToBlame(*first, *second));
    context.Remove(*run);
  }
}

}  // namespace mgmt
