#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "proto/time.h"
#include "tests/nodes/site.h"

namespace mgmt::nodes_test {
namespace {

std::string CsvHeading(const Site& site, const std::string& columns) {
  const std::string text = site.Out("nodes list --format csv " + columns);
  return absl::StrReplaceAll(text.substr(0, text.find('\n')), {{"\"", ""}, {",", " "}});
}

TEST_CASE("Columns are oci-hpc's, in its order") {
  const Site site;
  const std::string usual =
      "hostname healthcheck_recommendation status compute_status cluster_name memory_cluster_id "
      "ocid serial ip_address shape alternate_hostname";
  std::string health;
  for (const char* check : {"active", "passive", "multi_node"}) {
    for (const char* part : {"status", "logs", "recommendation", "last_time", "associated_node"}) {
      absl::StrAppend(&health, " ", check, "_healthcheck_", part);
    }
  }
  const std::string all =
      "ip_address hostname serial controller_status started_time status availability_domain "
      "alternate_hostname first_time_reachable cluster_name compartment_id tenancy_id "
      "compute_status controller_name fss_mount gpu_memory_fabric hpc_island image_id "
      "instance_type last_time_reachable oci_name ocid rack_id rack_index rail_id network_block_id "
      "memory_cluster_id role shape terminated_time update_count slurm_state slurm_partition "
      "slurm_reservation slurm_up_time oci_host_id" +
      health + " healthcheck_recommendation";
  CHECK(CsvHeading(site, "") == usual);
  CHECK(CsvHeading(site, "--columns all") == all);
  CHECK(CsvHeading(site, "--columns Simple") == all);
  CHECK(CsvHeading(site, "--columns HC") == usual + health);
  CHECK(CsvHeading(site, "--columns shape,ocid,role,-shape,ocid,+gpus,role") == "role gpus");
  CHECK(CsvHeading(site, "--columns DEFAULT,+rail_id") == usual + " rail_id");
  CHECK_CONTAINS(site.Out("nodes list --columns list"), "\nrack_id\nrack_index\nrail_id\n");
}

TEST_CASE("Values have oci-hpc's types and spellings") {
  Site site;
  site.ChangeInSlurm("GPU-10", [](SlurmNode& node) { node.slurmd_started_at = 1'799'999'900; });
  const json node = site.Json("nodes get GPU-10").at(0);
  CHECK(node.size() == 52);
  const json expected = {{"rack_index", 0},
                         {"slurm_up_time", 100},
                         {"started_time", "1970-01-02 00:00:01"},
                         {"last_time_reachable", "2027-01-15 08:00:00"},
                         {"terminated_time", nullptr},
                         {"rack_id", "None"},
                         {"rail_id", "r1"},
                         {"oci_name", "inst-1"},
                         {"slurm_state", "idle"},
                         {"slurm_partition", "gpu,all"},
                         {"cluster_name", "train"},
                         {"controller_status", "configured"}};
  for (const auto& item : expected.items()) CHECK(node.at(item.key()) == item.value());
  const json login = site.Json("nodes get login-1").at(0);
  CHECK(login.at("role") == "login");
  CHECK(login.at("serial") == "Not Specified");
  CHECK(login.at("slurm_state").is_null());

  site.view.slurm_nodes.Erase("GPU-2");
  CHECK(site.Names("list --fields slurm_state=unconfigured") == "GPU-2");
  site.view.agents.Set("m1", {.since = site.now - absl::Hours(7)});
  site.view.agents.Set("m2", {.since = site.now - absl::Hours(5)});
  CHECK(site.Names("list --fields status=unreachable") == "GPU-10");
}

TEST_CASE("JSON is laid out as its library would, whatever a node says") {
  Site site;
  site.Change("GPU-1", R"(status {facts {serial: 'a"\\\n\033[2J\302\233'}})");
  site.ChangeInSlurm("GPU-1", [](SlurmNode& node) { node.reason = "not UTF-8 \xff"; });
  const std::string text = site.Out("--format json nodes list --columns EVERY");
  CHECK(text == json::parse(text).dump(2, ' ', true) + "\n");
  CHECK(site.Json("nodes get GPU-1").at(0).at("serial") == "a\"\\\n\033[2J\302\233");
  CHECK(site.Out("nodes list --cluster login --columns role,gpus --format json --one-line") ==
        "[{\"gpus\": 0, \"role\": \"login\"}]\n");
  for (const std::string format : {"tabular", "node", "csv"}) {
    CHECK_CONTAINS(site.Out("nodes list --format " + format), "\\ ?[2J??");
  }
}

TEST_CASE("CSV quotes every cell, and begins none as a formula") {
  Site site;
  const std::string start = GENERATE("=", "+", "-", "@", " \\t=");
  site.Change("GPU-1", "status {facts {serial: '" + start + "f(\"a,b\")'}}");
  CHECK(site.Out("nodes get GPU-1 --format csv --columns serial,tenancy_id --no-header") ==
        "\"'" + start.substr(start.size() - 1) + "f(\"\"a,b\"\")\",\"\"\n");
}

TEST_CASE("Nodes are sorted naturally, whatever their case, and with nulls last") {
  const Site site;
  CHECK(site.Names("list") == "cpu-1 login-1 GPU-2 GPU-10 GPU-1");
  CHECK(site.Names("list --sort hostname") == "cpu-1 GPU-1 GPU-2 GPU-10 login-1");
  CHECK(site.Names("list --sort rail_id") == "GPU-2 GPU-10 GPU-1 cpu-1 login-1");
  CHECK(site.Names("list --sort -rail_id,-hostname") == "GPU-1 GPU-10 GPU-2 login-1 cpu-1");
}

TEST_CASE("Filters must all hold, and no match is an empty result") {
  Site site;
  site.Put(Parsed<v1::ScaleSet>(
      "meta {name: 's'} spec {form: MEMORY_CLUSTERS display_name: 'rack'} status {id: 'ocid1.m'}"));
  site.Change("GPU-2", "spec {scale_set: 's'}");
  site.Add("GPU-3", "status {phase: REFUSED}");
  CHECK(site.Names("list --cluster train --fields rail_id=r1,usable=TRUE") == "GPU-2 GPU-10");
  CHECK(site.Names("list --cluster burst") == "cpu-1");
  CHECK(site.Names("list --fields rail_id=None") == "cpu-1 login-1");
  CHECK(site.Names("list --memory-cluster rack") == "GPU-2");
  CHECK(site.Names("list --memory_cluster ocid1.m") == "GPU-2");
  CHECK(site.Out("nodes list --cluster train --one-line --columns ocid") == "GPU-[1-2,10]\n");
  const Output none = site.Shell("mgmt nodes list --cluster other --format json");
  CHECK(none.exit_code == 0);
  CHECK(none.out == "[]\n");
  CHECK(none.err == "No nodes found.\n");
}

TEST_CASE("A misspelt field is a usage error that names the nearest one") {
  const Site site;
  const std::pair<std::string, std::string> cases[] = {
      {"--fields shap=x", "did you mean shape?"},
      {"--fields clustr=train", "did you mean cluster_name?"},
      {"--columns ALL,-hostnme", "did you mean hostname?"},
      {"--sort rail", "did you mean rail_id?"},
      {"--fields role", "expected key=value"},
      {"--fields usable=maybe", "true or false"},
      {"--columns -ocid", "no column is left"},
      {"--cluster= --one-line", "--cluster: is empty"},
  };
  for (const auto& [arguments, cause] : cases) {
    const Output output = site.Shell("mgmt nodes list " + arguments);
    CHECK(output.exit_code == 2);
    CHECK(output.out.empty());
    CHECK_CONTAINS(output.err, cause);
  }
}

TEST_CASE("Tables come in three styles") {
  const Site site;
  const std::string list = "nodes list --fields rail_id=r1 --columns hostname,rack_index";
  CHECK(site.Out(list + " --style none") == "hostname  rack_index\nGPU-2     -\nGPU-10    0\n");
  CHECK(site.Out(list) ==
        "┌──────────┬────────────┐\n"
        "│ hostname │ rack_index │\n"
        "├──────────┼────────────┤\n"
        "│ GPU-2    │            │\n"
        "│ GPU-10   │ 0          │\n"
        "└──────────┴────────────┘\n");
  CHECK(site.Out(list + " --style lines --no-header") ==
        "┌────────┬───┐\n│ GPU-2  │   │\n├────────┼───┤\n│ GPU-10 │ 0 │\n└────────┴───┘\n");
  CHECK(site.Out(list + " --style none --format node") ==
        "hostname    GPU-2\nrack_index  -\n\nhostname    GPU-10\nrack_index  0\n");
}

TEST_CASE("A pipe gets whole cells, and a terminal a table that fits with whole hostnames") {
  Site site;
  const std::string name(40, 'n');
  const std::string id = site.Add(name).status().instance_id();
  CHECK_CONTAINS(site.Shell("COLUMNS=40 mgmt nodes list").out, id);
  const std::string shown =
      site.Shell(
              "script -qec 'stty cols 80; mgmt nodes list --columns hostname,ocid,rack_id,"
              "ip_address,shape 2>notes' /dev/null")
          .out;
  CHECK_CONTAINS(shown, name + " │ …aaa");
  CHECK_CONTAINS(shown, "aaa6 │ 10.0.0.6 ");
  for (const absl::string_view line : absl::StrSplit(shown, "\r\n")) {
    CHECK(std::ranges::count_if(line, [](char byte) { return (byte & 0xc0) != 0x80; }) <= 80);
  }
  CHECK(site.Shell("cat notes").out == "mgmt: no room for rack_id, shape\n");
}

TEST_CASE("nodes get takes any handle, and exits 1 for one that matches nothing") {
  const Site site;
  CHECK(site.Names("get 'GPU-[1-2]' 10.0.0.1") == "GPU-1 GPU-2 GPU-10");
  CHECK(site.Names("get serials S2") == "GPU-2");
  CHECK(site.Names("get names inst-4") == "login-1");
  CHECK(site.Shell("mgmt nodes get ips GPU-1").exit_code == 1);
  const Output partial = site.Shell("mgmt nodes get GPU-1,logn-1");
  CHECK(partial.exit_code == 1);
  CHECK_CONTAINS(partial.out, "│ S1 ");
  CHECK(partial.err == "mgmt: no node matches logn-1; did you mean login-1?\n");
}

TEST_CASE("Terminated nodes come from the events, however many lie between") {
  Site site;
  storage::Batch batch{.revision = 1, .events = std::vector<v1::Event>(4500)};
  for (int i = 0; i < 4500; ++i) {
    batch.events[i].set_id(i + 1);
    *batch.events[i].mutable_time() = ToProto(site.now - absl::Seconds(4500 - i));
  }
  *batch.events[0].mutable_ended_machine() = *site.view.CurrentMachine("GPU-1");
  *batch.events[4440].mutable_ended_machine() = *site.view.CurrentMachine("GPU-2");
  Must(site.store->Commit(batch));
  CHECK(site.Names("list --terminated") == "GPU-2 GPU-1");
  CHECK(site.Names("list --terminated --fields serial=S1") == "GPU-1");
  const json recent = site.Json("nodes list --terminated --terminated_delay 5 --columns ALL");
  REQUIRE(recent.size() == 1);
  CHECK(recent[0].at("status") == "terminated");
  CHECK(recent[0].at("terminated_time") == "2027-01-15 07:59:00");
  // That of the node which has the name now.
  CHECK(recent[0].at("slurm_state").is_null());
}

TEST_CASE("The events of a hostlist include those about several nodes") {
  const Site site;
  storage::Batch batch{.revision = 1};
  for (const char* node : {"a-1", "a-2", "a-[2-4]", "a-9,b", "", "a-3"}) {
    batch.events.emplace_back().set_node(node);
    batch.events.back().set_id(batch.events.size());
  }
  Must(site.store->Commit(batch));
  const auto ids = [&](const std::string& hostlist) {
    std::string found;
    for (const v1::Event& event : Must(site.store->ReadEvents({.node = hostlist}))) {
      absl::StrAppend(&found, event.id());
    }
    return found;
  };
  CHECK(ids("a-[1,3]") == "136");
  CHECK(ids("b") == "4");
  CHECK(ids("a-5").empty());
}

TEST_CASE("Blocks and rails are listed with their nodes") {
  const Site site;
  CHECK(site.Out("network blocks list cluster --cluster train") == "b1 GPU-1,GPU-2,GPU-10\n");
  CHECK(site.Out("network rails list cluster --cluster train --no-nodes") == "r1\nr2\n");
  CHECK(site.Json("network rails list cluster --cluster train").at(1) ==
        json::parse(R"({"rail_id": "r2", "nodes": ["GPU-1"]})"));
  CHECK(site.Json("network rails list cluster --cluster login").empty());
}

TEST_CASE("A watch prints only changes in a pipe, and ends with its reader") {
  const Site site;
  CHECK(site.Shell("timeout 1.5 mgmt nodes list --watch --interval 1 --cluster login --one-line")
            .out == "login-1\n");
  CHECK(site.Shell("mgmt status --watch --interval 3600 | head -c 5").out == "mgmtd");
  CHECK(site.Shell("mgmt nodes list --watch --sort nothing").exit_code == 2);
}

}  // namespace
}  // namespace mgmt::nodes_test
