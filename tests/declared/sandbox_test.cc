// Applying clusters, with the emulator and with Slurm.
#include "tests/fixture/sandbox.h"

namespace mgmt::testing {
namespace {

QueueText PermanentQueue(Keys more = {}) {
  more.emplace("permanent", "true");
  return {"fixed", {CpuType("fixed", 0, std::move(more))}};
}

std::string FixedCluster(int size) {
  return absl::StrCat("clusters: [{name: train, instance_type: fixed, size: ", size, "}]\n");
}

Json PlanOf(const Sandbox& box, const std::string& text) {
  return box.Mgmt({"plan", "-f", box.Write("planned.yaml", text)});
}

TEST_CASE("plan names the nodes that end, and only an apply subscribes to a listing") {
  const Sandbox box({.cluster = ClusterText({PermanentQueue()}), .flags = {"--no-slurm"}});
  const std::string types =
      ClusterText({PermanentQueue({{"image_id", ""}, {"marketplace_listing", "HPC_OL8"}})});
  const Json plan = PlanOf(box, types + FixedCluster(3));
  CAPTURE(plan.dump());
  CHECK(plan.at("changes").back().at("added_nodes") == 3);
  CHECK_CONTAINS(plan.at("notes").dump(), "cluster train: the cloud has");
  CHECK(box.Calls("CreateAppCatalogSubscription").empty());

  const Output grown = box.Apply(types + FixedCluster(3));
  CAPTURE(grown.err);
  CHECK_CONTAINS(grown.out, "adds 3 nodes");
  CHECK(box.Calls("CreateAppCatalogSubscription").size() == 1);
  REQUIRE(box.Nodes().size() == 3);
  for (const Json& node : box.Nodes()) CHECK(node.at("compute_status") == "configured");

  // The restart empties the provider's memory of shapes.
  box.Restart("mgmtd");
  const auto questions = [&] {
    return box.Calls("ListShapes").size() +
           box.Calls("GetAppCatalogListingResourceVersion").size() +
           box.Calls("CreateComputeCapacityReport").size();
  };
  const size_t asked = questions();
  CHECK(asked > 0);
  CHECK(PlanOf(box, types + FixedCluster(3)).at("changes").empty());
  CHECK(questions() == asked);

  const Json ended = PlanOf(box, FixedCluster(1)).at("changes").at(0).at("ended_nodes");
  REQUIRE(ended.size() == 2);
  CHECK_CONTAINS(box.Apply(FixedCluster(1)).err, "--prune");
  CHECK(box.Apply(FixedCluster(1), {"--prune"}).exit_code == 0);
  REQUIRE(Eventually([&] { return box.Nodes().size() == 1 && box.LiveInstances().size() == 1; }));
  const Json left = box.Nodes().at(0).at("hostname");
  CHECK(std::count(ended.begin(), ended.end(), left) == 0);
}

TEST_CASE("Clusters change without Slurm, but not with queues that Slurm cannot take") {
  const std::string types = ClusterText({PermanentQueue()});
  const Sandbox box({.cluster = types});
  const Json report = box.Mgmt({"configurations", "update-slurm"});
  CAPTURE(report.dump());
  CHECK(report.at("current") == true);
  CHECK(report.at("partitions").at(0).at("nodesets").at(0) == "fixed");
  CHECK(box.Exec({"mgmt", "configurations", "update-slurm", "--slurm-conf", "other.conf"})
            .exit_code == 1);

  // Slurm is asked for the jobs of any node that is to end, so there is none.
  box.Fault("no-capacity", {std::string("shape=") + kCpuShape});
  REQUIRE(box.Apply(types + FixedCluster(2), {"--no-wait"}).exit_code == 0);
  // slurm.conf of the site now defines a partition that the file also has.
  box.Shell("echo PartitionName=extra >>box/slurm/slurm.conf");
  const std::string more = ClusterText({PermanentQueue(), {"extra", {CpuType("extra", 1)}}});
  CHECK(box.Apply(more + FixedCluster(1), {"--prune"}).exit_code == 1);
  CHECK(box.Mgmt({"export"}).at("clusters").at(0).at("size") == 2);

  // With a slurm.conf that cannot be read, any question to Slurm would fail.
  box.Shell("echo Include /no/such/file >>box/slurm/slurm.conf");
  CHECK(box.Apply(types + FixedCluster(1), {"--prune"}).exit_code == 0);
  CHECK(box.Apply(types + FixedCluster(1)).exit_code == 1);
}

}  // namespace
}  // namespace mgmt::testing
