#include "tests/sandbox/cloud/sets.h"

#include <set>

namespace mgmt::emulator::test {
namespace {

json FabricOf(Rig& rig, const Set& rack) {
  return rig
      .Get(std::string("/20160918/computeGpuMemoryFabrics?compartmentId=") + kTenancy +
           "&computeGpuMemoryFabricId=" + rack.Read().value("gpuMemoryFabricId", ""))
      .body.at("items")
      .at(0);
}

TEST_CASE("Each form of set launches from its template, grows, and leaves nothing behind") {
  const std::string form = GENERATE(kPools, kNetworks, kRacks);
  const bool vanishes = GENERATE(false, true);
  CAPTURE(form, vanishes);
  Rig rig;
  if (vanishes) rig.Fault("hide-deleted");
  const Set set(rig, form, 2);
  CHECK(set.created.body.at("lifecycleState") == (form == kRacks ? "CREATING" : "PROVISIONING"));
  CHECK(set.created.headers.contains("opc-work-request-id") == (form != kPools));
  REQUIRE(set.Settles());
  const std::string etag = rig.Get(set.pool_path).headers.at("etag");
  CHECK(set.Resize(3, {{"if-match", etag}}).status == 200);
  CHECK(set.Resize(4, {{"if-match", etag}}).status == 412);
  REQUIRE(set.Settles());
  const Ids members = set.Members();
  REQUIRE(members.size() == 3);
  const json member = rig.Get(kInstances + "/" + members[2]).body;
  CHECK(member["lifecycleState"] == "RUNNING");
  CHECK(member["instanceConfigurationId"] == set.configuration);
  CHECK(member["metadata"]["user_data"] == "IyE=");
  CHECK(member["freeformTags"]["owner"] == "test");
  CHECK(member["freeformTags"].contains(form == kRacks ? "oci:compute:gpumemorycluster"
                                                       : "oci:compute:instancepool"));
  CHECK(rig.cloud->Resources()["instancePools"].size() == (form == kRacks ? 0U : 1U));

  CHECK(set.Delete().status == 204);
  for (const std::string& id : members) CHECK(rig.State(id) == "TERMINATED");
  CHECK(rig.Get(set.path).status == (vanishes ? 404 : 200));
  const json listed = rig.Get(form + kInCompartment).body;
  CHECK((form == kRacks ? listed["items"] : listed).size() == (vanishes ? 0U : 1U));
  CHECK(rig.cloud->Resources()["instanceConfigurations"].size() == 1);
  CHECK(rig.Send({"DELETE", kTemplates + "/" + set.configuration}).status == 204);
  CHECK(rig.Get(kTemplates + "/" + set.configuration).status == 404);
  const json left = rig.cloud->Resources();
  for (const char* kind :
       {"instanceConfigurations", "instancePools", "clusterNetworks", "gpuMemoryClusters"}) {
    CHECK(left.at(kind).empty());
  }
}

TEST_CASE("The cloud chooses the victims of a shrink, and the log names them") {
  Rig rig;
  const Set set(rig, GENERATE(kPools, kNetworks, kRacks), 5);
  const Ids before = set.Members();
  CHECK(set.Resize(3).status == 200);
  CHECK(rig.Calls().back().at("victims") == json(Ids{before[0], before[1]}));
  CHECK(set.Members() == Ids(before.begin() + 2, before.end()));
  CHECK(!rig.Calls().back().contains("victims"));
}

TEST_CASE("A detach takes exactly the named member, and by default leaves it running") {
  Rig rig;
  const Set set(rig, GENERATE(kPools, kNetworks), 3);
  const Ids members = set.Members();
  CHECK(set.Detach(members[2]).status == 202);
  CHECK(!rig.Calls().back().contains("victims"));
  CHECK(rig.State(members[2]) == "TERMINATED");
  CHECK(set.Detach(members[2]).status == 404);
  CHECK(set.Detach(rig.Launch()).status == 404);
  CHECK(set.Detach(members[1], {{"isDecrementSize", false}}).status == 202);
  CHECK(rig.Get(set.pool_path).body["size"] == 2);
  REQUIRE(set.Members().size() == 2);
  CHECK(set.Members()[0] == members[0]);
  CHECK(set.Delete().status == 204);
  CHECK(rig.State(members[1]) == "RUNNING");
}

TEST_CASE("A resize without capacity is accepted, and its work request fails") {
  Rig rig;
  const std::string form = GENERATE(kPools, kNetworks, kRacks);
  const Set set(rig, form, 0);
  rig.Fault("no-capacity", {{"shape", form == kRacks ? kGb200 : kH100}, {"after", "2"}});
  CHECK(set.Resize(4).status == 200);
  REQUIRE(set.Settles());
  CHECK(set.Members().size() == 2);
  CHECK(rig.Get(set.pool_path).body["size"] == 4);
  CHECK(set.LastError() == "Out of host capacity.");
  rig.Fault("clear");
  CHECK(set.Resize(4).status == 200);
  CHECK(set.Members().size() == 2);
  CHECK(set.Resize(2).status == 200);
  CHECK(!rig.Calls().back().contains("victims"));
  CHECK(set.Resize(4).status == 200);
  CHECK(set.Members().size() == 4);
  CHECK(set.LastError().empty());
}

TEST_CASE("What is wrong with a template shows in the work request") {
  Rig rig;
  json patch;
  std::string cause;
  SECTION("an unknown image") {
    patch["sourceDetails"]["imageId"] = cause = "ocid1.image.oc1..none";
  }
  SECTION("no room for the cloud's own tags") {
    for (int tag = 0; tag < 8; ++tag) patch["freeformTags"][std::to_string(tag)] = "x";
    cause = "more than 10 tags";
  }
  SECTION("a full subnet") {
    patch = json::object();
    rig.Fault("subnet-full");
    cause = "already been allocated";
  }
  const Set set(rig, kPools, 2, {{"instanceConfigurationId", IdOf(TryTemplate(rig, patch))}});
  REQUIRE(set.Settles());
  CHECK(set.Members().empty());
  CHECK_CONTAINS(set.LastError(), cause);
}

TEST_CASE("A set that cannot be placed is refused at once") {
  Rig rig;
  const json plain = {{"instanceConfigurationId", IdOf(TryTemplate(rig))}, {"size", 1}};
  CHECK_CONTAINS(Set(rig, kNetworks, 1, {{"instancePools", json::array({plain})}}).created.text,
                 "has no RDMA");
  CHECK_CONTAINS(Set(rig, kRacks, 1, plain).created.text, "not a shape of GPU memory fabrics");
  CHECK_CONTAINS(Set(rig, kRacks, 19).created.text, "from 0 to 18");
  CHECK_CONTAINS(Set(rig, kRacks, 1, {{"gpuMemoryFabricId", "ocid1.x"}}).created.text,
                 "does not exist");
  CHECK_CONTAINS(Set(rig, kPools, 1, {{"instanceConfigurationId", "ocid1.x"}}).created.text,
                 "does not exist");
  CHECK_CONTAINS(TryTemplate(rig, {{"platformConfig", {{"type", "GENERIC_BM"}}}}).text,
                 "must be AMD_VM");
  CHECK_CONTAINS(TryTemplate(rig, {{"subnetId", kSubnet}}).text, "Unknown field");
  CHECK(rig.cloud->Instances().empty());
}

TEST_CASE("A set that is changing takes no other change") {
  Rig rig;
  const Set set(rig, kPools, 1);
  rig.Fault("slow-scaling", {{"seconds", "1000"}});
  CHECK(set.Resize(2).body["lifecycleState"] == "SCALING");
  REQUIRE(set.Members().size() == 1);
  CHECK(set.Resize(3).status == 409);
  CHECK(set.Detach(set.Members()[0]).status == 409);
  rig.Fault("clear");
  CHECK(set.Members().size() == 2);
}

TEST_CASE("A pool is steady only when all its members run, however many batches they take") {
  Rig rig({.boot_seconds = 0.2});
  const Set set(rig, kPools, 250);
  REQUIRE(set.Settles());
  const json instances = rig.cloud->Instances();
  CHECK(instances.size() == 250);
  CHECK(std::all_of(instances.begin(), instances.end(),
                    [](const json& instance) { return instance["lifecycleState"] == "RUNNING"; }));
}

TEST_CASE("One cluster network hangs and one fails, beside one that works") {
  Rig rig;
  rig.Fault("cluster-network-hangs", {{"name", "stuck"}});
  rig.Fault("cluster-network-fails", {{"name", "doomed"}});
  const Set stuck(rig, kNetworks, 2, {{"displayName", "stuck"}});
  const Set doomed(rig, kNetworks, 2, {{"displayName", "doomed"}});
  const Set healthy(rig, kNetworks, 2);
  CHECK(healthy.Settles());
  CHECK(doomed.created.body["lifecycleState"] == "PROVISIONING");
  CHECK(doomed.Reaches("TERMINATED"));
  CHECK_CONTAINS(doomed.LastError(), "Out of host capacity");
  CHECK(stuck.Read()["lifecycleState"] == "PROVISIONING");
  CHECK(rig.Send({"DELETE", stuck.pool_path}).status == 400);
  CHECK(stuck.Delete().status == 204);
  CHECK(stuck.Reaches("TERMINATED"));
  CHECK(rig.cloud->Instances().size() == 2);
}

TEST_CASE("While members are slow to end, what holds them refuses deletion") {
  Rig rig;
  const Set set(rig, kRacks, 2);
  const Request delete_group{"DELETE", kComputeClusters + "/" + set.compute_cluster};
  const Request delete_template{"DELETE", kTemplates + "/" + set.configuration};
  rig.Fault("slow-terminate", {{"seconds", "1000"}});
  rig.Terminate(set.Members()[0]);
  CHECK(set.Delete().status == 409);
  rig.Fault("clear");
  rig.Fault("slow-terminate", {{"seconds", "1000"}});
  rig.Fault("template-in-use");
  CHECK(set.Delete().status == 204);
  CHECK(set.Read()["lifecycleState"] == "DELETING");
  CHECK(rig.Send(delete_group).status == 409);
  CHECK(rig.Send(delete_template).status == 409);
  rig.Fault("clear");
  REQUIRE(set.Reaches("DELETED"));
  rig.Fault("template-in-use");
  CHECK(rig.Send(delete_group).status == 204);
  CHECK(rig.Send(delete_template).status == 204);
}

TEST_CASE("A lost member is replaced, or lowers the size, only when a switch says so") {
  const bool switched = GENERATE(false, true);
  Rig rig;
  const Set pool(rig, kPools, 2);
  const Set rack(rig, kRacks, 2);
  if (switched) {
    rig.Fault("pool-refills");
    rig.Fault("memory-cluster-shrinks");
  }
  rig.Fault("terminate", {{"node", pool.Members()[0]}});
  rig.Fault(
      "terminate",
      {{"node", rig.Get(kInstances + "/" + rack.Members()[0]).body.value("displayName", "")}});
  CHECK(rack.Read()["size"] == (switched ? 1 : 2));
  CHECK(rack.Members().size() == 1);
  CHECK(Eventually([&] { return pool.Members().size() == (switched ? 2U : 1U); }));
  CHECK(pool.Read()["size"] == 2);
}

TEST_CASE("A rack has only its fabric's free hosts, and takes up more only when told to") {
  const bool upsize = GENERATE(false, true);
  Rig rig({.fabrics_per_domain = 1});
  rig.Fault("fabric-hosts", {{"free", "3"}});
  const Set rack(
      rig, kRacks, 4,
      {{"gpuMemoryClusterScaleConfig", {{"isUpsizeEnabled", upsize}, {"targetSize", 6}}}});
  REQUIRE(rack.Settles());
  CHECK(rack.Members().size() == 3);
  CHECK(rack.LastError() == "Out of host capacity.");
  CHECK(FabricOf(rig, rack)["lifecycleState"] == "OCCUPIED");
  std::multiset<std::string> states;
  const json hosts =
      rig.Get("/20160918/computeHosts?availabilityDomain=" + kDomain + "&compartmentId=" + kTenancy)
          .body;
  for (const json& host : hosts.at("items")) states.insert(host.value("lifecycleState", ""));
  CHECK(states.count("OCCUPIED") == 3);
  CHECK(states.count("REPAIR") == 15);
  CHECK(rig.Get("/20160918/computeHosts" + kInCompartment).body.at("items").empty());

  rig.Fault("fabric-hosts", {{"free", "10"}, {"fabric", FabricOf(rig, rack).value("id", "")}});
  CHECK(Eventually([&] { return rack.Members().size() == (upsize ? 6U : 3U); }));
  CHECK(FabricOf(rig, rack)["availableHostCount"] == (upsize ? 7 : 10));
  CHECK(rack.Delete().status == 204);
  CHECK(FabricOf(rig, rack)["availableHostCount"] == 13);
  CHECK(FabricOf(rig, rack)["lifecycleState"] == "AVAILABLE");
}

TEST_CASE("A retry token repeats a detach, but not a template that is gone") {
  Rig rig;
  const Set set(rig, kPools, 2);
  const Pairs token = {{"opc-retry-token", "once"}};
  const json detach = {{"instanceId", set.Members()[0]}};
  for (int attempt = 0; attempt < 2; ++attempt) {
    CHECK(rig.Post(set.path + "/actions/detachInstance", detach, token).status == 202);
  }
  CHECK(set.Read()["size"] == 1);
  const json body = rig.Calls().front()["request"];
  const std::string id = IdOf(rig.Post(kTemplates, body, token));
  CHECK(IdOf(rig.Post(kTemplates, body, token)) == id);
  rig.Send({"DELETE", kTemplates + "/" + id});
  CHECK(rig.Post(kTemplates, body, token).body["code"] == "InvalidatedRetryToken");
}

}  // namespace
}  // namespace mgmt::emulator::test
