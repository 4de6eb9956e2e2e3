#include "absl/strings/escaping.h"
#include "providers/oci/operations.h"
#include "tests/providers/oci/fixtures.h"

namespace mgmt::oci {
namespace {

Json DetailsOf(const v1::Offer& offer) {
  return LaunchDetails(TestLaunch(1, offer), TestOptions({}));
}

std::string EnabledPlugins(const v1::Offer& offer) {
  const Json details = DetailsOf(offer);
  std::string names;
  for (const Json& plugin : details.at("agentConfig").at("pluginsConfig")) {
    if (plugin.at("desiredState") == "ENABLED") names += TextOf(plugin, "name") + ";";
  }
  return names;
}

std::string Layout(const std::string& shape, bool smt) {
  v1::Offer offer = TestOffer(shape);
  offer.set_smt(smt);
  const std::optional<v1::Hardware> hardware = KnownHardware(offer);
  if (!hardware) return "unknown";
  return absl::StrCat(hardware->sockets(), "x", hardware->cores_per_socket(), "x",
                      hardware->threads_per_core(), " ", hardware->memory_gb(), " ",
                      hardware->gpu_model(), ":", hardware->gpus());
}

TEST_CASE("A plain launch has exactly these fields") {
  Json expected = Json::parse(R"({
    "availabilityDomain": "Uocm:PHX-AD-1",
    "compartmentId": "ocid1.compartment.oc1..aaaacompute",
    "displayName": "node-1",
    "shape": "VM.Standard.E5.Flex",
    "shapeConfig": {"ocpus": 4, "memoryInGBs": 32},
    "sourceDetails": {"sourceType": "image", "imageId": "ocid1.image.oc1.phx.aaaaslurm",
                      "bootVolumeSizeInGBs": 100, "bootVolumeVpusPerGB": 30},
    "createVnicDetails": {"subnetId": "ocid1.subnet.oc1.phx.aaaaprivate", "assignPublicIp": false},
    "instanceOptions": {"areLegacyImdsEndpointsDisabled": true},
    "agentConfig": {
      "areAllPluginsDisabled": false, "isManagementDisabled": true, "isMonitoringDisabled": false,
      "pluginsConfig": [{"name": "OS Management Service Agent", "desiredState": "DISABLED"},
                        {"name": "Compute HPC RDMA Authentication", "desiredState": "DISABLED"},
                        {"name": "Compute HPC RDMA Auto-Configuration", "desiredState": "DISABLED"},
                        {"name": "Compute RDMA GPU Monitoring", "desiredState": "DISABLED"}]},
    "freeformTags": {"mgmt_controller": "controller-under-test", "mgmt_machine": "machine-1",
                     "mgmt_node": "node-1", "mgmt_type": "small", "mgmt_lifetime": "on-demand",
                     "cluster_name": "compute", "parent_cluster": "compute"},
    "metadata": {
      "ssh_authorized_keys": "ssh-ed25519 AAAAfirst a@example.test\nssh-ed25519 AAAAsecond"}})");
  expected["metadata"]["user_data"] = absl::Base64Escape("#!/bin/sh\necho machine-1");
  CHECK(DetailsOf(TestOffer()).dump(1) == expected.dump(1));
}

TEST_CASE("Plugins follow RDMA and the shape") {
  v1::Offer offer = TestOffer("BM.GPU.H100.8");
  CHECK(EnabledPlugins(offer) == "Compute RDMA GPU Monitoring;");
  offer.set_shape("BM.Optimized3.36");
  offer.set_rdma(true);
  CHECK(EnabledPlugins(offer) ==
        "Compute HPC RDMA Authentication;Compute HPC RDMA Auto-Configuration;");
}

TEST_CASE("Only a flexible shape gets a size") {
  CHECK(!DetailsOf(TestOffer("BM.GPU.H100.8")).contains("shapeConfig"));
  v1::Offer offer = TestOffer();
  offer.clear_cores();
  offer.clear_memory_gb();
  CHECK(DetailsOf(offer)["shapeConfig"].dump() == R"({"ocpus":1})");
}

TEST_CASE("SMT is turned off through the shape's own platform") {
  using Row = std::pair<std::string, std::string>;
  const auto [shape, platform] =
      GENERATE(Row{"VM.Standard.E5.Flex", "AMD_VM"}, Row{"VM.Standard3.Flex", "INTEL_VM"},
               Row{"BM.GPU4.8", "AMD_ROME_BM_GPU"}, Row{"BM.GPU.A100-v2.8", "AMD_MILAN_BM_GPU"},
               Row{"BM.GPU.H100.8", "GENERIC_BM"}, Row{"BM.Standard.E6.256", "GENERIC_BM"},
               Row{"BM.Optimized3.36", "INTEL_ICELAKE_BM"}, Row{"BM.Standard.E2.64", ""},
               Row{"VM.Standard.A1.Flex", ""}, Row{"BM.GPU.GB200.4", ""},
               Row{"VM.Standard.AMD.Generic", ""}, Row{"VM.Standard.x86.Generic", ""});
  CAPTURE(shape);
  v1::Offer offer = TestOffer(shape);
  CHECK(!DetailsOf(offer).contains("platformConfig"));
  offer.set_smt(false);
  const Json expected = {{"type", platform}, {"isSymmetricMultiThreadingEnabled", false}};
  CHECK(DetailsOf(offer)["platformConfig"].dump() == (platform.empty() ? "null" : expected.dump()));
}

TEST_CASE("A launch carries its placement and its kind of capacity") {
  LaunchInstance launch = TestLaunch(1);
  launch.group = "the-group";
  launch.offer.set_fault_domain("FAULT-DOMAIN-2");
  launch.offer.set_capacity_reservation("the-reservation");
  launch.offer.set_preemptible(true);
  launch.offer.set_boot_volume_vpus_per_gb(120);
  Json details = LaunchDetails(launch, TestOptions({}));
  CHECK(TextOf(details, "computeClusterId") == "the-group");
  CHECK(TextOf(details, "faultDomain") == "FAULT-DOMAIN-2");
  CHECK(TextOf(details, "capacityReservationId") == "the-reservation");
  CHECK(details["sourceDetails"]["bootVolumeVpusPerGB"].dump() == "120");
  CHECK(details["preemptibleInstanceConfig"].dump() ==
        R"({"preemptionAction":{"preserveBootVolume":false,"type":"TERMINATE"}})");
}

TEST_CASE("A permanent launch names its cluster, and needs no node") {
  LaunchInstance launch = TestLaunch(1);
  launch.offer.set_cluster("train");
  launch.offer.set_public_address(true);
  launch.node.clear();
  launch.login = true;
  Json details = LaunchDetails(launch, TestOptions({}));
  CHECK(TextOf(details, "displayName") == "inst-machine--train");
  CHECK(details["createVnicDetails"]["assignPublicIp"].dump() == "true");
  CHECK(details["freeformTags"].dump() ==
        R"({"cluster_name":"train","login":"true","mgmt_cluster":"train",)"
        R"("mgmt_controller":"controller-under-test","mgmt_lifetime":"permanent",)"
        R"("mgmt_machine":"machine-1","mgmt_type":"small"})");
}

TEST_CASE("A member is launched like any instance, but for its name, tags and script") {
  LaunchInstance launch = TestLaunch(1, TestOffer("BM.GPU.H100.8"));
  launch.offer.set_cluster("train");
  launch.offer.mutable_bios()->set_iommu(true);
  Json direct = LaunchDetails(launch, TestOptions({}));
  Json member =
      MemberDetails({"the-set", v1::CLUSTER_NETWORK, launch.offer, "small"}, TestOptions({}));
  CHECK(
      member["freeformTags"].dump() ==
      R"({"cluster_name":"train","mgmt_cluster":"train","mgmt_controller":"controller-under-test",)"
      R"("mgmt_lifetime":"permanent","mgmt_set":"the-set","mgmt_type":"small"})");
  CHECK(TextOf(member["metadata"], "user_data") == absl::Base64Escape("#!/bin/sh\necho "));
  direct.erase("displayName");
  direct["freeformTags"] = member["freeformTags"];
  direct["metadata"]["user_data"] = member["metadata"]["user_data"];
  CHECK(member.dump() == direct.dump());
}

TEST_CASE("Firmware settings go into the platform configuration, and decide the count of cores") {
  v1::Offer offer = TestOffer("BM.HPC.E5.144");
  offer.mutable_bios()->set_percentage_of_cores_enabled(100);
  CHECK(!DetailsOf(offer).contains("platformConfig"));
  offer.mutable_bios()->set_numa_nodes_per_socket("NPS4");
  offer.mutable_bios()->set_iommu(false);
  offer.mutable_bios()->set_virtual_instructions(true);
  offer.mutable_bios()->set_access_control(false);
  offer.mutable_bios()->set_percentage_of_cores_enabled(25);
  CHECK(
      DetailsOf(offer).at("platformConfig").dump() ==
      R"({"areVirtualInstructionsEnabled":true,"isAccessControlServiceEnabled":false,)"
      R"("isInputOutputMemoryManagementUnitEnabled":false,"isSymmetricMultiThreadingEnabled":true,)"
      R"("numaNodesPerSocket":"NPS4","percentageOfCoresEnabled":25,"type":"GENERIC_BM"})");
  CHECK(KnownHardware(offer).value().cores_per_socket() == 18);
  offer.set_shape("BM.Standard.E4.128");
  CHECK(KnownHardware(offer).value().cores_per_socket() == 16);
}

TEST_CASE("A firmware setting that the shape lacks is refused without a call") {
  ScriptedServer server(std::vector<Canned>{});
  Driver driver(server);
  const auto refusal = [&](const char* shape, const v1::Bios& bios) {
    v1::Offer offer = TestOffer(shape);
    *offer.mutable_bios() = bios;
    CHECK(!KnownHardware(offer).has_value());
    CHECK(driver.Fail(TestLaunch(1, offer)).kind == Kind::kInvalid);
    return driver.Fail(DescribeOffer{offer}).message;
  };
  v1::Bios bios;
  bios.set_access_control(true);
  bios.set_percentage_of_cores_enabled(50);
  CHECK(refusal("BM.Optimized3.36", bios) == "BM.Optimized3.36 has no bios setting access_control");
  CHECK_CONTAINS(refusal("BM.GPU4.8", bios), "no bios setting percentage_of_cores_enabled");
  CHECK_CONTAINS(refusal("BM.GPU.GB200.4", bios), "has no bios settings");
  CHECK_CONTAINS(refusal("VM.Standard.E5.Flex", bios), "has no bios settings");
  bios.set_numa_nodes_per_socket("NPS4");
  CHECK_CONTAINS(refusal("BM.Optimized3.36", bios), "NPS1, NPS2, not NPS4");
  CHECK(server.received().empty());
}

TEST_CASE("Built-in shapes never declare more CPUs than a node brings up") {
  CHECK(Layout("BM.GPU.H100.8", true) == "2x56x2 2048 H100:8");
  CHECK(Layout("BM.GPU.H100.8", false) == "2x56x1 2048 H100:8");
  CHECK(Layout("BM.GPU.B4.8", true) == "2x63x2 2048 A100:8");
  CHECK(Layout("BM.GPU.B4.8", false) == "2x64x1 2048 A100:8");
  CHECK(Layout("BM.Standard.E3.128", true) == "2x63x2 2048 :0");
  CHECK(Layout("BM.GPU.B200.8", true) == "2x64x2 4096 B200:8");
  CHECK(Layout("BM.GPU.GB300.4", true) == "2x72x1 960 B300:4");
  CHECK(Layout("BM.Standard.A1.160", true) == "2x80x1 1024 :0");
  CHECK(Layout("VM.GPU.A10.2", true) == "1x30x2 480 A10:2");
  CHECK(Layout("VM.Standard.E5.Flex", true) == "unknown");
}

}  // namespace
}  // namespace mgmt::oci
