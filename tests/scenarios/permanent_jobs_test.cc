// Permanent clusters that change, or meet trouble, while jobs run on them.
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tests/scenarios/permanent.h"

namespace mgmt::testing::permanent {
namespace {

SandboxOptions SiteWithSlurm() { return {.cluster = SiteText() + kZoneText}; }

// Deletes the clusters. No job may have failed, none but `rerun` begun twice, and nothing be left.
void CheckEndsWell(const Sandbox& box, const Words& rerun = {}) {
  for (const std::string& name : Column(Query(box, "clusters list --long"), "name")) {
    Do(box, "clusters delete --drain --no-wait --cluster " + name);
  }
  CheckCommonOutcome(box, rerun);
  Do(box, "wait");
  CheckNothingIsLeft(box);
}

// Slurm, the zone and the controller's hosts file have each node at the address that it has itself.
void CheckNamesAreCurrent(const Sandbox& box) {
  std::multimap<std::string, std::string> records;
  for (const Json& node : box.Nodes()) {
    const std::string name = node.at("hostname");
    const std::string address = node.at("ip_address");
    CAPTURE(name);
    records.emplace(name + ".hpc.local", address);
    CHECK_CONTAINS(box.Run({"srun", "--overlap", "--nodelist=" + name, "hostname", "-I"}), address);
    CHECK_CONTAINS(box.Run({"scontrol", "show", "node", name}), "NodeAddr=" + address + " ");
    AwaitText([&] { return box.Exec({"getent", "hosts", name}).out; }, address + " ");
  }
  CHECK(Eventually([&] { return ZoneRecords(box) == records; }));
}

TEST_CASE("A cluster grows and shrinks under a stream of jobs, also across crashes, and none fails",
          "[load]") {
  const std::string type = GENERATE("pool", "plain");
  CAPTURE(type);
  const Sandbox box(SiteWithSlurm());
  if (!TakesPermanentNodes(box)) return;
  Do(box, "clusters create --cluster c --count 1 --instancetype " + type);
  const std::string stream = box.Sbatch({"--array=1-1000", "--exclusive", "--no-requeue"},
                                        "echo begun on $SLURMD_NODENAME.; sleep 0.7; echo ended");
  const auto resize = [&](int size, bool crash) {
    CAPTURE(size, crash);
    Do(box, absl::StrCat("clusters resize --no-wait --count ", size));
    if (crash) {
      const size_t live = box.LiveInstances().size();
      // In the midst of it, unless the daemon has been quicker.
      Eventually([&] { return box.LiveInstances().size() != live; }, absl::Seconds(2));
      box.Kill("mgmtd");
      box.Start("mgmtd");
    }
    Do(box, "wait");
    AwaitLive(box, size);
    for (const std::string& node : Column(NodesOf(box, "c"), "hostname")) {
      AwaitText([&] { return box.JobOutput(stream); }, "begun on " + node + ".");
    }
  };
  for (const bool crash : {false, true}) {
    resize(4, crash);
    resize(1, crash);
  }
  box.Run({"scancel", "--state=pending"});
  Do(box, "clusters delete --drain");
  CHECK(box.Run({"squeue", "--noheader", "--states=failed,node_fail,boot_fail"}).empty());
  const Words lines = absl::StrSplit(box.JobOutput(stream), '\n', absl::SkipEmpty());
  CHECK(2 * std::ranges::count(lines, "ended") == std::ssize(lines));
  CHECK(box.Instances().size() == 7);
  CheckNothingIsLeft(box);
}

TEST_CASE("A lost node's job runs again on its replacement, which has its address and name",
          "[permanent]") {
  const Sandbox box(SiteWithSlurm());
  if (!TakesPermanentNodes(box)) return;
  box.Fault("reuse-addresses");
  Do(box, "clusters create --cluster c --count 3 --instancetype plain");
  const Json before = NodesOf(box, "c");
  const Words names = Column(before, "hostname");
  const std::string spared = StartLongJob(box, {"--nodelist=" + names[0]});
  const std::string job = StartLongJob(box, {"--nodes=2"});
  // Until the address is free, or the replacement would get another.
  box.Pause("mgmtd");
  box.Fault("terminate", {"node=" + Column(before, "ocid")[1]});
  AwaitLive(box, 2);
  box.Start("mgmtd");

  CHECK(AwaitEvents(box, "Lost").at(0).at("node") == names[1]);
  AwaitRun(box, job, 2);
  CHECK(Column(NodesOf(box, "c"), "hostname") == names);
  CHECK(box.Instances().size() == 4);
  EndJob(box, job);
  EndJob(box, spared);
  CheckEndsWell(box, {job});
}

TEST_CASE("A node that is lost under a maintenance reservation is replaced once", "[permanent]") {
  // A boot lasts for many passes of the daemon.
  const Sandbox box({.cluster = SiteText(), .flags = {"--boot-seconds=2"}});
  if (!TakesPermanentNodes(box)) return;
  const std::string names = GENERATE("", " --names a");
  CAPTURE(names);
  Do(box, "clusters create --cluster c --count 1 --instancetype plain" + names);
  const Json lost = NodesOf(box, "c").at(0);
  box.Run({"scontrol", "create", "reservation=repair", "starttime=now", "duration=60",
           "flags=maint", "users=" + box.Run({"id", "-un"}),
           "nodes=" + lost.at("hostname").get<std::string>()});
  box.AwaitNode(lost.at("hostname"), "RESERVED");
  const auto reservation = [&] {
    return box.Shell("scontrol show reservation | grep -oE '(Nodes|EndTime|Flags)=[^ ]*'");
  };
  const std::string reserved = reservation();
  box.Fault("terminate", {"node=" + lost.at("ocid").get<std::string>()});
  AwaitEvents(box, "Lost");
  if (names.empty()) {
    AwaitEvents(box, "Joined", 2);
    RunShortJob(box);
  } else {
    // Its name is not free while Slurm keeps the node.
    CHECK(Eventually([&] { return absl::StrContains(Try(box, "status").out, "reservation"); }));
  }
  CHECK(reservation() == reserved);

  box.Run({"scontrol", "delete", "reservation=repair"});
  Do(box, "wait");
  RunShortJob(box);
  CHECK(box.Instances().size() == 2);
  CHECK(box.Calls("TerminateInstance").empty());
  CheckEndsWell(box);
}

TEST_CASE("An address that goes to another permanent node is never taken for the first's",
          "[permanent]") {
  const Sandbox box(SiteWithSlurm());
  if (!TakesPermanentNodes(box)) return;
  box.Fault("reuse-addresses");
  Do(box, "clusters create --cluster c --count 1 --instancetype plain --names a");
  const Json address = NodesOf(box, "c").at(0).at("ip_address");
  RunShortJob(box);
  Do(box, "nodes terminate --drain --nodes a");
  Do(box, "clusters add node --count 1 --names b");
  REQUIRE(NodesOf(box, "c").at(0).at("ip_address") == address);
  Do(box, "clusters add node --count 1 --names a");

  CheckNamesAreCurrent(box);
  CHECK(box.Run({"sh", "-c", "srun --nodes=2 hostname | sort"}) == "a\nb");
  CheckEndsWell(box);
}

TEST_CASE("A changed type and a restart replace no member, and only new ones follow it",
          "[permanent]") {
  const Sandbox box(SiteWithSlurm());
  if (!TakesPermanentNodes(box)) return;
  Do(box, "clusters create --cluster c --count 2 --instancetype pool");
  const std::string job = StartLongJob(box);
  const auto old_ids = Distinct(box.Instances(), "/id");
  const Output applied =
      box.Apply(absl::StrReplaceAll(Do(box, "export"), {{kCpuImage, kGpuImage}}));
  CHECK_CONTAINS(applied.out, "instance type pool: image_id");
  box.Restart("mgmtd");
  const Json drift = Query(box, "diff");
  CHECK(Column(drift, "field") == Words{"image_id"});

  Do(box, "clusters add node --count 1");
  CHECK(Query(box, "diff") == drift);
  CHECK(Distinct(Where(box.LiveInstances(), "/imageId", kCpuImage), "/id") == old_ids);
  CHECK(Where(box.Instances(), "/imageId", kGpuImage).size() == 1);
  EndJob(box, job);
  CheckEndsWell(box);
}

TEST_CASE("A daemon that lost its database takes its clusters back, and ends or launches nothing",
          "[permanent]") {
  const Sandbox box(SiteWithSlurm());
  if (!TakesPermanentNodes(box)) return;
  const Words types = {"rdma", "network", "gb"};
  Words jobs;
  for (const std::string& type : types) {
    Do(box, absl::StrCat("clusters create --count 2 --cluster ", type, " --instancetype ", type));
    jobs.push_back(StartLongJob(box, {"--constraint=CN__" + type}));
  }
  const std::string list = "nodes list --sort hostname --columns hostname,ocid,cluster_name,status";
  const Json nodes = Query(box, list);
  const std::string declared = Do(box, "export");
  box.Kill("mgmtd");
  box.Shell(R"(rm "$MGMT_STATE_DIR"/mgmt.db*)");
  box.Start("mgmtd");

  Do(box, "wait");
  CHECK(Query(box, list) == nodes);
  CHECK(Do(box, "export") == declared);
  CHECK(Each(box.Instances(), "/lifecycleState").count("RUNNING") == 6);
  CHECK(Eventually([&] { return Where(box.Nodes(), "/agent_connected", true).size() == 6; }));
  Do(box, "clusters add node --cluster network --count 1");
  for (const std::string& job : jobs) EndJob(box, job);
  CheckEndsWell(box);
  CHECK(box.Instances().size() == 7);
}

TEST_CASE("A job of two nodes lands in one leaf, or status says why it need not", "[permanent]") {
  const Sandbox box(SiteWithSlurm());
  if (!TakesPermanentNodes(box)) return;
  const auto restarts = [&] {
    return Each(box.Events("SlurmConfigured"), "/message").count("slurmctld was restarted");
  };
  const size_t restarts_before = restarts();
  Do(box, "clusters create --cluster c --count 4 --instancetype network");
  const Words jobs = {StartLongJob(box, {"--nodes=2"}), StartLongJob(box, {"--nodes=2"})};
  if (SlurmRelease(box) < "24.11") {
    AwaitText([&] { return Try(box, "status").out; }, "no topology for permanent nodes before");
  } else {
    const Json nodes = NodesOf(box, "c");
    REQUIRE(Distinct(nodes, "/rail_id").size() == 2);
    for (const std::string& job : jobs) {
      std::set<Json> rails;
      for (const std::string& node : NodesOfJob(box, job)) {
        rails.insert(Where(nodes, "/hostname", node).at(0).at("rail_id"));
      }
      CHECK(rails.size() == 1);
    }
  }
  for (const std::string& job : jobs) EndJob(box, job);
  CheckEndsWell(box);
  CHECK(restarts() == restarts_before);
}

}  // namespace
}  // namespace mgmt::testing::permanent
