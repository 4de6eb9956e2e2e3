// What the sandbox gives permanent nodes, and how tests look inside them.
#include "absl/strings/ascii.h"
#include "base/files.h"
#include "tests/e2e/helpers.h"

namespace mgmt::testing {
namespace {

const std::string kNamedFabric = "ocid1.computegpumemoryfabric.oc1.phx.aaaaaaaarack1";

std::string RackFile() {
  const Keys type = GpuType(
      "gb", 18, {{"shape", "BM.GPU.GB200.4"}, {"permanent", "true"}, {"stand_alone", "false"}});
  return ClusterText({{"gpu", {type}}}) +
         "clusters: [{name: train, instance_type: gb, racks: [{size: 2, fabric: " + kNamedFabric +
         "}]}]\ndns: {zone_id: ocid1.dns-zone.oc1.phx.aaaaaaaazone, domain: hpc.local}\n";
}

TEST_CASE("A rack's machines have joined when `up` returns, and one comes back from a reset") {
  if (!Sandbox({.flags = {"--no-slurm"}}).has_namespaces()) {
    WARN("skipped: namespaces are not allowed here");
    return;
  }
  const Sandbox box({.cluster = RackFile()});
  CHECK(box.Run({"sinfo", "--noheader", "--states=idle", "--format=%D"}) == "2");
  const Json node = box.Nodes().at(0);
  const std::string id = node.at("ocid");
  const auto on_node = [&](const std::string& script) {
    return std::string(absl::StripAsciiWhitespace(
        RunChecked(box.Tool("exec", {"--node", id, "--", "sh", "-c", script})).value_or("failed")));
  };
  CHECK(node.at("ip_address") == on_node("hostname -I"));
  CHECK(node.at("serial") == on_node("cat $MGMT_AGENT_SERIAL_FILE"));
  CHECK(on_node("nvidia-smi -q | awk '/Tray Index/ {print $4; exit}'") ==
        node.at("rack_index").dump());
  CHECK(node.at("gpu_memory_fabric") == kNamedFabric);
  const auto resources = [&] { return Json::parse(Must(RunChecked(box.Tool("resources")))); };
  CHECK(resources().at("gpuMemoryClusters").size() == 1);
  CHECK(Eventually([&] { return resources().at("dnsRecords").size() >= 2; }, kPatience));

  CHECK(on_node("touch /run/lost $MGMT_AGENT_DIR/kept").empty());
  box.Run({"mgmt", "nodes", "reboot", "--nodes", id});
  const std::string host = node.at("hostname");
  REQUIRE(Eventually([&] { return on_node("test ! -e /run/lost").empty(); }, kPatience));
  CHECK(on_node("test -e $MGMT_AGENT_DIR/kept").empty());
  box.AwaitJob(box.Sbatch({"--nodelist=" + host}));
  CHECK(box.Instances().size() == 2);
}

TEST_CASE("Without namespaces, a file with clusters is refused with the reason") {
  const TempDir temp;
  Must(WriteFile(temp / "cluster.yaml", RackFile()));
  const Output up = Must(Run({.argv = {(MGMT_BIN_DIR "/mgmt-sandbox"), "up", temp / "box",
                                       "--config", temp / "cluster.yaml", "--no-namespaces"}}));
  CHECK(up.exit_code == 1);
  CHECK_CONTAINS(up.err, "permanent nodes need namespaces");
}

}  // namespace
}  // namespace mgmt::testing
