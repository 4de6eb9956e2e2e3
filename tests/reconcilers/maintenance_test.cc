#include "tests/reconcilers/maintenance_rig.h"

namespace mgmt::upkeep {
namespace {

using absl::Hours;
using absl::Minutes;

v1::MaintenanceSpec PolicyOf(const char* drain, const char* schedule, int at_once = 1) {
  v1::MaintenanceSpec spec;
  spec.mutable_default_()->set_drain(drain);
  spec.mutable_default_()->set_schedule(schedule);
  spec.set_at_once(at_once);
  return spec;
}

TEST_CASE("Without events Slurm is asked once, and without machines the cloud never") {
  const int size = GENERATE(0, 2);
  Rig rig(size);
  rig.reservations = {{"mgmt-maintenance.old", {"n1"}}};
  rig.RunFor(Minutes(30));
  CHECK(rig.counts["SetReservations"] == 1);
  CHECK(rig.Reserved().empty());
  CHECK((rig.counts["ListMaintenance"] == 0) == (size == 0));
  CHECK(rig.counts["ListMaintenance"] <= 30);
  CHECK(!CareOf(rig.MachineOf("n1")).has_maintenance());
}

TEST_CASE("Idle nodes go first and a few at a time, and few busy ones are drained") {
  Rig rig(7);
  rig.SetPolicy(PolicyOf("", "", 2));
  for (const auto& [name, node] : rig.nodes) rig.Announce(name);
  for (const char* name : {"n1", "n2", "n3", "n4"}) rig.SetBusy(name);
  rig.RunFor(Minutes(3));
  CHECK(rig.Moved() == "n5 n6");
  CHECK(rig.Drained() == "n5 n6");
  CHECK_CONTAINS(rig.Reserved(), "n1,n2,n3,n4,n7");
  rig.RunFor(Hours(3), Minutes(5));
  CHECK(rig.Moved() == "n5 n6 n7");
  CHECK(rig.admitted.size() == 3);
  CHECK(rig.Drained() == "n1 n2");
  rig.SetBusy("n2", false);
  rig.RunFor(Hours(2), Minutes(5));
  CHECK(rig.Moved() == "n2 n5 n6 n7");
  CHECK(rig.Drained() == "n1 n3");
  rig.RunFor(Hours(3), Minutes(20));
  CHECK(rig.Drained() == "n3 n4");
  CHECK(!rig.admitted.contains("n1"));
}

TEST_CASE("A node that is not admitted keeps its place") {
  Rig rig(2);
  rig.admits = false;
  rig.Announce("n1");
  rig.Announce("n2");
  rig.RunFor(Hours(3), Minutes(5));
  CHECK(rig.Moved() == "n1");
  rig.admits = true;
  rig.RunFor(Minutes(2));
  CHECK(rig.Moved() == "n1 n2");
}

TEST_CASE("A reservation follows its window, whose job is told once") {
  Rig rig(2);
  rig.SetBusy("n1");
  rig.Announce("n1").set_movable(false);
  rig.Announce("n2").set_movable(false);
  rig.RunFor(Minutes(2));
  CHECK(rig.Reserved() == "n1,n2");
  rig.Shift(rig.events["n1"], Minutes(45));
  rig.RunFor(Minutes(2));
  CHECK(rig.Reserved() == "n1 n2");
  rig.events["n2"].set_state(CloudEvent::CANCELLED);
  rig.Restart();
  rig.RunFor(Minutes(20));
  CHECK(rig.Reserved() == "n1");
  CHECK(rig.Drained().empty());
  CHECK_CONTAINS(rig.comment, "n1 is due for a reboot from 2027-");
  rig.RunFor(Minutes(15));
  CHECK(rig.Drained() == "n1");
  CHECK(IsUnderMaintenance(rig.MachineOf("n1")));
  rig.RunFor(Minutes(15));
  CHECK(rig.Reserved().empty());
  CHECK(rig.counts["UpdateJobs"] == 1);
  CHECK(rig.counts["MaintenanceNear"] == 1);
  rig.events["n1"].set_state(CloudEvent::FAILED);
  rig.nodes["n1"].not_responding = true;
  rig.RunFor(Minutes(5));
  CHECK(rig.Drained() == "n1");
  rig.nodes["n1"].not_responding = false;
  rig.RunFor(Minutes(2));
  CHECK(rig.admitted == std::set<std::string>{"n1"});
  CHECK(rig.counts["MaintenanceFailed"] == 1);
  CHECK(rig.Moved().empty());
}

TEST_CASE("A node whose event may have moved stays drained, whatever is lost") {
  Rig rig(1);
  rig.move_failure = Failure{Failure::Kind::kUnknownOutcome, "no reply"};
  rig.Announce("n1");
  rig.RunFor(Minutes(1));
  REQUIRE(rig.Moved() == "n1");
  rig.SetPolicy(PolicyOf("false", "false"));
  SECTION("The listings leave the event out") { rig.hides_events = true; }
  SECTION("The database is lost") {
    rig.SetPolicy({});
    rig.Edit<v1::Machine>("n1", [](auto& machine) { machine.mutable_status()->clear_care(); });
    rig.listing_fails = true;
  }
  rig.Restart();
  rig.RunFor(Minutes(10));
  if (std::exchange(rig.listing_fails, false)) {
    CHECK_CONTAINS(DescribeMaintenance(rig.MachineOf("n1"), rig.view), "cannot be listed");
  }
  rig.RunFor(Minutes(40));
  CHECK(rig.Drained() == "n1");
  rig.RunFor(Hours(1), Minutes(5));
  CHECK(rig.Drained().empty());
  CHECK(rig.admitted.contains("n1"));
}

TEST_CASE("A move that is refused or has no effect opens the node only once that is sure") {
  Rig rig(1);
  rig.moves_work = false;
  if (GENERATE(false, true)) rig.move_failure = Failure{Failure::Kind::kInvalid, "not now"};
  rig.Announce("n1");
  rig.RunFor(Minutes(9));
  CHECK(rig.Drained() == "n1");
  rig.RunFor(Minutes(20));
  CHECK(rig.Drained().empty());
  CHECK(rig.Reserved() == "n1");
  CHECK(rig.counts["MaintenanceNotMoved"] == 1);
  rig.moves_work = true;
  rig.move_failure.reset();
  rig.RunFor(Hours(7), Minutes(30));
  CHECK(rig.Moved() == "n1");
}

TEST_CASE("The first fault code with a policy decides, and healthcheck goes by the node's faults") {
  Rig rig(4);
  v1::MaintenanceSpec spec = PolicyOf("false", "healthcheck", 4);
  auto& first = *spec.add_fault_codes();
  first.set_key("B");
  first.set_drain("true");
  auto& second = *spec.add_fault_codes();
  second.set_key("C");
  second.set_schedule("true");
  rig.SetPolicy(spec);
  rig.Announce("n1");
  for (const char* code : {"A", "B", "C"}) rig.Announce("n2").add_fault_codes(code);
  rig.Announce("n3").add_fault_codes("C");
  rig.Announce("n4").add_fault_codes("C");
  rig.SetBusy("n4");
  rig.RunFor(Minutes(2));
  CHECK(rig.Reserved() == "n2");
  CHECK(rig.Drained() == "n3");
  rig.Edit<v1::Machine>("n1", [](v1::Machine& machine) {
    MutableCare(machine).add_findings()->set_severity(v1::Finding::FAULT);
  });
  rig.RunFor(Minutes(2));
  CHECK(rig.Moved() == "n1 n3");
}

TEST_CASE("Some events are brought forward only by hand") {
  Rig rig(1);
  CloudEvent& event = rig.Announce("n1");
  const auto edit = [&](const auto& change) { rig.Edit<v1::Machine>("n1", change); };
  SECTION("It ends the instance") { event.set_impact(CloudEvent::TERMINATE); }
  SECTION("It is a login node") {
    edit([](auto& machine) { machine.mutable_spec()->set_login(true); });
  }
  SECTION("It was adopted") {
    edit([](auto& machine) { machine.mutable_spec()->set_adopted(true); });
  }
  SECTION("A person has drained it") {
    rig.nodes["n1"].drain = true;
    rig.nodes["n1"].reason = "mine";
  }
  rig.RunFor(Minutes(5));
  CHECK(rig.Moved().empty());
  testing::Must(rig.Order({"n1"}));
  rig.RunFor(Minutes(2));
  CHECK(rig.Moved() == "n1");
}

TEST_CASE("A pause and a remedy hold an event back, and a live migration needs nothing") {
  Rig rig(2);
  rig.Announce("n1");
  rig.Announce("n2", Minutes(3)).set_impact(CloudEvent::NONE);
  const auto pause = [&](v1::Controller::Pause how) {
    rig.Edit<v1::Controller>(kControllerName,
                             [&](auto& own) { own.mutable_spec()->set_pause(how); });
  };
  pause(v1::Controller::TERMINATIONS);
  rig.RunFor(Minutes(5));
  CHECK(rig.Drained().empty());
  CHECK(rig.Reserved() == "n1");
  CHECK(absl::IsFailedPrecondition(rig.Order({"n2"})));
  rig.Edit<v1::Machine>("n1", [](auto& machine) { machine.mutable_spec()->mutable_reboot(); });
  pause(v1::Controller::RUNNING);
  testing::Must(rig.Order({"n1"}));
  rig.RunFor(Minutes(5));
  pause(v1::Controller::TERMINATIONS);
  rig.Edit<v1::Machine>("n1", [](auto& machine) { machine.mutable_spec()->clear_reboot(); });
  rig.RunFor(Minutes(5));
  CHECK(rig.Moved().empty());
  pause(v1::Controller::RUNNING);
  rig.RunFor(Minutes(2));
  CHECK(rig.Moved() == "n1");
}

TEST_CASE("Events that take place together move only when all their nodes are idle") {
  Rig rig(3);
  rig.SetPolicy(PolicyOf("", "", 3));
  const auto announce = [&](const char* name, const char* group) {
    rig.Announce(name).set_group(group);
    rig.events[name].set_group_size(2);
  };
  announce("n1", "ours");
  announce("n2", "ours");
  announce("n3", "shared with another's instance");
  rig.SetBusy("n2");
  rig.RunFor(Minutes(3));
  CHECK(rig.Drained() == "n1 n2");
  CHECK(rig.Moved().empty());
  CHECK(absl::IsFailedPrecondition(rig.Order({"n3"})));
  rig.SetBusy("n2", false);
  rig.RunFor(Minutes(2));
  CHECK(rig.Moved() == "n1 n2");
}

TEST_CASE("An on-demand node is ended once idle, and an ending node leaves its reservation") {
  Rig rig(2);
  rig.Edit<v1::Machine>("n1", [](auto& machine) { machine.mutable_spec()->clear_cluster(); });
  rig.SetBusy("n1");
  rig.Announce("n1");
  rig.Announce("n2").set_movable(false);
  rig.RunFor(Minutes(3));
  CHECK(rig.Drained() == "n1");
  CHECK(rig.Reserved() == "n2");
  CHECK(!IsEnding(rig.MachineOf("n1")));
  rig.Edit<v1::Protection>("n1", [](auto&) {});
  rig.SetBusy("n1", false);
  rig.RunFor(Minutes(2));
  CHECK(!IsEnding(rig.MachineOf("n1")));
  rig.view.Apply({"n1", std::optional<v1::Protection>()});
  rig.Edit<v1::Machine>("n2", [](auto& machine) { machine.mutable_spec()->set_end_reason("x"); });
  rig.RunFor(Minutes(1));
  CHECK(IsEnding(rig.MachineOf("n1")));
  CHECK(rig.Reserved().empty());
  CHECK(rig.Moved().empty());
}

}  // namespace
}  // namespace mgmt::upkeep
