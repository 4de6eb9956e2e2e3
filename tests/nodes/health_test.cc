#include "daemon/health/check_requests.h"
#include "tests/nodes/site.h"

namespace mgmt::nodes_test {
namespace {

constexpr char kReported[] = "reported_at {seconds: 1799990000} ";
constexpr char kXid[] =
    "{check: 'xid' code: '79' severity: FATAL message: 'Xid 79 on GPU 3\\033[2J' "
    "remedies: [RESET_GPU, REBOOT, REPLACE]} ";
constexpr char kSlowPair[] =
    "{check: 'pair_allreduce' severity: FAULT message: 'slow pair' remedies: [REBOOT, REPLACE]} ";

void GiveCare(Site& site, const std::string& node, const std::string& care) {
  site.Change(node, absl::StrCat("status {care {", kReported, care, "}}"));
}

void GiveXid(Site& site, const std::string& node, const std::string& repair) {
  GiveCare(site, node,
           absl::StrCat("findings ", kXid, "repair {since {seconds: 1799999000} fault ", kXid,
                        repair, "}"));
  site.ChangeInSlurm(node, [](SlurmNode& slurm) { slurm.drain = true; });
}

void DeclareHealth(Site& site, const std::string& health) {
  v1::Section section;
  section.mutable_meta()->set_name("health");
  section.set_content(Parsed<v1::CareSections>("health {" + health + "}").SerializeAsString());
  site.Put(section);
}

// One run by itself, with its bus bandwidth.
std::string RunText(int64_t seconds, double bus, const std::string& more = "passed: true") {
  return absl::StrCat("measurements {time {seconds: ", seconds,
                      "} figures {name: 'allreduce_bus' unit: 'GB/s' value: ", bus, "} ", more,
                      "} ");
}

void PutHost(Site& site, const std::string& serial, const std::string& more) {
  site.Put(Parsed<v1::HostRecord>(absl::StrCat("meta {name: '", serial, "'} ", more)));
}

json FieldsOf(const Site& site, const std::string& node) {
  return site.Json("nodes list --columns EVERY --fields hostname=" + node).at(0);
}

TEST_CASE("The health fields have oci-hpc's values") {
  struct Case {
    std::string care;
    std::string prefix;
    json status;
    json recommendation;
  };
  const std::string burn = "{check: 'burn' severity: FAULT message: 'hot' remedies: REPLACE} ";
  const std::string ran = "finished_at {seconds: 1799999000} ";
  const Case cases[] = {
      {"", "passive", "Healthy", "Healthy"},
      {"findings {check: 'cpu_governor' message: 'slow'}", "passive", "Healthy", "Healthy"},
      {"findings {check: 'oca_state' severity: SETTLING message: 'not yet'}", "passive", "not yet",
       "Wait_For_OCA"},
      {"findings {check: 'ecc' severity: FAULT message: 'a'} repair {next: RESET_GPU}", "passive",
       "a", "Reset_GPU"},
      {"findings {check: 'ecc' severity: FAULT message: 'a'} repair {next: REPLACE step: REBOOT}",
       "passive", "a", "Reboot"},
      {"findings {check: 'ecc' severity: FAULT message: 'a'} repair {next: REPLACE}", "passive",
       "a", "Terminate"},
      {"findings {check: 'ecc' severity: FAULT message: 'a'} dismissed: 'ecc'", "passive", "a",
       "Overruled"},
      {"findings {check: 'nhc' severity: FAULT message: 'a'}", "passive", "a", "Check_nhc_log"},
      {"single {" + ran + "}", "active", "Healthy", "Healthy"},
      {"proven " + burn + "repair {next: REPLACE} single {" + ran + "}", "active", "hot",
       "Tag_and_Terminate"},
      {"pair {" + ran + "failed_with: 'm3' findings " + kSlowPair + "}", "multi_node",
       "Potentially Bad", "Run the multi-node active healthcheck with another node"},
      {absl::StrCat("proven ", kSlowPair, "repair {next: REPLACE}"), "multi_node", "Bad",
       "Tag and Terminate"},
  };
  Site site;
  CHECK(FieldsOf(site, "GPU-1").at("healthcheck_recommendation").is_null());
  for (size_t i = 0; i < std::size(cases); ++i) {
    GiveCare(site, site.Add(absl::StrCat("n-", i)).spec().node(), cases[i].care);
  }
  const json nodes = site.Json("nodes get 'n-[0-11]'");
  REQUIRE(nodes.size() == std::size(cases));
  for (size_t i = 0; i < std::size(cases); ++i) {
    const Case& each = cases[i];
    CAPTURE(each.care);
    CHECK(nodes[i].at(each.prefix + "_healthcheck_status") == each.status);
    CHECK(nodes[i].at(each.prefix + "_healthcheck_recommendation") == each.recommendation);
    CHECK(nodes[i].at("healthcheck_recommendation") == each.recommendation);
  }
  CHECK(nodes[8].at("active_healthcheck_last_time") == "2027-01-15 07:43:20");
  CHECK(nodes[8].at("multi_node_healthcheck_status").is_null());
}

TEST_CASE("Only administrators get the tools' output, also through a filter") {
  Site site;
  GiveCare(site, "GPU-2",
           "single {finished_at {seconds: 9} findings {check: 'burn' severity: FAULT}}");
  PutHost(site, "S2", RunText(9, 1, "log: 'secret'"));
  const auto values = [&](const std::string& query, bool is_admin) {
    return Must(AnswerNodeQuery(Parsed<v1::NodeQuery>(query), site.view, "", site.now, *site.store,
                                is_admin))
        .columns(0)
        .values();
  };
  CHECK(values("columns: 'active_healthcheck_logs'", true) == "secret");
  CHECK(values("columns: 'active_healthcheck_logs'", false).empty());
  CHECK(values("fields: 'active_healthcheck_logs=secret'", true) == "GPU-2");
  CHECK(values("fields: 'active_healthcheck_logs=secret'", false).empty());
  CHECK(!absl::StrContains(site.Out("health --nodes GPU-2 --format json"), "secret"));
  CHECK_CONTAINS(site.Out("health --nodes GPU-2 --logs"), "secret");
}

TEST_CASE("health and status say why each node is out of service, and what comes next") {
  Site site;
  GiveXid(site, "GPU-1",
          "next: RESET_GPU message: 'it waits for its jobs to end; next: reset the GPUs'");
  GiveCare(site, "GPU-2",
           "admission {since {seconds: 1799999900} message: 'it waits for a partner'} "
           "single {finished_at {seconds: 1799999950}} pair {finished_at {seconds: 1}}");
  site.Change("GPU-2", "spec {offer {rdma: true}}");
  PutHost(site, "S2", RunText(1799999950, 478.25));
  GiveCare(site, "GPU-10", "findings {check: 'cpu_governor' message: 'it saves power'}");
  GiveCare(site, site.Add("GPU-3").spec().node(), "");
  GiveCare(site, site.Add("GPU-4").spec().node(),
           "held_until {seconds: 1800003600} hold_reason: 'ticket 7'");

  const json health = site.Json("health");
  std::string states;
  for (const json& node : health.at("nodes")) {
    absl::StrAppend(&states, node.at("hostname").get<std::string>(), "=",
                    node.at("state").get<std::string>(), " ");
  }
  CHECK(states == "GPU-1=faulty GPU-2=admission GPU-4=held GPU-10=warning cpu-1=unchecked ");
  const json& faulty = health["nodes"][0];
  CHECK(faulty.at("since") == "2027-01-15T07:43:20.000Z");
  CHECK(faulty.at("action") == "reset the GPUs");
  CHECK(faulty.at("waits_for") == "it waits for its jobs to end");
  CHECK(health["nodes"][1].at("results").at(2).at("verdict") == "pending");
  CHECK(health["nodes"][1].at("results").at(1).at("figures").at(0).at("value") == 478.25);

  const std::string text = site.Out("health");
  const std::string status = site.Out("status");
  for (const char* part :
       {"16 of 40 GPUs can run jobs. The others: 8 admission, 8 faulty, 8 held.", "Xid 79 on GPU 3",
        "it waits for a partner", "ticket 7", "mgmt nodes release --nodes GPU-4"}) {
    CHECK_CONTAINS(text, part);
    CHECK_CONTAINS(status, part);
  }
  for (const char* part : {"allreduce_bus 478.2 GB/s", "GPU-10: it saves power",
                           "cpu-1: its agent has not reported on health"}) {
    CHECK_CONTAINS(text, part);
  }
  CHECK_CONTAINS(status, "1 with warnings, 1 unchecked");
  CHECK(site.Names("list --fields usable=false") == "GPU-2 GPU-1 GPU-4");
  CHECK(site.Names("list --fields 'fault=xid 79,repair_action=reset-gpus'") == "GPU-1");
  for (const char* command : {"status", "health", "health --nodes GPU-1", "recommendations list",
                              "nodes get GPU-1", "health --format json"}) {
    CHECK(!absl::StrContains(site.Out(command), "\033"));
  }
  CHECK(site.Shell("mgmt health --nodes GPU-99").exit_code == 1);
  CHECK(site.Shell("mgmt health --nodes GPU-1 --fields role=compute").exit_code == 2);
  CHECK(site.Shell("mgmt health outlier").exit_code == 2);
}

TEST_CASE("A node that has just been opened is not called silent") {
  Site site;
  GiveCare(site, "GPU-1", "admitted_at {seconds: 1799999998}");
  GiveCare(site, "GPU-2", "admitted_at {seconds: 1799999000}");
  for (const char* name : {"GPU-1", "GPU-2"}) {
    site.ChangeInSlurm(name, [](SlurmNode& node) { node.not_responding = true; });
  }
  CHECK(FieldsOf(site, "GPU-1").at("health_state") == "healthy");
  CHECK(FieldsOf(site, "GPU-2").at("attention") == "slurmd does not respond");
}

TEST_CASE("A repair that waits for a person names the command") {
  Site site;
  GiveXid(site, "GPU-1", "next: REBOOT");
  site.Put(Parsed<v1::Ward>("meta {name: 'train'} status {stopped: '3 nodes have xid 79'}"));
  CHECK(site.Json("status").at("attention").at(0).at("action") == "mgmt health resume");
  CHECK_CONTAINS(site.Out("status"), "train: 3 nodes have xid 79");
  CHECK_CONTAINS(site.Out("health"), "train: 3 nodes have xid 79");
  DeclareHealth(site, "repair: 'report'");
  CHECK(site.Json("health").at("nodes").at(0).at("action") ==
        "mgmt recommendations run --nodes GPU-1");
}

TEST_CASE("Recommendations are grouped by action, and a silent agent alone earns no reboot") {
  Site site;
  GiveXid(site, "GPU-1", "next: RESET_GPU");
  GiveXid(site, "GPU-2", "next: RESET_GPU");
  GiveXid(site, "GPU-10", "next: REBOOT step: REBOOT");
  GiveXid(site, site.Add("bad-1").spec().node(), "next: REPLACE");
  for (const char* name : {"hung-1", "quiet-1", "away-1"}) {
    const v1::Machine machine = site.Add(name, "status {joined_at {seconds: 1}}");
    site.view.agents.Set(machine.meta().name(), {.since = site.now - absl::Minutes(40)});
  }
  site.ChangeInSlurm("hung-1", [](SlurmNode& node) { node.not_responding = true; });
  GiveCare(site, "away-1", "maintenance {imminent: true}");
  site.Add("late-1",
           "status {phase: ENROLLED slurmd_generation: 1 accepted_at {seconds: 1799990000}}");
  site.Add("new-1", "status {phase: ENROLLED accepted_at {seconds: 1799999000}}");
  const auto actions = [&](const std::string& flags) {
    return site.Json("recommendations list " + flags).at("actions");
  };
  CHECK(actions("") == json::parse(R"({"reset-gpus": "GPU-[1-2]", "reboot": "hung-1",
      "replace": "bad-1", "reconfigure": "late-1", "investigate": "quiet-1"})"));
  CHECK(actions("--unreachable") == json{{"reboot", "hung-1"}, {"investigate", "quiet-1"}});
  CHECK(actions("--unreachable --unreachable_timeout 45").empty());
  CHECK(actions("--unconfigured --unconfigured_timeout 10") ==
        json{{"reconfigure", "late-1"}, {"investigate", "new-1"}});
  CHECK(actions("--healthcheck --nodes S2,hung-1") == json{{"reset-gpus", "GPU-2"}});
  CHECK_CONTAINS(site.Out("recommendations list"), "Reset the GPUs: GPU-[1-2]\n");
  CHECK(site.Shell("mgmt recommendations list --nodes GPU-99").exit_code == 1);
}

TEST_CASE("A check that was asked for is answered only by a later result") {
  Site site;
  const absl::Time asked = site.now - absl::Minutes(1);
  const auto verdict = [&](CheckType type) {
    const Scene scene(site.view, site.now);
    return healing::ResultSince(asked, type, {*site.view.CurrentMachine("GPU-2"), scene}, false)
        .verdict();
  };
  const auto report = [&](const std::string& text) {
    site.view.agents.Set(
        "m2", {.connected = true,
               .health = std::make_shared<v1::HealthReport>(Parsed<v1::HealthReport>(text)),
               .health_at = site.now});
  };
  GiveCare(site, "GPU-2",
           "round: 'new' single {finished_at {seconds: 5} requested_at {seconds: 9}}");
  report("round: 'old'");
  CHECK(verdict(CheckType::kPassive) == "pending");
  CHECK(verdict(CheckType::kActive) == "pending");
  CHECK(verdict(CheckType::kMultiNode) == "no-answer");
  report(absl::StrCat("round: 'new' findings ", kXid));
  CHECK(verdict(CheckType::kPassive) == "pending");
  report("round: 'new'");
  CHECK(verdict(CheckType::kPassive) == "passed");
  site.view.agents.Set("m2", {.since = site.now});
  CHECK(verdict(CheckType::kPassive) == "no-answer");
  // It was repaired before anyone looked.
  report("round: 'new'");
  PutHost(site, "S2", "incidents {time {seconds: 1799999990} fault: 'xid 79'}");
  CHECK(verdict(CheckType::kPassive) == "failed");
  CHECK(verdict(CheckType::kActive) == "pending");
  // The fault has come ahead of its round.
  report("round: 'old'");
  GiveCare(site, "GPU-2", absl::StrCat("findings ", kXid));
  const Scene scene(site.view, site.now);
  const NodeSubject node(*site.view.CurrentMachine("GPU-2"), scene);
  const auto result = healing::ResultSince(asked, CheckType::kPassive, node, false);
  REQUIRE(result.findings_size() == 1);
  CHECK(result.findings(0).remedies_size() == 3);
  // The remedy has helped, and the repair has yet to close.
  GiveCare(site, "GPU-1", absl::StrCat("repair {step: RESET_GPU treated ", kXid, "}"));
  PutHost(site, "S1", "incidents {time {seconds: 1799999990} fault: 'xid 79'}");
  const NodeSubject treated(*site.view.CurrentMachine("GPU-1"), scene);
  const auto late = healing::ResultSince(asked, CheckType::kPassive, treated, false);
  REQUIRE(late.findings_size() == 1);
  CHECK(late.findings(0).remedies_size() == 3);
}

TEST_CASE("Outliers are named against the same shape, and against the host's own past") {
  Site site;
  CHECK_CONTAINS(site.Out("health outliers"), "No active check has given a figure");
  const auto add = [&](const std::string& node, const std::string& runs, const std::string& more) {
    site.Add(node, absl::StrCat("status {facts {serial: 'S-", node, "'}} ", more));
    PutHost(site, "S-" + node, runs);
  };
  for (int i = 1; i <= 6; ++i) add(absl::StrCat("ok-", i), RunText(1, 478 + i), "");
  add("other-1", RunText(1, 230), "spec {offer {shape: 'BM.GPU4.8'}}");
  CHECK_CONTAINS(site.Out("health outliers"), "No outliers.");
  add("slow-1", RunText(1, 400), "");
  std::string past;
  for (int i = 1; i <= 5; ++i) past += RunText(i, 540 + i % 2);
  add("worn-1", past + RunText(6, 480), "");

  const json rows = site.Json("health outliers").at("rows");
  REQUIRE(rows.size() == 2);
  CHECK(rows[0].at("hostname") == "slow-1");
  CHECK(rows[0].at("worse_than_fleet") == true);
  CHECK(rows[0].at("past_median").is_null());
  CHECK(rows[1].at("hostname") == "worn-1");
  CHECK(rows[1].at("worse_than_fleet") == false);
  CHECK(rows[1].at("past_median") == 541);
  CHECK_CONTAINS(site.Out("health outliers --nodes slow-1"), "480.5 (-17%)");
  CHECK(site.Json("health outliers --all").at("rows").size() == 9);
}

TEST_CASE("The expected values and the gates are shown as the cluster file has changed them") {
  Site site;
  DeclareHealth(site,
                "skip: 'dcgm' shapes {key: 'BM.GPU.H100.8' node_bus_gb_per_s: 400} "
                "types {key: 'h100' admission: 'passive' repair: 'report' skip: 'nvme'}");
  const json shown = site.Json("health expected");
  CHECK(shown.at("types") == json::parse(R"([{"name": "h100", "shape": "BM.GPU.H100.8",
      "gate": "passive", "repair": "report", "skip": ["dcgm", "nvme"], "repair_if_adopted": ""}])"));
  CHECK(shown.at("shapes").at(0).at("node_bus_gb_per_s") == 400);
  CHECK_CONTAINS(site.Out("health expected"), "  nvlinks: 18\n");
  CHECK_CONTAINS(site.Out("health expected --shape BM.GPU.MI300X.8"), "  gpus: 8\n");
  CHECK_CONTAINS(site.Shell("mgmt health expected --shape BM.GUP.H100.8").err,
                 "did you mean BM.GPU.H100.8?");
}

// The host S7 was old-1, on an instance whose events are gone, then GPU-2, and was replaced by S2.
void GivePast(Site& site) {
  PutHost(site, "S7",
          "shape: 'BM.GPU.H100.8' updated_at {seconds: 400} reported_bad_at {seconds: 400} "
          "tenures {node: 'old-1' instance_id: 'i1' since {seconds: 100}} "
          "tenures {node: 'GPU-2' instance_id: 'i2' since {seconds: 300}} "
          "incidents {time {seconds: 150} fault: 'ecc' message: 'remembered'} "
          "incidents {time {seconds: 350} fault: 'xid 79' message: 'told twice'} " +
              RunText(320, 470));
  storage::Batch batch{.revision = 1};
  for (const char* text : {
           "time {seconds: 310} node: 'old-1' instance_id: 'i9' reason: 'OtherHost'",
           "time {seconds: 330} node: 'GPU-[1-2]' reason: 'TaskStarted' actor: 'ann'",
           "time {seconds: 350} node: 'GPU-2' instance_id: 'i2' reason: 'Fault'",
           "time {seconds: 410} node: 'GPU-2' instance_id: 'i2' reason: 'Terminated'",
           "time {seconds: 90000} node: 'GPU-2' reason: 'Later'",
           ("time {seconds: 90001} node: 'vm-1' instance_id: 'i5' reason: 'Terminated' "
            "ended_machine {spec {node: 'vm-1'} status {instance_id: 'i5' facts {serial: 'S5'}}}"),
       }) {
    batch.events.push_back(Parsed<v1::Event>(text));
    batch.events.back().set_id(std::ssize(batch.events));
  }
  Must(site.store->Load());
  REQUIRE(site.store->Commit(batch).ok());
}

TEST_CASE("A history follows a host across names, and a name across hosts") {
  Site site;
  GivePast(site);
  const auto story = [&](const std::string& arguments) {
    const json history = site.Json("nodes history " + arguments);
    std::string text = history.at("host");
    for (const json& entry : history.at("entries")) {
      absl::StrAppend(&text, " ", entry.at("reason").get<std::string>());
    }
    return text;
  };
  CHECK(story("S7") == "S7 Tenure Fault Tenure Measured TaskStarted Fault Terminated");
  CHECK(story("i1") == story("S7"));
  CHECK(story("old-1") == "S7 Tenure Fault Tenure OtherHost Measured TaskStarted Fault Terminated");
  CHECK(story("GPU-2") == "S2 Tenure Measured TaskStarted Fault Terminated Later");
  CHECK(story("GPU-2 --last 2") == "S2 Terminated Later");
  CHECK(story("S5") == "S5 Terminated");
  const std::string text = site.Out("nodes history S7");
  for (const char* part : {"reported as bad at 1970-01-01T00:06:40Z", "ecc: remembered", " ann ",
                           "passed by itself: allreduce_bus 470 GB/s"}) {
    CHECK_CONTAINS(text, part);
  }
  const Output unknown = site.Shell("mgmt nodes history GUP-10");
  CHECK(unknown.exit_code == 1);
  CHECK_CONTAINS(unknown.err, "did you mean GPU-10?");
  CHECK(site.Shell("mgmt nodes history 'GPU-[1-2'").exit_code == 1);
}

}  // namespace
}  // namespace mgmt::nodes_test
