// A maintenance event, from its announcement to the node's return, with real Slurm.
#include "tests/fixture/permanent_site.h"

namespace mgmt::testing::permanent {
namespace {

TEST_CASE("Short jobs backfill before a window, which is brought forward once they have ended",
          "[maintenance]") {
  const Sandbox box({.cluster = SiteText() +
                                "maintenance: {fault_codes: {HPC-1: {schedule: False}}}\n"
                                "clusters: [{name: c, instance_type: plain, size: 2}]\n",
                     .slurm_conf = "SchedulerParameters=bf_interval=1,sched_interval=1"});
  REQUIRE(Eventually([&] { return box.Events("Joined").size() == 2; }, kPatience));
  const Words nodes = Column(NodesOf(box, "c"), "hostname");
  const std::string& node = nodes.at(0);
  const auto reservations = [&] { return box.Run({"scontrol", "-o", "show", "reservation"}); };
  const auto is_reserved = [&] { return absl::StrContains(reservations(), "mgmt-maintenance."); };
  const auto announce = [&](const std::string& name, Words settings) {
    settings.push_back("node=" + std::string(NodesOf(box, "c").at(name == node ? 0 : 1)["ocid"]));
    box.Fault("maintenance", settings);
  };

  CHECK_CONTAINS(box.Apply(SiteText() + "maintenance: {default: {drain: healthchek}}\n").err,
                 "healthcheck");
  CHECK(Query(box, "maintenance list") == Json::array());
  CheckRefused(box, "maintenance start --nodes " + node, "no maintenance event");
  announce(node, {"in=7200", "fault_id=HPC-1"});
  const Json event = Query(box, "maintenance list").at(0);
  CHECK(event["hostname"] == node);
  CHECK(event["fault_codes"] == Json::array({"HPC-1"}));
  CHECK(event["progress"] == "its window is reserved; not moved: the policy says so");
  REQUIRE(Eventually(is_reserved, kPatience));

  const std::string lengthy = box.Sbatch({"-p", "compute", "-w", node, "--time=600"});
  const std::string brief =
      box.Sbatch({"-p", "compute", "-w", node, "--time=10"}, box.UntilFile("release"));
  box.AwaitJob(brief, "RUNNING");
  CHECK(box.JobState(lengthy) == "PENDING");

  Do(box, "maintenance start --nodes " + node);
  box.AwaitNode(node, "DRAIN");
  CHECK(box.NodeReason(node) == "mgmt: maintenance");
  box.Restart("mgmtd");
  CHECK(Eventually(
      [&] {
        return Query(box, "maintenance list").at(0)["progress"] == "waiting for its jobs to end";
      },
      kPatience));
  CHECK(box.Calls("UpdateInstanceMaintenanceEvent").empty());

  // The idle node needs no order, and does not wait for the busy one.
  announce(nodes.at(1), {});
  Do(box, "maintenance list");
  REQUIRE(Eventually([&] { return box.Events("MaintenanceOver").size() == 1; }, kPatience));
  box.Write("release");
  box.AwaitJob(brief);
  box.AwaitJob(lengthy);
  REQUIRE(Eventually([&] { return Query(box, "maintenance list").empty(); }, kPatience));
  CHECK(Column(Query(box, "maintenance list --all"), "state") == Words{"succeeded", "succeeded"});
  CHECK(box.Calls("UpdateInstanceMaintenanceEvent").size() == 2);
  CHECK(!is_reserved());
  CHECK(box.Events("Repairing").empty());

  // Slurm deletes no node that is in a reservation.
  announce(node, {"reschedule=false"});
  Do(box, "maintenance list");
  REQUIRE(Eventually(is_reserved, kPatience));
  Do(box, "nodes terminate --nodes " + node);
  CHECK(!is_reserved());
}

}  // namespace
}  // namespace mgmt::testing::permanent
