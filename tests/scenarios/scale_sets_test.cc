// Permanent clusters in a cloud that is slow or fails, against the emulator alone.
#include "tests/scenarios/permanent.h"

namespace mgmt::testing::permanent {
namespace {

SandboxOptions CloudAlone() { return {.cluster = SiteText() + kZoneText, .flags = {"--no-slurm"}}; }

void AwaitCause(const Sandbox& box, const std::string& cluster, const std::string& cause) {
  AwaitText([&] { return Query(box, "clusters get " + cluster).dump(); }, cause);
}

TEST_CASE("A deletion outlasts slow terminations and a crash, and leaves nothing", "[sets]") {
  const Sandbox box(CloudAlone());
  const Words types = {"rdma", "network", "gb"};
  for (const std::string& type : types) {
    Do(box, absl::StrCat("clusters create --count 2 --cluster ", type, " --instancetype ", type));
  }
  REQUIRE(Eventually([&] { return ZoneRecords(box).size() == 6; }));
  box.Fault("slow-terminate", {"seconds=6"});
  for (const std::string& type : types) Do(box, "clusters delete --no-wait --cluster " + type);
  REQUIRE(Eventually([&] { return Where(box.Instances(), "/lifecycleState", "RUNNING").empty(); }));
  box.Kill("mgmtd");
  CHECK(!CloudResources(box).at("computeClusters").empty());

  box.Start("mgmtd");
  Do(box, "wait");
  CheckNothingIsLeft(box);
  CHECK(box.Instances().size() == 6);
}

TEST_CASE("Cluster networks that hang or fail delay no other, and are cleaned up", "[sets]") {
  const Sandbox box(CloudAlone());
  box.Fault("cluster-network-hangs", {"name=hung"});
  box.Fault("cluster-network-fails", {"name=failed"});
  const std::string create = "clusters create --count 2 --instancetype network --cluster ";
  Do(box, create + "hung --no-wait");
  Do(box, create + "failed --no-wait");
  AwaitCalls(box, "CreateClusterNetwork", 2);
  AwaitCause(box, "failed", "No RDMA network has room");
  const Output healthy = Try(box, create + "healthy");
  CHECK(healthy.exit_code == 0);
  // Whatever held it up would be named there.
  CHECK(healthy.err.empty());
  CHECK(Each(box.LiveInstances(), "/freeformTags/mgmt_cluster") ==
        std::multiset<std::string>{"healthy", "healthy"});

  CHECK(Eventually([&] {
    return Each(CloudResources(box).at("instanceConfigurations"), "/freeformTags/mgmt_cluster") ==
           std::multiset<std::string>{"healthy", "hung"};
  }));
  CHECK(Query(box, "clusters get hung").at("state") != "ready");
  for (const std::string name : {"hung", "failed", "healthy"}) {
    Do(box, "clusters delete --timeout 60 --cluster " + name);
  }
  CheckNothingIsLeft(box);
}

TEST_CASE("A record whose removal fails is removed after a crash, and others stay", "[sets]") {
  const Sandbox box(CloudAlone());
  const Json foreign = {{"operation", "ADD"},
                        {"domain", "printer.hpc.local"},
                        {"rtype", "A"},
                        {"rdata", "10.0.0.9"},
                        {"ttl", 60}};
  CallCloud(box, "PATCH", "/zones/ocid1.dns-zone.oc1.phx.aaaaaaaaexample/records",
            {{"items", Json::array({foreign})}}, "20180115");
  Do(box, "clusters create --cluster c --count 2 --instancetype plain --names a,b");
  REQUIRE(Eventually([&] { return ZoneRecords(box).size() == 3; }));
  auto records = ZoneRecords(box);
  box.Fault("dns-fails", {"change=REMOVE"});
  Do(box, "nodes terminate --nodes a --no-wait");
  AwaitLive(box, 1);
  const auto failures = [&] { return Where(box.Calls("PatchZoneRecords"), "/status", 503).size(); };
  REQUIRE(Eventually([&] { return failures() >= 2 && box.Nodes().size() == 1; }));
  box.Kill("mgmtd");
  const size_t before_crash = failures();
  box.Start("mgmtd");
  REQUIRE(Eventually([&] { return failures() > before_crash; }));
  CHECK(ZoneRecords(box) == records);

  box.Fault("clear");
  records.erase("a.hpc.local");
  CHECK(Eventually([&] { return ZoneRecords(box) == records; }, kPatience));
}

TEST_CASE("A pool that got half its members says why, still removes one, and is set right",
          "[short-pool]") {
  const Sandbox box(CloudAlone());
  box.Fault("no-capacity", {absl::StrCat("shape=", kCpuShape), "after=2"});
  Do(box, "clusters create --cluster c --count 4 --instancetype pool --no-wait");
  AwaitCause(box, "c", "Out of host capacity");
  REQUIRE(Eventually([&] { return Each(NodesOf(box, "c"), "/status").count("running") == 2; }));

  const Json nodes = Where(NodesOf(box, "c"), "/status", "running");
  Do(box, "nodes terminate --timeout 60 --nodes " + Column(nodes, "hostname").at(0));
  CHECK(Column(box.LiveInstances(), "id") == Words{Column(nodes, "ocid").at(1)});

  box.Fault("clear");
  Do(box, "breaker reset pool");
  // The daemon lets about two minutes pass before it believes that members are missing.
  CHECK(box.Exec({"mgmt", "wait"}, absl::Minutes(6)).exit_code == 0);
  Json sizes;
  for (const Json& call : box.Calls("UpdateInstancePool")) sizes.push_back(call["request"]["size"]);
  CHECK(sizes == Json::array({1, 3}));
  CHECK(box.LiveInstances().size() == 3);
  CHECK(CloudResources(box).at("instancePools").at(0).at("size") == 3);
  Do(box, "clusters delete");
  CheckNothingIsLeft(box);
}

}  // namespace
}  // namespace mgmt::testing::permanent
