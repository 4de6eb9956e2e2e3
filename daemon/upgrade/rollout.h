// Which nodes get a new Slurm next. It does no I/O and remembers nothing: how far a node has come
// is in its drain's reason and in its agent's report.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "mgmt/v1/host.pb.h"
#include "reconcilers/observations.h"

namespace mgmt::upgrade {

// Without kSlurmTextPrefix, since the reconcilers lift those drains.
inline constexpr char kUpgradingReason[] = "mgmtd is upgrading Slurm";
// While any node has it, no other is begun.
inline constexpr char kFailedReason[] = "mgmtd failed to upgrade Slurm";

struct Member {
  SlurmNode node;
  // Empty unless the node has a machine that is in service, and neither ending nor rebooting.
  std::string machine;
  bool has_job = false;
  // Of the step that installs Slurm, and DONE if the plan has none. Unset while the agent is away
  // or has yet to answer the plan.
  std::optional<v1::StepReport::State> install;
};

// These point into the members.
struct Moves {
  std::vector<const Member*> drain;
  // Drained and idle: install, restart slurmd, and resume.
  std::vector<const Member*> upgrade;
  // Resume as they are.
  std::vector<const Member*> release;
  std::vector<const Member*> give_up;

  bool empty() const {
    return drain.empty() && upgrade.empty() && release.empty() && give_up.empty();
  }
};

inline bool IsUpgrading(const SlurmNode& node) {
  return node.drain && node.reason == kUpgradingReason;
}

// Whether it has one of the two drains.
inline bool IsHeld(const SlurmNode& node) {
  return IsUpgrading(node) || (node.drain && node.reason == kFailedReason);
}

Moves NextMoves(const std::vector<Member>& members, bool paused);

}  // namespace mgmt::upgrade
