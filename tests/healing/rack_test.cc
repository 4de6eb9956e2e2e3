// A GB200 rack: its view, a job's IMEX domain, and a support bundle.
#include "absl/strings/str_join.h"
#include "tests/fixture/sandbox.h"

namespace mgmt::testing {
namespace {

std::string RackSiteWithSecrets() {
  const Keys type = GpuType(
      "gb", 18, {{"shape", "BM.GPU.GB200.4"}, {"permanent", "true"}, {"stand_alone", "false"}});
  return ClusterText({{"gpu", {type}}}) + R"(
clusters:
  - name: train
    instance_type: gb
    racks: [{name: one, size: 3, fabric: ocid1.computegpumemoryfabric.oc1.phx.aaaaaaaarack1}]
health: {types: {gb: {admission: passive}}}
setup:
  - name: licence
    roles: [login]
    script: "echo planted-script"
    environment: {LICENCE_TOKEN: planted-value}
)";
}

void CheckImexDomain(const Sandbox& box, const Json& nodes) {
  const std::string config = "${MGMT_AGENT_ROOT_DIR%/}/etc/nvidia-imex/nodes_config.cfg";
  const auto on = [&](int node, const std::string& script) {
    return box.ShellOn(nodes.at(node).at("hostname"), script);
  };
  Words names;
  Words addresses;
  for (int node : {0, 1}) {
    on(node, "mkdir -p $(dirname " + config + ")");
    names.push_back(nodes.at(node).at("hostname"));
    addresses.push_back(nodes.at(node).at("ip_address"));
  }
  if (names[1] < names[0]) std::swap(addresses[0], addresses[1]);
  // Its first step on the second node names only that node.
  const std::string job = box.Sbatch({"--nodelist=" + absl::StrJoin(names, ","), "--gres=gpu:4"},
                                     "srun -r1 -N1 -n1 echo stepped; " + box.UntilFile("trained"));
  REQUIRE(Eventually([&] { return absl::StrContains(box.JobOutput(job), "stepped"); }, kPatience));
  for (int node : {0, 1}) {
    CHECK(on(node, "cat " + config) == absl::StrJoin(addresses, "\n"));
    CHECK(on(node, "systemctl is-active nvidia-imex") == "active");
  }
  box.Write("trained");
  box.AwaitJob(job);
  for (int node : {0, 1}) {
    CHECK(Eventually([&] { return on(node, "cat " + config).empty(); }, kPatience));
    CHECK(on(node, "systemctl is-active nvidia-imex || true") != "active");
  }
}

void CheckSupportBundle(const Sandbox& box, const Json& nodes) {
  const std::string host = nodes.at(2).at("hostname");
  box.ShellOn(
      host,
      "echo '6,90001,9000000,-;eth0 02:00:17:aa:bb:cc fd00:1::9 password=planted-word'"
      " >> $MGMT_AGENT_KERNEL_LOG; echo 'login planted-value' >> $MGMT_AGENT_DIR/slurmd.log");
  const Json made = box.Mgmt({"support-bundle", "-o", "ticket.tar.gz"});
  CHECK(made.at("nodes") == Json{host});
  CHECK(made.at("missing") == Json::array());
  CHECK(box.Exec({"mgmt", "support-bundle", "-o", "ticket.tar.gz"}).exit_code == 1);
  CHECK(box.Exec({"mgmt", "support-bundle", "--nodes", "nowhere"}).exit_code == 1);
  box.Run({"tar", "xzf", "ticket.tar.gz"});
  const Output leaks = box.Exec(
      {"grep", "-rE", "planted|02:00:17|fd00:|BEGIN|\\b(10|127|169|172|192)(\\.[0-9]+){3}\\b",
       "mgmt-support"});
  CHECK(leaks.out.empty());
  CHECK(leaks.exit_code == 1);
  const auto file = [&](const std::string& name) { return box.Read("mgmt-support/" + name); };
  CHECK_CONTAINS(file("nodes/" + host + "/kernel.log"), "eth0 mac-");
  CHECK_CONTAINS(file("nodes/" + host + "/agent.log"), "slurmd runs");
  CHECK_CONTAINS(file("nodes/" + host + "/nvidia-smi.txt"), "Tray Index");
  CHECK_CONTAINS(file("controller/slurm.conf"), "ResumeProgram");
  CHECK_CONTAINS(file("controller/settings.json"), "controller_id");
  CHECK_CONTAINS(file("cluster.json"), "licence");
  for (const char* kept : {"serial", "ocid"}) {
    CHECK_CONTAINS(file("nodes.json"), nodes.at(2).at(kept).get<std::string>());
  }
}

TEST_CASE("A rack shows its trays, gives a job an IMEX domain, and goes into a bundle", "[rack]") {
  if (!Sandbox({.flags = {"--no-slurm"}}).has_namespaces()) {
    WARN("skipped: namespaces are not allowed here");
    return;
  }
  const Sandbox box({.cluster = RackSiteWithSecrets()});
  const auto usable_gpus = [&] { return box.Mgmt({"racks", "list"}).at(0).at("usable_gpus"); };
  REQUIRE(Eventually([&] { return usable_gpus() == 12; }, kPatience));
  const Json nodes = box.Nodes();
  CheckImexDomain(box, nodes);

  const std::string host = nodes.at(2).at("hostname");
  box.Run({"mgmt", "nodes", "drain", "--nodes", host, "--reason", "cable at 192.168.7.7"});
  REQUIRE(Eventually([&] { return usable_gpus() == 8; }, kPatience));
  const Json rack = box.Mgmt({"racks", "get", "one"});
  CHECK(rack.at("trays").size() == 18);
  CHECK(rack.at("gaps").size() == 15);
  CHECK(rack.at("free_hosts") == 15);
  const Json& tray = rack.at("trays").at(nodes.at(2).at("rack_index").get<size_t>());
  CHECK(tray.at("node") == host);
  CHECK(tray.at("state") == "drain");
  CHECK_CONTAINS(box.Run({"mgmt", "racks", "get", rack.at("rack_id")}), "8/12");
  CHECK_CONTAINS(box.Exec({"mgmt", "racks", "get", "onr"}).err, "there is no rack 'onr'");
  CheckSupportBundle(box, nodes);
}

}  // namespace
}  // namespace mgmt::testing
