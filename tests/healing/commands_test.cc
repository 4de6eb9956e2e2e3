// The commands about health, on a cluster whose repairs wait for them.
#include <map>

#include "tests/fixture/permanent_site.h"

namespace mgmt::testing::permanent {
namespace {

Json OnlyNode(const Sandbox& box, const std::string& node) {
  return Query(box, "nodes list --columns EVERY --fields hostname=" + node).at(0);
}

void AwaitHealthState(const Sandbox& box, const std::string& node, const std::string& state) {
  CAPTURE(node, state);
  REQUIRE(Eventually([&] { return OnlyNode(box, node).at("health_state") == state; }, kPatience));
}

void CheckRequestedChecks(const Sandbox& box) {
  const Json checked =
      Json::parse(Do(box, "nodes healthchecks --nodes a1 --type all --format json"));
  const Json& results = checked.at(0).at("results");
  CHECK(Column(results, "verdict") == Words(3, "passed"));
  CHECK(results.at(1).at("figures").at(0).at("value") > 0);
  CHECK(results.at(2).at("partner") == "a2");
  CHECK(OnlyNode(box, "a1").at("multi_node_healthcheck_status") == "Healthy");
  CHECK_CONTAINS(Do(box, "health outliers"), "allreduce_bus");
  CheckRefused(box, "nodes healthchecks --nodes a1 --type all --exclude-node a9", "a9");
}

void CheckOrderedRepair(const Sandbox& box) {
  box.Fault("xid", {"node=a1", "code=119"});
  AwaitHealthState(box, "a1", "faulty");
  CheckRefused(box, "nodes healthchecks --nodes a[1-2]", "failed: a1");
  CheckRefused(box, "nodes resume --nodes a1", "mgmt nodes admit");
  CHECK(OnlyNode(box, "a1").at("healthcheck_recommendation") == "Reset_GPU");
  CHECK(Query(box, "status").at("usable_gpus") == 8);
  CHECK_CONTAINS(box.Metrics(), "mgmt_faulty_nodes{check=\"xid\"} 1");
  const Json listed = Query(box, "recommendations list");
  CHECK(listed.at("actions") == Json{{"reset-gpus", "a1"}});
  CHECK(listed.at("free_hosts").at(0).at("shape") == kGpuShape);
  CHECK_CONTAINS(Do(box, "recommendations run --dry-run"), "Reset the GPUs: a1");
  CHECK(box.Events("RepairOrdered").empty());
  Do(box, "recommendations run --nodes a1");
  AwaitHealthState(box, "a1", "healthy");
  CHECK_CONTAINS(box.Metrics(), "mgmt_remedies_total{remedy=\"reset-gpus\"} 1");
}

void CheckHoldAndAdmit(const Sandbox& box) {
  CheckRefused(box, "nodes hold --nodes a2 --for 31d", "30d", 2);
  Do(box, "nodes hold --nodes a2 --for 2h --reason ticket-7");
  REQUIRE(
      Eventually([&] { return absl::StrContains(box.NodeReason("a2"), "ticket-7"); }, kPatience));
  CheckRefused(box, "nodes admit --nodes a2", "mgmt nodes release");
  box.Fault("xid", {"node=a2", "code=119"});
  REQUIRE(Eventually([&] { return OnlyNode(box, "a2").at("fault") == "xid 119"; }, kPatience));
  Do(box, "nodes release --nodes a2");
  AwaitHealthState(box, "a2", "faulty");
  CHECK_CONTAINS(Do(box, "nodes admit --nodes a2"), "119");
  AwaitHealthState(box, "a2", "warning");
  CHECK_CONTAINS(Do(box, "health resume"), "has not stopped");
  CheckRefused(box, "health resume --cluster trian", "train");
}

TEST_CASE("Nodes are checked, repaired, held, admitted and given back by command", "[commands]") {
  const Sandbox box({.cluster = SiteText() + "health: {repair: report}\n"});
  if (!box.has_namespaces()) {
    WARN("skipped: permanent nodes need namespaces");
    return;
  }
  Do(box, "clusters create --cluster train --instancetype rdma --count 2 --names a1,a2");
  for (const char* node : {"a1", "a2"}) AwaitHealthState(box, node, "healthy");
  CHECK(Query(box, "health").at("nodes").empty());
  CheckRequestedChecks(box);
  CheckOrderedRepair(box);
  CheckHoldAndAdmit(box);

  const std::string job = box.Sbatch({"--nodelist=a2"}, box.UntilFile("never"));
  box.AwaitJob(job, "RUNNING");
  const Json doomed = OnlyNode(box, "a2");
  CheckRefused(box, "nodes tag-and-terminate --nodes a2", "jobs run on a2");
  CHECK(box.Events("HostReported").empty());
  CHECK_CONTAINS(Do(box, "nodes tag-and-terminate --nodes a2 --force"), "size of train is lowered");
  for (const Json& instance : box.Instances()) {
    const bool is_tagged = absl::StrContains(instance.dump(), "\"unhealthy\"");
    CHECK(is_tagged == (instance.at("id") == doomed.at("ocid")));
  }
  const Json history = box.Mgmt({"nodes", "history", doomed.at("serial").get<std::string>()});
  CHECK(!history.at("reported_bad_at").is_null());
  std::map<std::string, std::string> actors;
  for (const Json& entry : history.at("entries")) actors[entry.at("reason")] = entry.at("actor");
  for (const char* reason : {"Measured", "Fault", "Terminated"}) CHECK(actors.at(reason).empty());
  for (const char* reason : {"Held", "HostReported"}) CHECK(!actors.at(reason).empty());
}

}  // namespace
}  // namespace mgmt::testing::permanent
