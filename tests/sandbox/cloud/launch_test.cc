#include "tests/sandbox/cloud/caller.h"

namespace mgmt::emulator::test {
namespace {

const json kH100Launch = {{"shape", "BM.GPU.H100.8"}, {"shapeConfig", nullptr}};
const json kPreemptible = {
    {"preemptibleInstanceConfig", {{"preemptionAction", {{"type", "TERMINATE"}}}}}};

json Merged(json first, const json& second) {
  first.update(second);
  return first;
}

TEST_CASE("A launch that OCI would refuse is refused, naming the cause") {
  Rig rig;
  json many_tags;
  for (int i = 0; i <= 10; ++i) many_tags[std::to_string(i)] = "";
  const auto patch = [](const char* text) { return json::parse(text); };
  const std::vector<std::tuple<json, int, std::string>> cases = {
      {{{"freeFormTags", json::object()}}, 400, "Unknown field freeFormTags"},
      {patch(R"({"shapeConfig": {"memoryInGbs": 8}})"), 400, "shapeConfig.memoryInGbs"},
      {patch(R"({"shapeConfig": {"ocpus": "4"}})"), 400, "must be a number"},
      {patch(R"({"shapeConfig": {"ocpus": 500}})"), 400, "Invalid ocpus"},
      {patch(R"({"shapeConfig": {"ocpus": 1.5}})"), 400, "Invalid ocpus"},
      {patch(R"({"shapeConfig": {"memoryInGBs": 257}})"), 400, "Invalid memoryInGBs"},
      {patch(R"({"shapeConfig": {"vcpus": 8}})"), 400, "not both"},
      {{{"shapeConfig", nullptr}}, 400, "needs shapeConfig"},
      {{{"shape", "BM.GPU.H100.8"}}, 400, "not flexible"},
      {{{"shape", "VM.Nothing"}}, 400, "Invalid shape"},
      {{{"availabilityDomain", nullptr}}, 400, "Missing availabilityDomain"},
      {{{"availabilityDomain", "Test:PHX-AD-3"}}, 400, "Invalid availabilityDomain"},
      {{{"compartmentId", "ocid1.compartment.oc1..other"}}, 404, "NotAuthorizedOrNotFound"},
      {{{"faultDomain", ""}}, 400, "faultDomain"},
      {{{"displayName", std::string(256, 'x')}}, 400, "255"},
      {{{"subnetId", "another"}}, 400, "differs"},
      {{{"capacityReservationId", "ocid1.x"}}, 400, "RelatedResource"},
      {{{"computeClusterId", "ocid1.x"}}, 400, "RelatedResource"},
      {{{"instanceConfigurationId", "ocid1.x"}}, 501, "instanceConfigurationId"},
      {patch(R"({"sourceDetails": {"imageId": "ocid1.x"}})"), 400, "RelatedResource"},
      {patch(R"({"sourceDetails": {"bootVolumeSizeInGBs": 49}})"), 400, "50 to 32768"},
      {patch(R"({"sourceDetails": {"bootVolumeVpusPerGB": 25}})"), 400, "multiple of 10"},
      {patch(R"({"createVnicDetails": {"subnetId": "ocid1.x"}})"), 400, "RelatedResource"},
      {patch(R"({"createVnicDetails": {"assignPublicIp": true}})"), 400, "Public IP"},
      {patch(R"({"createVnicDetails": {"hostnameLabel": "a_b"}})"), 400, "hostnameLabel"},
      {patch(R"({"createVnicDetails": {"privateIp": "10.64.0.1"}})"), 400, "privateIp"},
      {patch(R"({"platformConfig": {"type": "INTEL_VM"}})"), 400, "must be AMD_VM"},
      {patch(R"({"platformConfig": {"type": "AMD_VM", "numaNodesPerSocket": "NPS1"}})"), 400,
       "Unknown field platformConfig.numa"},
      {patch(R"({"agentConfig": {"pluginsConfig": [{"name": "x"}]}})"), 400, "desiredState"},
      {patch(R"({"freeformTags": {"a.b": "c"}})"), 400, "period"},
      {{{"freeformTags", many_tags}}, 400, "more than 10"},
      {{{"freeformTags", {{"a", std::string(257, 'x')}}}}, 400, "256"},
      {patch(R"({"metadata": {"a": 1}})"), 400, "must be a string"},
      {patch(R"({"metadata": {"user_data": "#!/bin/sh"}})"), 400, "base64"},
      {{{"metadata", {{"user_data", std::string(32'000, 'A')}}}}, 400, "32000"},
      {Merged(kH100Launch, kPreemptible), 400, "bare metal"},
  };
  for (const auto& [change, status, cause] : cases) {
    const Answer answer = rig.TryLaunch(change);
    CHECK_CONTAINS(answer.text, cause);
    CHECK(answer.status == status);
  }
  for (const std::string& body : {std::string("{"), std::string("[]"), std::string(100'000, '[')}) {
    CHECK(rig.Send({"POST", kInstances, body}).body["code"] == "CannotParseRequest");
  }
  CHECK(rig.cloud->Instances().empty());
}

TEST_CASE("An instance has what its launch asked for, and defaults for the rest") {
  Rig rig;
  const json asked = Merged(
      kPreemptible,
      {{"displayName", "cpu-1"},
       {"faultDomain", "FAULT-DOMAIN-2"},
       {"freeformTags", {{"owner", "me"}}},
       {"platformConfig", {{"type", "AMD_VM"}, {"isSymmetricMultiThreadingEnabled", false}}}});
  Answer answer = rig.TryLaunch(asked);
  CHECK(answer.body["lifecycleState"] == "PROVISIONING");
  CHECK(answer.body["shapeConfig"]["memoryInGBs"] == 48);
  for (const auto& [key, value] : asked.items()) CHECK(answer.body[key] == value);
  CHECK(rig.cloud->Instances() ==
        json::array({Merged(answer.body, {{"lifecycleState", "RUNNING"}})}));
  CHECK(rig.Get("/20160918/workRequests/" + answer.headers["opc-work-request-id"]).body["status"] ==
        "SUCCEEDED");
}

TEST_CASE("A retry token makes a repeat harmless until it is forgotten") {
  Rig rig;
  const Pairs token = {{"opc-retry-token", "t"}};
  const json id = rig.TryLaunch(json::object(), token).body["id"];
  CHECK(rig.TryLaunch(json::object(), token).body["id"] == id);
  CHECK(rig.TryLaunch(kH100Launch, token).body["code"] == "InvalidatedRetryToken");
  CHECK(rig.TryLaunch(kH100Launch, {{"opc-retry-token", std::string(65, 't')}}).status == 400);
  rig.Fault("token-ignores-body");
  CHECK(rig.TryLaunch(kH100Launch, token).body["id"] == id);
  CHECK(rig.cloud->Instances().size() == 1);
  rig.Fault("expire-retry-tokens");
  CHECK(rig.TryLaunch(json::object(), token).status == 200);
  CHECK(rig.cloud->Instances().size() == 2);
}

TEST_CASE("A retry token repeats a refusal only when the switch says so") {
  const bool replays = GENERATE(false, true);
  Rig rig;
  if (replays) rig.Fault("token-replays-failure");
  rig.Fault("no-capacity", {{"shape", kFlex}});
  CHECK(rig.TryLaunch(json::object(), {{"opc-retry-token", "t"}}).status == 500);
  rig.Fault("clear");
  CHECK(rig.TryLaunch(json::object(), {{"opc-retry-token", "t"}}).status == (replays ? 500 : 200));
}

TEST_CASE("A compute cluster takes RDMA shapes in its own domain, and is deleted only when empty") {
  Rig rig;
  const std::string clusters = "/20160918/computeClusters";
  const std::string id =
      rig.Post(clusters, {{"compartmentId", kCompartment}, {"availabilityDomain", kDomain}})
          .body["id"];
  const json member = Merged(kH100Launch, {{"computeClusterId", id}});
  CHECK_CONTAINS(rig.TryLaunch({{"computeClusterId", id}}).text, "no RDMA");
  CHECK(rig.TryLaunch(Merged(member, {{"availabilityDomain", kOtherDomain}})).status == 400);
  const std::string instance = rig.Launch(member);
  rig.Launch();
  CHECK(rig.Get(kInstances + kInCompartment + "&computeClusterId=" + id).body.size() == 1);
  CHECK(rig.Send({"DELETE", clusters + "/" + id}).status == 409);
  rig.Terminate(instance);
  CHECK(rig.Send({"DELETE", clusters + "/" + id}).status == 204);
  CHECK(rig.Get(clusters + kInCompartment).body["items"][0]["lifecycleState"] == "DELETED");
  CHECK(rig.TryLaunch(member).status == 400);
}

TEST_CASE("A hostname label is taken for as long as its instance lives") {
  Rig rig;
  const auto labelled = [](const char* label) {
    return json{{"createVnicDetails", {{"hostnameLabel", label}}}};
  };
  const std::string first = rig.Launch(labelled("gpu-1"));
  CHECK_CONTAINS(rig.TryLaunch(labelled("GPU-1")).text, "already used");
  rig.Terminate(first);
  const std::string second = rig.Launch(labelled("gpu-1"));
  rig.Fault("hold-hostnames", {{"seconds", "600"}});
  rig.Terminate(second);
  CHECK(rig.TryLaunch(labelled("gpu-1")).status == 400);
}

TEST_CASE("All that a cluster file names comes to exist, and a subnet has its stated size") {
  Rig rig;
  Must(rig.cloud->DeclareClusterFile(json::parse(R"({"queues": [{"instance_types": [{
    "shape": "VM.Standard.E5.Flex", "instance_pool_ocpus": "8", "availability_domain": "A",
    "target_compartment_id": "ocid1.c", "image_id": "ocid1.i", "marketplace_listing": null,
    "private_subnet_id": "ocid1.s", "private_subnet": "172.16.0.0/30",
    "fallback": [{"availability_domain": "B", "compute_cluster_id": "ocid1.cc",
                  "capacity_reservation_id": "ocid1.r"}]}]}]})")));
  rig.Fault("service-limit", {{"shape", kFlex}, {"instances", "3"}});
  CHECK(rig.Get("/20190729/services/compute/limits/standard-e5-core-count/resourceAvailability"
                "?compartmentId=ocid1.c&availabilityDomain=A")
            .body["available"] == 24);
  const json launch = Merged(kH100Launch, json::parse(R"({
    "availabilityDomain": "B", "compartmentId": "ocid1.c", "computeClusterId": "ocid1.cc",
    "capacityReservationId": "ocid1.r", "sourceDetails": {"imageId": "ocid1.i"},
    "createVnicDetails": {"subnetId": "ocid1.s"}})"));
  CHECK(rig.Get("/20160918/subnets/ocid1.s").body["cidrBlock"] == "10.65.0.0/30");
  const std::string only = rig.Launch(launch);
  CHECK(rig.State(only) == "RUNNING");
  CHECK(rig.State(rig.Launch(launch)) == "TERMINATED");
  rig.Terminate(only);
  CHECK(rig.State(rig.Launch(launch)) == "RUNNING");
  CHECK_CONTAINS(rig.cloud->DeclareSubnet("ocid1.t", "10.0.0/8").message(), "not a CIDR");
}

TEST_CASE("Every listed shape can be launched as its listing describes it") {
  Rig rig;
  const std::vector<json> pages = rig.Pages("/20160918/shapes" + kInCompartment + "&limit=25");
  CHECK(pages.size() > 1);
  for (const json& page : pages) {
    for (const json& shape : page) {
      json patch = {{"shape", shape["shape"]}, {"shapeConfig", nullptr}};
      if (shape["isFlexible"]) patch["shapeConfig"]["ocpus"] = shape["ocpuOptions"]["max"];
      if (shape.contains("platformConfigOptions")) {
        patch["platformConfig"]["type"] = shape["platformConfigOptions"]["type"];
      }
      rig.Launch(patch);
    }
  }
}

}  // namespace
}  // namespace mgmt::emulator::test
