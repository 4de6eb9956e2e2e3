#include "absl/strings/str_cat.h"
#include "tests/providers/oci/set_rig.h"

namespace mgmt::oci {
namespace {

constexpr char kDnsZone[] = "ocid1.dns-zone.oc1.phx.aaaacluster";

// "domain address ttl" for each record.
std::set<std::string> RecordsIn(EmulatedCloud& cloud) {
  const Json resources = cloud->Resources();
  std::set<std::string> records;
  for (const Json& each : resources.at("dnsRecords")) {
    records.insert(absl::StrCat(TextOf(each, "domain"), " ", TextOf(each, "rdata"), " ",
                                CountOf(each, "ttl")));
  }
  return records;
}

TEST_CASE("Fabrics show their set, their free hosts and those in repair") {
  SetRig rig(v1::MEMORY_CLUSTERS);
  rig.Create(3);
  const std::string& ours = rig.set.offer.fabric();
  rig.cloud.Fault("fabric-hosts", {{"fabric", ours}, {"free", "11"}});
  const std::vector<v1::Fabric> fabrics =
      rig.driver.Succeed(ListFabrics{kScope, kZone, /*with_hosts=*/true});
  REQUIRE(fabrics.size() == 4);
  CHECK(std::ranges::count_if(fabrics, &v1::Fabric::unused) == 3);
  const auto taken = std::ranges::find(fabrics, ours, &v1::Fabric::id);
  REQUIRE((taken != fabrics.end()));
  CHECK(taken->scale_set_id() == rig.set.id);
  CHECK(taken->hosts() == 18);
  CHECK(taken->free_hosts() == 11);
  CHECK(taken->hosts_by_state().at("OCCUPIED") == 3);
  CHECK(taken->hosts_by_state().at("REPAIR") == 4);
  CHECK_CONTAINS(taken->rail(), "computelocalblock");

  const v1::Capacity rack = rig.driver.Succeed(ReadCapacity{rig.set.offer});
  CHECK(rack.free_hosts() == 11);
  CHECK(rack.hosts_in_repair() == 4);
  rig.set.offer.clear_fabric();
  CHECK(rig.driver.Succeed(ReadCapacity{rig.set.offer}).free_hosts() == 3 * 18 + 11);
  rig.set.offer.set_fabric("ocid1.computegpumemoryfabric.oc1.phx.unknown");
  CHECK(rig.driver.Fail(ReadCapacity{rig.set.offer}).kind == Kind::kNotFound);

  const std::vector<v1::Fabric> anywhere =
      Driver(rig.cloud.ProviderOptions("instance_principal")).Succeed(ListFabrics{});
  CHECK(std::ranges::count_if(anywhere, &v1::Fabric::unused) == 3);
}

TEST_CASE("Capacity is what the report says, also where hosts may not be listed") {
  const v1::Offer offer = TestOffer(GENERATE("VM.Standard.E5.Flex", "BM.GPU.H100.8"));
  EmulatedCloud cloud;
  Driver driver(cloud.ProviderOptions());
  cloud.Fault("error", {{"operation", "ListComputeHosts"}, {"status", "404"}});
  const v1::Capacity plenty = driver.Succeed(ReadCapacity{offer});
  CHECK(plenty.available());
  CHECK(!plenty.has_free_hosts());
  cloud.Fault("no-capacity", {{"shape", offer.shape()}, {"after", "1"}});
  CHECK(driver.Succeed(ReadCapacity{offer}).free_hosts() == 1);
  driver.Succeed(TestLaunch(1, offer));
  const v1::Capacity none = driver.Succeed(ReadCapacity{offer});
  CHECK(!none.available());
  CHECK(none.verdict() == "OUT_OF_HOST_CAPACITY");
}

TEST_CASE("An image is imported once, listed without Oracle's, and given a shape") {
  EmulatedCloud cloud;
  Driver driver(cloud.ProviderOptions());
  const ImportImage import_image{kScope, "https://storage.example/n/a/b/c/o/gpu.qcow2", "gpu",
                                 "token"};
  const std::string id = driver.Succeed(import_image).id();
  CHECK(driver.Succeed(import_image).id() == id);
  REQUIRE(testing::Eventually(
      [&] { return driver.Succeed(ListImages{kScope}).at(0).state() == "AVAILABLE"; }));
  const std::vector<v1::Image> images = driver.Succeed(ListImages{kScope});
  REQUIRE(images.size() == 1);
  CHECK(images[0].name() == "gpu");

  v1::Offer offer = TestOffer("BM.GPU.H100.8");
  offer.set_image(id);
  CHECK(driver.Fail(TestLaunch(1, offer)).kind == Kind::kInvalid);
  driver.Succeed(AddImageShape{kScope, id, offer.shape()});
  CHECK(driver.Succeed(TestLaunch(2, offer)).instance.image == id);
}

TEST_CASE("A marketplace image can be launched only once its terms are accepted") {
  EmulatedCloud cloud;
  Driver driver(cloud.ProviderOptions());
  std::set<std::string> images;
  int number = 0;
  for (const char* name : {"HPC_OL8", "GPU_OL8_NV550", "GPU_OL8_NV570", "GPU_OL8_AMD632"}) {
    v1::Offer offer = TestOffer();
    offer.set_image(driver.Succeed(ResolveListing{kScope, name}).id());
    CHECK(driver.Fail(TestLaunch(++number, offer)).kind == Kind::kNotFound);
    CHECK(driver.Succeed(ResolveListing{kScope, name, /*subscribe=*/true}).id() == offer.image());
    images.insert(driver.Succeed(TestLaunch(++number, offer)).instance.image);
  }
  CHECK(images.size() == 4);
  const Failure misspelt = driver.Fail(ResolveListing{kScope, "HPC_OL9"});
  CHECK(misspelt.kind == Kind::kInvalid);
  CHECK_CONTAINS(misspelt.message, "did you mean HPC_OL8?");
}

TEST_CASE("A patch changes only the records that it names, and their time to live") {
  EmulatedCloud cloud;
  Driver driver(cloud.ProviderOptions());
  if (GENERATE(false, true)) cloud.Fault("dns-remove-matches-ttl");
  driver.Succeed(
      PatchDns{kScope,
               kDnsZone,
               60,
               {{"a.test", "10.0.0.1"}, {"a.test", "10.0.0.2"}, {"b.test", "10.0.0.3"}}});
  const PatchDns change{kScope, kDnsZone, 30, {{"b.test", "10.0.0.3"}}, {{"a.test", "10.0.0.1"}}};
  for (int round = 0; round < 2; ++round) {
    driver.Succeed(change);
    CHECK(RecordsIn(cloud) == std::set<std::string>{"a.test 10.0.0.2 60", "b.test 10.0.0.3 30"});
  }
  CHECK_CONTAINS(driver.Fail(PatchDns{kScope, "elsewhere", 30, change.add}).message,
                 "zone exists in the region: elsewhere");
  CHECK(
      driver.Fail(PatchDns{kScope, kDnsZone, 30, {{"a..test", "10.0.0.1"}, {"c.test", "10.0.0.4"}}})
          .kind == Kind::kInvalid);
}

TEST_CASE("Many records take few patches, however few OCI takes at once") {
  const bool limited = GENERATE(false, true);
  EmulatedCloud cloud;
  Driver driver(cloud.ProviderOptions());
  if (limited) cloud.Fault("dns-batch", {{"max", "100"}});
  PatchDns patch{kScope, kDnsZone, 60};
  for (int number = 0; number < 500; ++number) {
    patch.add.push_back({absl::StrCat("n", number, ".test"),
                         absl::StrCat("10.0.", number / 200, ".", number % 200)});
  }
  driver.Succeed(patch);
  CHECK(RecordsIn(cloud).size() == 500);
  if (!limited) CHECK(driver.TakeCalls() == "PatchZoneRecords 200, PatchZoneRecords 200");
}

}  // namespace
}  // namespace mgmt::oci
