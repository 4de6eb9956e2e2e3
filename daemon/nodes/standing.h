// Where a compute node stands, in one word, and what its Care says about it.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "daemon/nodes/subject.h"
#include "mgmt/v1/api.pb.h"

namespace mgmt {

// The first three are in service.
enum class Standing {
  kHealthy,
  kWarning,
  kUnchecked,
  kStarting,
  kAdmission,
  kFaulty,
  kRepair,
  kHeld,
  kMaintenance,
  kRollout,
  kRebooting,
  kUnavailable,
  kEnding,
};
inline constexpr std::array kStandingNames = {
    "healthy", "warning",     "unchecked", "starting",  "admission",   "faulty", "repair",
    "held",    "maintenance", "rollout",   "rebooting", "unavailable", "ending"};
inline const char* NameOf(Standing standing) {
  return kStandingNames[static_cast<size_t>(standing)];
}

Standing StandingOf(const NodeSubject& node);

// Set for a node that its Care keeps from jobs.
std::optional<Trouble> TroubleInCare(const NodeSubject& node);

// A Repair's message, as far as it says what is waited for.
std::string WithoutNextRemedy(const std::string& message);
// none, passive, active or full.
const char* GateWord(v1::Gate gate);
// As in `mgmt recommendations`, such as reset-gpus.
const char* ActionWord(v1::Remedy remedy);

// "WARD: why", sorted.
std::vector<std::string> StoppedLadders(const View& view);

// Nodes and GPUs by standing.
class StandingTally {
 public:
  struct Counts {
    int nodes = 0;
    int gpus = 0;
    int usable_gpus = 0;
  };

  void Add(const NodeSubject& node, int gpus);
  const std::array<Counts, kStandingNames.size()>& counts() const { return counts_; }
  // Adds the standings that some node has.
  void Fill(google::protobuf::RepeatedPtrField<v1::GetStatusResponse::HealthState>& rows) const;

 private:
  std::array<Counts, kStandingNames.size()> counts_;
};

}  // namespace mgmt
