#include "daemon/upgrade/rollout.h"

#include "absl/strings/str_cat.h"
#include "tests/support/testing.h"

namespace mgmt::upgrade {
namespace {

std::vector<Member> DriftedFleet(int size) {
  std::vector<Member> fleet;
  for (int i = 0; i < size; ++i) {
    fleet.push_back({.node = {.name = absl::StrCat("n", i), .base = SlurmNode::Base::kIdle},
                     .machine = absl::StrCat("m", i),
                     .install = v1::StepReport::DRIFT});
  }
  return fleet;
}

void Drain(Member& member, const std::string& reason = kUpgradingReason) {
  member.node.drain = true;
  member.node.reason = reason;
}

TEST_CASE("At most a tenth of the fleet is upgraded at once, and at least one node") {
  CHECK(NextMoves(DriftedFleet(3), false).drain.size() == 1);
  std::vector<Member> fleet = DriftedFleet(39);
  CHECK(NextMoves(fleet, false).drain.size() == 3);
  Drain(fleet[7]);
  Drain(fleet[8]);
  fleet[8].install.reset();
  const Moves moves = NextMoves(fleet, false);
  CHECK(moves.drain.size() == 1);
  CHECK(moves.upgrade == std::vector<const Member*>{&fleet[7]});
}

TEST_CASE("A node is begun only if it is idle, open, up and has drifted") {
  std::vector<Member> fleet = DriftedFleet(10);
  fleet[0].node.base = SlurmNode::Base::kMixed;
  fleet[1].node.completing = true;
  fleet[2].has_job = true;
  Drain(fleet[3], "bad fan");
  fleet[4].node.not_responding = true;
  fleet[5].node.power_down_requested = true;
  fleet[6].install = v1::StepReport::DONE;
  fleet[7].install.reset();
  fleet[8].machine.clear();
  CHECK(NextMoves(fleet, false).drain == std::vector<const Member*>{&fleet[9]});
  CHECK(NextMoves(fleet, /*paused=*/true).empty());
}

TEST_CASE("A drained node goes on from wherever a crash left it") {
  std::vector<Member> fleet = DriftedFleet(1);
  Member& member = fleet[0];
  Drain(member);
  SECTION("a job that landed before the drain gets the node back") {
    member.has_job = true;
    CHECK(NextMoves(fleet, false).release.size() == 1);
    CHECK(NextMoves(fleet, false).upgrade.empty());
  }
  SECTION("a pause gives back what is untouched, and finishes the rest") {
    CHECK(NextMoves(fleet, true).release.size() == 1);
    member.install = v1::StepReport::DONE;
    CHECK(NextMoves(fleet, true).upgrade.size() == 1);
  }
  SECTION("an installation that still runs is awaited") {
    member.install = v1::StepReport::RUNNING;
    CHECK(NextMoves(fleet, false).empty());
  }
  SECTION("a node that has powered down loses the drain") {
    member.machine.clear();
    member.node.power = SlurmNode::Power::kPoweringDown;
    CHECK(NextMoves(fleet, false).empty());
    member.node.power = SlurmNode::Power::kPoweredDown;
    CHECK(NextMoves(fleet, false).release.size() == 1);
  }
  SECTION("an administrator's drain takes it away") {
    member.node.reason = "bad fan";
    CHECK(NextMoves(fleet, false).empty());
  }
}

TEST_CASE("After a failure no node is begun until that one is resumed or has powered down") {
  std::vector<Member> fleet = DriftedFleet(30);
  Drain(fleet[0]);
  Drain(fleet[1]);
  fleet[0].install = v1::StepReport::FAILED;
  const Moves moves = NextMoves(fleet, false);
  CHECK(moves.give_up == std::vector<const Member*>{&fleet[0]});
  CHECK((moves.drain.empty() && moves.upgrade.empty()));
  Drain(fleet[0], kFailedReason);
  CHECK(NextMoves(fleet, false).release == std::vector<const Member*>{&fleet[1]});
  fleet[1].node.drain = false;
  CHECK(NextMoves(fleet, false).empty());
  fleet[0].node.power = SlurmNode::Power::kPoweredDown;
  CHECK(NextMoves(fleet, false).release == std::vector<const Member*>{&fleet[0]});
  fleet[0].node.drain = false;
  CHECK(NextMoves(fleet, false).drain.size() == 3);
}

}  // namespace
}  // namespace mgmt::upgrade
