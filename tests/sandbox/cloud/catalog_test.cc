#include "tests/sandbox/cloud/sets.h"

namespace mgmt::emulator::test {
namespace {

const std::string kImages = "/20160918/images";
const std::string kZone = "ocid1.dns-zone.oc1.phx.test";

json Booting(const std::string& image) {
  json patch = Metal(kH100);
  patch["sourceDetails"]["imageId"] = image;
  return patch;
}

Answer Import(Rig& rig, const std::string& url) {
  return rig.Post(
      kImages, {{"compartmentId", kCompartment},
                {"imageSourceDetails", {{"sourceType", "objectStorageUri"}, {"sourceUri", url}}}});
}

json Change(const std::string& operation, const std::string& domain, const std::string& address) {
  return {{"operation", operation},
          {"domain", domain},
          {"rtype", "A"},
          {"rdata", address},
          {"ttl", 30}};
}

Answer PatchZone(Rig& rig, const std::vector<json>& items, const std::string& zone = kZone) {
  return rig.Send({"PATCH", "/20180115/zones/" + zone + "/records", json{{"items", items}}.dump()});
}

Ids ZoneLines(Rig& rig) {
  Ids lines;
  for (const json& page : rig.Pages("/20180115/zones/" + kZone + "/records?limit=1")) {
    for (const json& record : page.at("items"))
      lines.push_back(record.value("domain", "") + " " + record.value("rdata", ""));
  }
  return lines;
}

TEST_CASE("An imported image boots a GPU shape only once that is added") {
  Rig rig;
  CHECK(Import(rig, "file:///image").status == 400);
  const Answer started = Import(rig, "https://objects.example/n/a/b/c/o/image");
  CHECK(started.body["lifecycleState"] == "IMPORTING");
  const std::string path = kImages + "/" + IdOf(started);
  REQUIRE(Eventually([&] { return rig.Get(path).body["lifecycleState"] == "AVAILABLE"; }));
  CHECK_CONTAINS(rig.TryLaunch(Booting(IdOf(started))).text, "is not valid for image");
  CHECK(rig.Send({"PUT", path + "/shapes/BM.None", "{}"}).status == 400);
  CHECK(rig.Send({"PUT", path + "/shapes/" + kH100, "{}"}).status == 200);
  CHECK_CONTAINS(rig.Get(path + "/shapes").text, kH100);
  rig.Launch(Booting(IdOf(started)));
  const json images = rig.Get(kImages + kInCompartment).body;
  REQUIRE(images.size() == 2);
  CHECK(images[0]["compartmentId"] == kCompartment);
  CHECK(images[1]["compartmentId"].is_null());

  rig.Fault("import-fails");
  const Answer failing = Import(rig, "https://objects.example/n/a/b/c/o/text");
  const std::string errors =
      "/20160918/workRequests/" + failing.headers.at("opc-work-request-id") + "/errors";
  CHECK(Eventually([&] { return rig.Get(errors).body.size() == 1; }));
  CHECK(rig.TryLaunch(Booting(IdOf(failing))).status == 400);
}

TEST_CASE("A listing's image needs a subscription, made from an unchanged agreement") {
  Rig rig;
  const std::string version =
      "/20160918/appCatalogListings/"
      "ocid1.appcataloglisting.oc1..aaaaaaaahz2xiwfcsbebmqg7sp6lhdt6r2vsjro5jfukkl5cntlqvfhkbzaq"
      "/resourceVersions/Oracle-Linux-8.10-2025.06.17-0-RHCK-OFED-24.10-1.1.4.0-2025.07.19-0";
  CHECK(rig.Get(version + "1").status == 404);
  const json launch = Booting(rig.Get(version).body.value("listingResourceId", ""));
  CHECK_CONTAINS(rig.TryLaunch(launch).text, "no subscription");
  json agreement = rig.Get(version + "/agreements").body;
  agreement["compartmentId"] = kCompartment;
  json altered = agreement;
  altered["timeRetrieved"] = "2020-01-01T00:00:00Z";
  CHECK(rig.Post("/20160918/appCatalogSubscriptions", altered).status == 400);
  CHECK(rig.Post("/20160918/appCatalogSubscriptions", agreement).status == 200);
  rig.Launch(launch);
}

TEST_CASE("A patch of a zone changes exactly its records, or none") {
  Rig rig;
  rig.cloud->DeclareZone(kZone, "hpc.local");
  const json first = Change("ADD", "GPU-1.hpc.local.", "10.0.0.1");
  CHECK(PatchZone(rig, {first, first, Change("ADD", "gpu-2.hpc.local", "10.0.0.2")}).status == 200);
  const json removal = Change("REMOVE", "gpu-1.hpc.local", "10.0.0.1");
  CHECK(PatchZone(rig, {removal, Change("ADD", "gpu-3.other.local", "10.0.0.3")}).status == 400);
  CHECK(PatchZone(rig, {removal, Change("ADD", "gpu-3.hpc.local", "10.0.3")}).status == 400);
  CHECK(PatchZone(rig, {removal, Change("REQUIRE", "gpu-2.hpc.local", "10.0.0.9")}).status == 412);
  CHECK(PatchZone(rig, {Change("REMOVE", "gpu-2.hpc.local", "10.0.0.9")}).status == 200);
  CHECK(ZoneLines(rig) == Ids{"gpu-1.hpc.local 10.0.0.1", "gpu-2.hpc.local 10.0.0.2"});

  rig.Fault("dns-fails", {{"change", "REMOVE"}, {"count", "1"}});
  rig.Fault("dns-batch", {{"max", "1"}});
  CHECK(PatchZone(rig, {first, first}).status == 400);
  CHECK(PatchZone(rig, {first}).status == 200);
  CHECK(PatchZone(rig, {removal}).status == 503);
  CHECK(PatchZone(rig, {removal}).status == 200);
  CHECK(ZoneLines(rig) == Ids{"gpu-2.hpc.local 10.0.0.2"});

  CHECK(PatchZone(rig, {first}, "ocid1.subnet.oc1..x").status == 404);
  CHECK(PatchZone(rig, {first}, "ocid1.dns-zone.oc1..new").status == 200);
  CHECK(rig.cloud->Resources()["dnsRecords"].size() == 2);
}

TEST_CASE("An event rule can be turned off, and rules come at most 50 to a page") {
  Rig rig;
  const std::string rules = "/20181201/rules";
  json body = json::parse(R"({
    "displayName": "launches", "isEnabled": true, "condition": "{}", "freeformTags": {"a": "b"},
    "actions": {"actions": [{"actionType": "FAAS", "isEnabled": true}]}})");
  body["compartmentId"] = kCompartment;
  const std::string id = IdOf(rig.Post(rules, body));
  CHECK(rig.Send({"PUT", rules + "/" + id, R"({"isEnabled": false})"}).status == 200);
  CHECK(rig.Get(rules + kInCompartment + "&limit=51").status == 400);
  const json listed = rig.Get(rules + kInCompartment + "&limit=50").body.at(0);
  CHECK(listed["isEnabled"] == false);
  CHECK(listed["lifecycleState"] == "INACTIVE");
  CHECK(listed["freeformTags"] == body["freeformTags"]);
}

TEST_CASE("A capacity report shows shortages and the fabrics' free hosts") {
  Rig rig({.fabrics_per_domain = 2});
  const auto report = [&](const std::string& shape, const std::string& compartment = kTenancy) {
    json body = {{"compartmentId", compartment}, {"availabilityDomain", kDomain}};
    body["shapeAvailabilities"][0]["instanceShape"] = shape;
    return rig.Post("/20160918/computeCapacityReports", body).body["shapeAvailabilities"][0];
  };
  CHECK(report(kH100, kCompartment).is_null());
  CHECK(report(kH100)["availabilityStatus"] == "AVAILABLE");
  CHECK(report(kH100)["availableCount"].is_null());
  CHECK(report(kGb200)["availableCount"] == 36);
  rig.Fault("no-capacity", {{"shape", kH100}, {"after", "1"}});
  CHECK(report(kH100)["availableCount"] == 1);
  rig.Launch(Metal(kH100));
  CHECK(report(kH100)["availabilityStatus"] == "OUT_OF_HOST_CAPACITY");
}

TEST_CASE("A cluster file gets its fabrics, its zone and a public subnet for login nodes") {
  Rig rig({.fabrics_per_domain = 0});
  Must(rig.cloud->DeclareClusterFile(json::parse(R"({
    "queues": [{"name": "q", "instance_types": [
      {"name": "gb", "shape": "BM.GPU.GB300.4", "availability_domain": "Test:PHX-AD-3"}]}],
    "login": [{"name": "door", "private_subnet_id": "ocid1.subnet.oc1..public"}],
    "clusters": [
      {"name": "a", "instance_type": "gb", "racks": [{"fabric": "ocid1.computegpumemoryfabric.oc1..a"}]},
      {"name": "b", "instance_type": "gb", "size": "19"}, {"instance_type": 3}, "nonsense"],
    "dns": {"zone_id": "ocid1.dns-zone.oc1.phx.test", "domain": "hpc.local"}})")));
  const json fabrics = rig.cloud->Resources()["gpuMemoryFabrics"];
  REQUIRE(fabrics.size() == 3);
  CHECK(fabrics[0]["id"] == "ocid1.computegpumemoryfabric.oc1..a");
  CHECK_CONTAINS(PatchZone(rig, {Change("ADD", "a.b", "10.0.0.1")}).text,
                 "not in the zone hpc.local");
  const std::string id =
      rig.Launch({{"createVnicDetails",
                   {{"subnetId", "ocid1.subnet.oc1..public"}, {"assignPublicIp", true}}}});
  const json attachment =
      rig.Get("/20160918/vnicAttachments" + kInCompartment + "&instanceId=" + id).body.at(0);
  CHECK(rig.Get("/20160918/vnics/" + attachment.value("vnicId", "")).body["publicIp"] ==
        "192.0.2.1");
}

}  // namespace
}  // namespace mgmt::emulator::test
