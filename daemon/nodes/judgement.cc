#include "daemon/nodes/judgement.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "proto/health.h"
#include "proto/time.h"
#include "reconcilers/health/care.h"
#include "reconcilers/health/hosts.h"
#include "reconcilers/health/policy.h"

namespace mgmt {
namespace {

using Verdict = Judgement::Verdict;
using Findings = google::protobuf::RepeatedPtrField<v1::Finding>;

constexpr absl::string_view kHealthy = "Healthy";
// A listing may have the logs of thousands of nodes.
constexpr size_t kLogBytesInField = 4096;

std::vector<const v1::Finding*> AtLeast(v1::Finding::Severity least, const Findings& findings) {
  std::vector<const v1::Finding*> chosen;
  for (const v1::Finding& finding : findings) {
    if (finding.severity() >= least) chosen.push_back(&finding);
  }
  return chosen;
}

Judgement JudgePassive(const NodeSubject& node) {
  const v1::Care& care = CareOf(node.machine());
  if (!care.has_reported_at() || !IsChecked(node.machine(), node.view())) return {};
  if (auto faults = AtLeast(v1::Finding::FAULT, care.findings()); !faults.empty()) {
    return {Verdict::kOverruled, std::move(faults)};
  }
  auto settling = AtLeast(v1::Finding::SETTLING, care.findings());
  return {settling.empty() ? Verdict::kPassed : Verdict::kSettling, std::move(settling)};
}

Judgement JudgeTesting(const v1::Testing& testing, const v1::Care& care) {
  if (!testing.has_finished_at()) return {};
  auto faults = AtLeast(v1::Finding::FAULT, testing.findings());
  if (faults.empty()) return {Verdict::kPassed};
  const auto could_not_run = [](const v1::Finding* fault) { return fault->remedies().empty(); };
  const bool let_in = !care.has_admission() || care.admission().passed();
  const Verdict verdict = std::ranges::all_of(faults, could_not_run) ? Verdict::kUnrun
                          : !testing.failed_with().empty()           ? Verdict::kSuspect
                          : let_in                                   ? Verdict::kOverruled
                                                                     : Verdict::kFailed;
  return {verdict, std::move(faults)};
}

absl::string_view WordsForFailure(CheckType type, const v1::Finding& fault, const v1::Care& care) {
  const v1::Repair& repair = care.repair();
  // A remedy has been tried, and the gate has yet to show whether it helped.
  if (!care.has_repair() && care.proven().empty() && type != CheckType::kPassive) {
    return "Run the healthcheck again";
  }
  const v1::Remedy remedy = repair.step() != v1::NO_REMEDY ? repair.step()
                            : care.has_repair()            ? repair.next()
                            : fault.remedies().empty()     ? v1::NO_REMEDY
                                                           : fault.remedies(0);
  switch (remedy) {
    case v1::RESTART_SERVICE:
      return fault.check() == "fabric_manager" ? "FabricManagerRestart" : "Restart_Service";
    case v1::RESET_GPU:
      return "Reset_GPU";
    case v1::REBOOT:
      return "Reboot";
    case v1::REPLACE:
      return type == CheckType::kPassive  ? "Terminate"
             : type == CheckType::kActive ? "Tag_and_Terminate"
                                          : "Tag and Terminate";
    default:
      return fault.check() == "nhc" ? "Check_nhc_log" : "Investigate";
  }
}

}  // namespace

CheckType TypeOfCheck(absl::string_view check) {
  if (std::ranges::count(kSingleChecks, check) > 0) return CheckType::kActive;
  return std::ranges::count(kPairChecks, check) > 0 ? CheckType::kMultiNode : CheckType::kPassive;
}

const v1::Testing& TestingOf(CheckType type, const v1::Machine& machine) {
  return type == CheckType::kActive ? CareOf(machine).single() : CareOf(machine).pair();
}

bool IsOfType(const v1::HostRecord::Measurement& measurement, CheckType type) {
  return type == (measurement.partner().empty() ? CheckType::kActive : CheckType::kMultiNode);
}

const v1::HostRecord::Measurement* LastMeasurement(CheckType type, const NodeSubject& node) {
  const absl::Time finished_at = ToTime(TestingOf(type, node.machine()).finished_at());
  for (const auto& measurement : HostOf(node.machine(), node.view()).measurements()) {
    if (IsOfType(measurement, type) && ToTime(measurement.time()) == finished_at) {
      return &measurement;
    }
  }
  return nullptr;
}

Judgement Judge(CheckType type, const NodeSubject& node) {
  const v1::Care& care = CareOf(node.machine());
  if (!care.findings().empty() || !care.proven().empty()) {
    std::vector<const v1::Finding*> faults = FaultsOf(node.machine());
    std::erase_if(faults, [&](const auto* fault) { return TypeOfCheck(fault->check()) != type; });
    if (!faults.empty()) return {Verdict::kFailed, std::move(faults)};
  }
  return type == CheckType::kPassive ? JudgePassive(node)
                                     : JudgeTesting(TestingOf(type, node.machine()), care);
}

absl::Time LastChecked(CheckType type, const NodeSubject& node) {
  if (type != CheckType::kPassive) return ToTime(TestingOf(type, node.machine()).finished_at());
  const v1::Care& care = CareOf(node.machine());
  const bool heard = care.has_reported_at() && node.agent() != nullptr && node.agent()->health;
  return heard ? node.agent()->health_at : ToTime(care.reported_at());
}

absl::string_view StatusValue(CheckType type, const NodeSubject& node, std::string& scratch) {
  const Judgement judgement = Judge(type, node);
  if (judgement.verdict == Verdict::kNone) return "";
  if (judgement.verdict == Verdict::kPassed) return kHealthy;
  if (judgement.verdict == Verdict::kSuspect) return "Potentially Bad";
  if (judgement.verdict == Verdict::kFailed && type == CheckType::kMultiNode) return "Bad";
  scratch = absl::StrJoin(judgement.causes, ", ",
                          [](std::string* text, const auto* cause) { *text += cause->message(); });
  return scratch;
}

absl::string_view RecommendationValue(CheckType type, const NodeSubject& node) {
  const Judgement judgement = Judge(type, node);
  switch (judgement.verdict) {
    case Verdict::kNone:
      return "";
    case Verdict::kPassed:
      return kHealthy;
    case Verdict::kSuspect:
      return "Run the multi-node active healthcheck with another node";
    case Verdict::kSettling:
      return judgement.causes.front()->check() == "oca_state" ? "Wait_For_OCA" : "Wait";
    case Verdict::kOverruled:
      return "Overruled";
    case Verdict::kUnrun:
      return "Investigate";
    case Verdict::kFailed:
      break;
  }
  return WordsForFailure(type, *judgement.causes.front(), CareOf(node.machine()));
}

absl::string_view LogsValue(CheckType type, const NodeSubject& node, std::string& scratch) {
  if (!node.may_see_logs()) return "";
  if (type == CheckType::kPassive) {
    scratch.clear();
    for (const v1::Finding& finding : CareOf(node.machine()).findings()) {
      absl::StrAppend(&scratch, scratch.empty() ? "" : "\n",
                      v1::Finding::Severity_Name(finding.severity()), " ", finding.check(), ": ",
                      finding.message());
    }
    return scratch;
  }
  if (TestingOf(type, node.machine()).findings().empty()) return "";
  const v1::HostRecord::Measurement* measurement = LastMeasurement(type, node);
  if (measurement == nullptr) return "";
  const absl::string_view log = measurement->log();
  return log.substr(log.size() - std::min(log.size(), kLogBytesInField));
}

absl::string_view OverallRecommendation(const NodeSubject& node) {
  const absl::string_view passive = RecommendationValue(CheckType::kPassive, node);
  if (!passive.empty() && passive != kHealthy) return passive;
  for (const CheckType type : {CheckType::kActive, CheckType::kMultiNode}) {
    const absl::string_view words = RecommendationValue(type, node);
    if (!words.empty() && words != kHealthy) return words;
  }
  return passive;
}

}  // namespace mgmt
