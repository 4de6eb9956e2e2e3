#include "tests/nodes/site.h"

namespace mgmt::nodes_test {
namespace {

TEST_CASE("Permanent, login and on-demand nodes that are well need no attention") {
  const json status = Site().Json("status");
  CHECK(status.at("problems").empty());
  CHECK(status.at("attention").empty());
  CHECK(status.at("usable_gpus") == 24);
  CHECK(status.at("compartments") == json::array({"ocid1.c"}));
}

TEST_CASE("ListNodes gives permanent and login nodes their cluster and role") {
  const Site site;
  const v1::ListNodesResponse response = ReportNodes(site.view, site.now);
  std::string text;
  for (const v1::Node& node : response.nodes()) {
    absl::StrAppend(&text, node.hostname(), " ", node.cluster_name(), " ", node.role(), " ",
                    node.slurm_state(), ";");
  }
  CHECK(text ==
        "GPU-1 train compute idle;GPU-2 train compute idle;GPU-10 train compute idle;"
        "cpu-1 burst compute idle;login-1 login login ;");
}

TEST_CASE("A cluster's row has its counts, its usable GPUs and why it is short") {
  Site site;
  site.ChangeInSlurm("GPU-1", [](SlurmNode& node) { node.drain = true; });
  site.Add("GPU-3", "status {phase: ENROLLED}");
  site.Add("GPU-4", "spec {end_reason: 'asked' end_requested_at {seconds: 1800000000}}");
  site.Put(Parsed<v1::ScaleSet>(
      "meta {name: 's'} spec {cluster: 'train' display_name: 'pool'} status {message: 'no room'}"));
  CHECK(site.Json("status").at("clusters") == json::parse(R"([{
      "name": "train", "instance_type": "h100", "shape": "BM.GPU.H100.8",
      "availability_domain": "AD-1", "state": "growing", "wanted": 4, "running": 3, "starting": 1,
      "terminating": 1, "usable": 2, "gpus": 40, "usable_gpus": 16, "message": "no room"}])"));
  const std::string text = site.Out("status");
  for (const char* part : {"16 of 40 GPUs can run jobs", "50%", "train: no room"}) {
    CHECK_CONTAINS(text, part);
  }
  const auto has_color = [&](const std::string& command) {
    return absl::StrContains(site.Shell(command).out, "\033[31mtrain");
  };
  CHECK(has_color("script -qec 'mgmt status' /dev/null"));
  CHECK(!has_color("script -qec 'mgmt status --no_color' /dev/null"));
  CHECK(!has_color("mgmt status"));
}

TEST_CASE("A node that needs attention is named with the cause") {
  const auto in_cloud = [](Site& site, const std::function<void(SeenInstance&)>& change) {
    const std::string id = site.view.CurrentMachine("GPU-2")->status().instance_id();
    SeenInstance seen = site.view.instances.Get(id);
    change(seen);
    site.view.instances.Set(id, seen);
  };
  const std::pair<std::string, std::function<void(Site&)>> cases[] = {
      {"Xid 79?",
       [](Site& site) {
         site.view.slurm_nodes.Set("GPU-2", {.drain = true, .reason = "Xid 79\xff"});
       }},
      {"slurmd does not respond",
       [](Site& site) { site.view.slurm_nodes.Set("GPU-2", {.not_responding = true}); }},
      {"Slurm does not list it", [](Site& site) { site.view.slurm_nodes.Erase("GPU-2"); }},
      {"its agent is not connected", [](Site& site) { site.view.agents.Erase("m2"); }},
      {"no tag", [](Site& site) { site.Change("GPU-2", "status {message: 'no tag'}"); }},
      {"it is rebooting",
       [](Site& site) { site.Change("GPU-2", "spec {reboot {accepted_at {seconds: 1}}}"); }},
      {"it ends when its jobs have",
       [](Site& site) {
         site.Change("GPU-2", "spec {end_reason: 'asked' end_requested_at {seconds: 1}}");
         site.view.slurm_nodes.Set("GPU-2", {.base = SlurmNode::Base::kAllocated, .drain = true});
       }},
      {"its instance is stopped",
       [&](Site& site) {
         in_cloud(site,
                  [](SeenInstance& seen) { seen.instance.state = Instance::State::kStopped; });
       }},
      {"the cloud does not list its instance",
       [&](Site& site) {
         in_cloud(site, [&](SeenInstance& seen) { seen.missing_since = site.now; });
       }},
  };
  for (const auto& [cause, spoil] : cases) {
    Site site;
    spoil(site);
    const json status = site.Json("status");
    CAPTURE(cause);
    REQUIRE(status.at("attention").size() == 1);
    CHECK(status["attention"][0].at("hostname") == "GPU-2");
    CHECK(status["attention"][0].at("cause") == cause);
    CHECK(status.at("problems").empty());
  }
}

TEST_CASE("Nodes that power down, and agents after the daemon's start, need no attention") {
  Site site;
  site.view.slurm_nodes.Set("cpu-1", {.drain = true, .power_down_requested = true});
  site.view.started_at = site.now - absl::Seconds(5);
  site.view.agents.Erase("m1");
  CHECK(site.Json("status").at("attention").empty());
}

TEST_CASE("status lists the first 200 nodes that need attention, and counts the rest") {
  Site site;
  for (int i = 0; i < 205; ++i) site.Add(absl::StrCat("n-", i), "status {message: 'bad'}");
  const std::string text = site.Out("status");
  CHECK_CONTAINS(text, "mgmt events --node n-199\nand 5 more");
}

TEST_CASE("status gives the topology's note, the error of DNS, and what to do about a stray") {
  Site site;
  v1::Controller controller = site.view.controller();
  controller.mutable_status()->set_topology_note("too old for blocks");
  controller.mutable_status()->set_dns_error("no such zone");
  site.Put(controller);
  site.view.instances.Set("i",
                          {.instance = {.id = "i", .controller_id = "ours", .cluster = "old"}});
  site.view.instances.Set("j", {.instance = {.id = "j", .controller_id = "theirs"}});
  const std::string text = site.Out("status");
  for (const char* part :
       {"too old for blocks", "DNS: no such zone", "of cluster old", "terminate --instance i`"}) {
    CHECK_CONTAINS(text, part);
  }
  CHECK(site.Json("status").at("problems").size() == 1);
  site.view.readings.Set(MaintenanceIn({}).key().name,
                         {.wanted_since = site.now, .error = "not authorized"});
  CHECK_CONTAINS(site.Out("status"), "cannot list the maintenance events");
}

}  // namespace
}  // namespace mgmt::nodes_test
