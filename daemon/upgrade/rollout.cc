#include "daemon/upgrade/rollout.h"

#include <algorithm>
#include <cstddef>

#include "reconcilers/machine/marks.h"

namespace mgmt::upgrade {
namespace {

constexpr ptrdiff_t kFleetPerUpgrade = 10;

bool IsIdle(const Member& member) { return !member.has_job && !member.node.busy(); }

bool HasFailed(const Member& member) { return IsHeld(member.node) && !IsUpgrading(member.node); }

bool MayBegin(const Member& member) {
  const SlurmNode& node = member.node;
  return !member.machine.empty() && member.install == v1::StepReport::DRIFT && IsIdle(member) &&
         !node.drain && IsResponding(node) && node.power == SlurmNode::Power::kUp &&
         !node.power_down_requested;
}

void GoOn(const Member& member, bool halted, Moves& moves) {
  const SlurmNode& node = member.node;
  if (node.power != SlurmNode::Power::kUp || member.machine.empty() || !member.install) return;
  if (member.install == v1::StepReport::FAILED || node.base == SlurmNode::Base::kDown ||
      node.invalid_registration) {
    moves.give_up.push_back(&member);
  } else if (member.install == v1::StepReport::DRIFT) {
    // A job may have landed just before the drain.
    (halted || !IsIdle(member) ? moves.release : moves.upgrade).push_back(&member);
  } else if (member.install == v1::StepReport::DONE && IsIdle(member)) {
    moves.upgrade.push_back(&member);
  }
}

}  // namespace

Moves NextMoves(const std::vector<Member>& members, bool paused) {
  const bool halted = paused || std::ranges::any_of(members, HasFailed);
  const ptrdiff_t fleet =
      std::ranges::count_if(members, [](const Member& member) { return !member.machine.empty(); });
  ptrdiff_t room = std::max<ptrdiff_t>(1, fleet / kFleetPerUpgrade);
  Moves moves;
  for (const Member& member : members) {
    // Its next machine installs the new version as it boots.
    if (IsHeld(member.node) && member.node.power == SlurmNode::Power::kPoweredDown) {
      moves.release.push_back(&member);
    }
    if (!IsUpgrading(member.node)) continue;
    --room;
    GoOn(member, halted, moves);
  }
  if (!moves.give_up.empty()) moves.upgrade.clear();
  for (const Member& member : members) {
    if (halted || !moves.give_up.empty() || room <= 0) break;
    if (!MayBegin(member)) continue;
    moves.drain.push_back(&member);
    --room;
  }
  return moves;
}

}  // namespace mgmt::upgrade
