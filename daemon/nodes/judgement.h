// What each of the three types of checks last said about a node, also in oci-hpc's words.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/nodes/subject.h"

namespace mgmt {

enum class CheckType { kPassive, kActive, kMultiNode };
inline constexpr CheckType kCheckTypes[] = {CheckType::kPassive, CheckType::kActive,
                                            CheckType::kMultiNode};

CheckType TypeOfCheck(absl::string_view check);
// For the last two types.
const v1::Testing& TestingOf(CheckType type, const v1::Machine& machine);
bool IsOfType(const v1::HostRecord::Measurement& measurement, CheckType type);
// That of the Testing's last run, or null.
const v1::HostRecord::Measurement* LastMeasurement(CheckType type, const NodeSubject& node);

struct Judgement {
  // kSuspect has failed with a partner that may be the bad one. kUnrun could not be carried out.
  enum class Verdict { kNone, kPassed, kFailed, kSuspect, kSettling, kOverruled, kUnrun };
  Verdict verdict = Verdict::kNone;
  // Why it has not passed. They point into the machine.
  std::vector<const v1::Finding*> causes;
};
Judgement Judge(CheckType type, const NodeSubject& node);
// The Unix epoch for never.
absl::Time LastChecked(CheckType type, const NodeSubject& node);

// The fields <type>_healthcheck_status, _recommendation and _logs, and healthcheck_recommendation.
absl::string_view StatusValue(CheckType type, const NodeSubject& node, std::string& scratch);
absl::string_view RecommendationValue(CheckType type, const NodeSubject& node);
absl::string_view LogsValue(CheckType type, const NodeSubject& node, std::string& scratch);
absl::string_view OverallRecommendation(const NodeSubject& node);

}  // namespace mgmt
