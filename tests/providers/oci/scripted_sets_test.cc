// What OCI may do with sets and fabrics, and the emulator does not.
#include "absl/time/clock.h"
#include "tests/providers/oci/fixtures.h"

namespace mgmt::oci {
namespace {

ScaleSetRef ScriptedSet(v1::Form form) { return {"train-set", form, TestOffer(), "small", "set"}; }

TEST_CASE("A set waits until OCI shows its new template") {
  ScriptedServer server(std::vector<Canned>{{200, "[]"},
                                            {200, "[]"},
                                            {200, R"({"id": "made"})"},
                                            {404},
                                            {404},
                                            {200, "{}"},
                                            {200, R"({"id": "set"})"}});
  Driver driver(server);
  CHECK(driver.Succeed(EnsureScaleSet{ScriptedSet(v1::INSTANCE_POOL), "train", "", 1, "token"}) ==
        "set");
  CHECK(driver.total_delay > absl::ZeroDuration());
  CHECK(TextOf(ParseJson(server.received().back().body), "instanceConfigurationId") == "made");
}

TEST_CASE("A new set that OCI does not show at first has not ended") {
  ScriptedServer server(
      std::vector<Canned>{{404},
                          {200, "[]"},
                          {200, R"({"id": "set", "lifecycleState": "PROVISIONING", "size": 2})"},
                          {200, "[]"}});
  CHECK(Driver(server).Succeed(ReadScaleSet{ScriptedSet(v1::INSTANCE_POOL)}).phase() ==
        v1::ScaleSetState::CHANGING);
}

TEST_CASE("A reply that lacks the set's size, state or pool changes nothing") {
  ScriptedServer server(
      std::vector<Canned>{{200, R"({"id": "set", "lifecycleState": "RUNNING"})"},
                          {200, R"({"id": "set", "size": 2})"},
                          {200, R"({"id": "set", "lifecycleState": "RUNNING"})"}});
  Driver driver(server);
  for (const v1::Form form : {v1::INSTANCE_POOL, v1::INSTANCE_POOL, v1::CLUSTER_NETWORK}) {
    CHECK(driver.Fail(DeleteScaleSet{ScriptedSet(form)}).kind == Kind::kUnknownOutcome);
  }
  CHECK(driver.Fail(DeleteScaleSet{ScriptedSet(v1::INSTANCES)}).kind == Kind::kInvalid);
  CHECK(server.received().size() == 3);
}

TEST_CASE("A detach that the pool does not show yet is repeated with the same token") {
  ScriptedServer server([](const Received& request) -> Canned {
    if (request.method == "POST") return {202};
    if (absl::StrContains(request.target, "/instances"))
      return {200, R"([{"id": "a", "state": "Running"}])"};
    return {200, R"({"id": "set", "lifecycleState": "RUNNING", "size": 1})", {{"etag", "1"}}};
  });
  Driver driver(server);
  for (int round = 0; round < 3; ++round)
    driver.Succeed(RemoveMember{ScriptedSet(v1::INSTANCE_POOL), "a"});
  const std::vector<Received> received = server.received();
  const auto token = [&](int round) {
    return received.at(3 * round + 2).headers.at("opc-retry-token");
  };
  // A token's period may end once during the test.
  CHECK((token(0) == token(1) || token(1) == token(2)));
}

TEST_CASE("Resizing another's GPU memory cluster stops its own scaling") {
  ScriptedServer server(std::vector<Canned>{
      {200,
       R"({"id": "set", "lifecycleState": "ACTIVE", "size": 18,
                "gpuMemoryClusterScaleConfig": {"isUpsizeEnabled": true, "targetSize": 18}})",
       {{"etag", "7"}}},
      {200,
       R"({"items": [{"id": "a", "lifecycleState": "RUNNING"}, {"id": "b", "lifecycleState": "TERMINATED"}]})"},
      {200, "{}"}});
  Driver(server).Succeed(ResizeScaleSet{ScriptedSet(v1::MEMORY_CLUSTERS), 1});
  CHECK(server.received().back().headers.at("if-match") == "7");
  CHECK(
      server.received().back().body ==
      R"({"gpuMemoryClusterScaleConfig":{"isDownsizeEnabled":false,"isUpsizeEnabled":false},"size":1})");
}

TEST_CASE("A cluster network's vague error gives way to the cause on its pool") {
  ScriptedServer server(std::vector<Canned>{
      {200, R"({"id": "set", "instancePools": [{"id": "pool"}]})"},
      {200,
       R"([{"id": "outer", "operationType": "CreateClusterNetwork", "timeAccepted": "2020-01-01T00:00:02Z"}])"},
      {200,
       R"([{"id": "inner", "operationType": "LaunchInstancesInPool", "timeAccepted": "2020-01-01T00:00:01Z"}])"},
      {200, R"([{"code": "InternalError", "message": "The pool failed"}])"},
      {200, R"([{"code": "LimitExceeded", "message": "gpu-h100-count"}])"}});
  const LaunchVerdict verdict =
      Driver(server).Succeed(ExplainScaleSet{ScriptedSet(v1::CLUSTER_NETWORK), absl::Now()});
  CHECK(verdict.cause.kind == Kind::kServiceLimit);
  CHECK_CONTAINS(server.received().back().target, "/workRequests/inner/errors");
}

TEST_CASE("A fabric that says AVAILABLE is not unused while a set is on it") {
  ScriptedServer server(std::vector<Canned>{
      {200, R"({"items": [{"id": "a", "lifecycleState": "AVAILABLE", "availableHostCount": 18},
                          {"id": "b", "lifecycleState": "AVAILABLE", "availableHostCount": 18},
                          {"id": "c", "lifecycleState": "AVAILABLE", "healthyHostCount": 17}]})"},
      {200, R"({"items": [{"id": "x", "lifecycleState": "CREATING", "gpuMemoryFabricId": "a"},
                          {"id": "y", "lifecycleState": "ACTIVE"},
                          {"id": "z", "lifecycleState": "DELETED", "gpuMemoryFabricId": "c"}]})"},
      {200, R"({"id": "y", "gpuMemoryFabricId": "b"})"}});
  const std::vector<v1::Fabric> fabrics = Driver(server).Succeed(ListFabrics{kScope});
  REQUIRE(fabrics.size() == 3);
  CHECK(!fabrics[0].unused());
  CHECK(!fabrics[1].unused());
  CHECK(fabrics[2].unused());
  CHECK(fabrics[2].free_hosts() == 17);
  CHECK_CONTAINS(server.received().front().target, "compartmentId=ocid1.tenancy.oc1..t");
}

}  // namespace
}  // namespace mgmt::oci
