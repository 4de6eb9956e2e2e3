// Topology, on real Slurm. Most of it needs 24.11 or later.
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "providers/slurm/topology/plan.h"
#include "tests/private_slurm/models.h"
#include "tests/private_slurm/private_slurm.h"

namespace mgmt::slurm {
namespace {

class RackedSlurm : public PrivateSlurm {
 public:
  explicit RackedSlurm(const std::string& site_lines = "") : PrivateSlurm(site_lines) {
    Configure(model);
  }

  void Add(const std::string& node, const std::string& cluster, const std::string& rack) {
    Join(node, "Feature=fixed,CN__" + cluster);
    Act(UpdateNodes::Action::kUnfence, {node});
    model.placed_nodes.push_back(InRack(node, cluster, rack));
  }

  // The nodes that Slurm would give to such a job, or empty when it could never run.
  std::string WouldGet(const std::string& options) {
    // Until it has answered, a node whose drain was lifted could get no job at all.
    REQUIRE(testing::Eventually(
        [&] { return std::ranges::none_of(Do(ReadNodes{}), &SlurmNode::not_responding); }));
    const std::string text = Client(
        {"sh", "-c",
         absl::StrCat("sbatch --test-only --exclusive --wrap=true ", options, " 2>&1 || :")});
    const std::pair<std::string, std::string> halves = absl::StrSplit(text, " on nodes ");
    return halves.second.substr(0, halves.second.find(' '));
  }

  // The nodes on which a job did run.
  std::string RunsOn(const std::string& option) {
    const uint32_t id = Submit("echo $SLURM_JOB_NODELIST", {option});
    const std::string output = absl::StrCat("slurm-", id, ".out");
    const bool ran = testing::Eventually([&] { return !Read(output).empty() && !Job(id); });
    INFO(Client({"scontrol", "show", "jobs"}) << Log());
    REQUIRE(ran);
    return std::string(absl::StripAsciiWhitespace(Read(output)));
  }

  SlurmModel model = MixedModel(5);
};

bool HasTopology() {
  if (testing::Must(Commands({}).ReadVersion()) >= kPlacesDynamicNodes) return true;
  WARN("skipped: needs Slurm 24.11 or later");
  return false;
}

TEST_CASE("A job lands within one leaf or block, and never on two clusters") {
  if (!HasTopology()) return;
  const std::string topology = GENERATE("tree", "block");
  CAPTURE(topology);
  RackedSlurm slurm;
  slurm.model.topology = topology;
  // Without a topology, the first two would be taken together.
  slurm.Add("a-1", "a", "short");
  slurm.Add("a-2", "a", "full");
  slurm.Add("a-3", "a", "full");
  slurm.Add("b-1", "b", "r");
  slurm.Add("b-2", "b", "r");
  CHECK(slurm.Configure(slurm.model) == SlurmAction::kReconfigure);
  CHECK(slurm.topology_note.empty());
  CHECK(slurm.Configure(slurm.model) == SlurmAction::kNone);
  CHECK(!absl::StrContains(slurm.Read("node/slurm.conf"), "Topology"));
  CHECK(!absl::StrContains(slurm.Read("node/slurm.conf"), kFillerPrefix));
  CHECK(slurm.Read("node/" + TopologyFileName(slurm.version())).empty());

  slurm.Act(UpdateNodes::Action::kFence, {"b-1"});
  CHECK(slurm.RunsOn("--nodes=2") == "a-[2-3]");
  slurm.Act(UpdateNodes::Action::kUnfence, {"b-1"});
  CHECK(slurm.WouldGet("-N3 -C fixed") == "a-[1-3]");
  for (const char* options : {"-N4 -C fixed", "-N5 -C fixed", "-w a-1,b-1", "-N6", "-N10"}) {
    CAPTURE(options);
    CHECK(slurm.WouldGet(options).empty());
  }
  CHECK(slurm.WouldGet("-N5") == "n-[1-5]");
  CHECK(slurm.WouldGet("-w n-[2,5]") == "n-[2,5]");

  // The file still names these.
  for (const char* node : {"b-1", "b-2", "a-3"}) slurm.KillSlurmd(node);
  slurm.Act(UpdateNodes::Action::kRemove, {"b-1", "b-2", "a-3"});
  CHECK(slurm.WouldGet("-N2 -C fixed") == (topology == "tree" ? "a-[1-2]" : ""));
  testing::Must(slurm.RestartSlurmctld());
  CHECK(slurm.RunsOn("--nodelist=a-2") == "a-2");
  CHECK(slurm.restarts == 1);
}

TEST_CASE("The topology follows nodes from none to one and back, and Slurm always restarts") {
  if (!HasTopology()) return;
  RackedSlurm slurm;
  const SlurmAction for_a_node =
      slurm.version() >= kMovesNodes ? SlurmAction::kNone : SlurmAction::kReconfigure;
  slurm.Add("a-1", "a", "one");
  CHECK(slurm.Configure(slurm.model) == SlurmAction::kReconfigure);
  slurm.Add("a-2", "a", "two");
  slurm.Add("a-3", "a", "two");
  // Not ours, though it has the same feature.
  slurm.Add("stack-1", "stack", "r");
  slurm.model.placed_nodes.pop_back();
  CHECK(slurm.Configure(slurm.model) == for_a_node);
  CHECK(slurm.RunsOn("--nodes=2") == "a-[2-3]");
  CHECK(slurm.RunsOn("--nodelist=stack-1") == "stack-1");
  slurm.model.placed_nodes[2].facts.set_rack("one");
  CHECK(slurm.Configure(slurm.model) == for_a_node);
  CHECK(slurm.WouldGet("-N2") == "a-[1,3]");

  for (const char* topology : {"block", "none", "tree"}) {
    CAPTURE(topology);
    slurm.model.topology = topology;
    CHECK(slurm.Configure(slurm.model) == SlurmAction::kReconfigure);
    testing::Must(slurm.RestartSlurmctld());
    CHECK(slurm.WouldGet("-w a-1,stack-1").empty() == (slurm.model.topology != "none"));
  }
  slurm.model.placed_nodes.clear();
  CHECK(slurm.Configure(slurm.model) == SlurmAction::kReconfigure);
  testing::Must(slurm.RestartSlurmctld());
  CHECK(!slurm.WouldGet("-w a-1,stack-1").empty());
  CHECK(slurm.restarts == 1);
}

TEST_CASE("A topology that Slurm did not take is tried again, and never by a restart") {
  if (!HasTopology()) return;
  RackedSlurm slurm("ReconfigFlags=KeepPowerSaveSettings");
  slurm.bin_dir = slurm.dir / "bin";
  testing::Must(MakeDirectories(slurm.bin_dir));
  for (const char* program : {"/scontrol", "/sinfo", "/squeue"}) {
    testing::Must(WriteFile(slurm.bin_dir + program,
                            "#!/bin/sh\n[ $1 = reconfigure ] && rmdir ${0%/*}/fail$(ls ${0%/*} | "
                            "grep -c fail) 2>/dev/null && exit 1\nexec ${0##*/} \"$@\"\n",
                            0755));
  }
  slurm.ReplaceProvider();
  slurm.Add("a-1", "a", "r");
  slurm.Add("b-1", "b", "r");
  // The first attempt cannot even roll back.
  for (const char* failure : {"/fail1", "/fail2", "/fail3"}) {
    testing::Must(MakeDirectories(slurm.bin_dir + failure));
  }
  for (int attempt = 0; attempt < 2; ++attempt) {
    CHECK(slurm.Refused(ConfigureSlurm{slurm.model}).kind == Failure::Kind::kUnavailable);
    CHECK(slurm.WouldGet("-w a-1,b-1") == "a-1,b-1");
  }
  CHECK(slurm.Configure(slurm.model) == SlurmAction::kReconfigure);
  CHECK(slurm.WouldGet("-w a-1,b-1").empty());
  CHECK(slurm.restarts == 1);
}

TEST_CASE("Jobs that start while the topology changes all run, and a closed queue stays closed") {
  if (!HasTopology()) return;
  RackedSlurm slurm(
      "SelectTypeParameters=CR_CPU\nPartitionName=own Nodes=fixed\nPartitionName=closed");
  for (const char* node : {"a-1", "a-2", "a-3"}) slurm.Add(node, "a", "r");
  slurm.Client({"scontrol", "update", "PartitionName=closed", "State=DRAIN"});
  constexpr int kTasks = 12;
  for (const std::string queue : {"cloud", "own"}) {
    slurm.Submit("echo >ran-" + queue + "-$SLURM_ARRAY_TASK_ID",
                 {absl::StrCat("--array=1-", kTasks), "--no-requeue", "-Cfixed", "-p" + queue});
  }
  for (const char* topology : {"tree", "block", "tree"}) {
    const size_t jobs_began = slurm.Log().size();
    testing::Eventually([&] {
      return absl::StrContains(slurm.Log().substr(jobs_began), "Allocate JobId") ||
             slurm.Do(ReadJobs{}).empty();
    });
    slurm.model.topology = topology;
    CHECK(slurm.Configure(slurm.model) == SlurmAction::kReconfigure);
  }
  for (const char* queue : {"cloud", "own"}) {
    for (int task = 1; task <= kTasks; ++task) {
      const std::string trace = absl::StrCat("ran-", queue, "-", task);
      CAPTURE(trace);
      REQUIRE(testing::Eventually([&] { return !slurm.Read(trace).empty(); }));
    }
  }
  CHECK_CONTAINS(slurm.Client({"scontrol", "show", "partition", "closed"}), "State=DRAIN");
}

TEST_CASE("A site's own topology wins, until it hands the file over") {
  if (!HasTopology()) return;
  PrivateSlurm slurm;
  const bool yaml = slurm.version() >= kMovesNodes;
  const std::string name = TopologyFileName(slurm.version());
  const std::string own =
      yaml ? "- topology: tree\n  tree:\n    switches:\n      - switch: mine\n        nodes: n-1\n"
           : "SwitchName=mine Nodes=n-1\n";
  testing::Must(WriteFile(slurm.dir / name, own));
  const std::string checks = "PartitionName=checks Nodes=fixed Topology=tree";
  slurm.WriteSiteConf(yaml ? checks : "TopologyPlugin=topology/tree");
  SlurmModel model = MixedModel(1);
  slurm.Configure(model);
  slurm.Join("a-1", "Feature=fixed");
  model.placed_nodes = {InRack("a-1", "a", "r")};
  CHECK(slurm.Configure(model) == SlurmAction::kNone);
  CHECK_CONTAINS(slurm.topology_note, "your own " + slurm.dir / name);
  CHECK(slurm.Read(name) == own);
  CHECK(slurm.Read("node/" + name) == own);

  std::filesystem::rename(slurm.dir / name, slurm.dir / ("mgmt/" + name));
  std::filesystem::create_symlink("mgmt/" + name, slurm.dir / name);
  slurm.WriteSiteConf(yaml ? checks : "");
  CHECK(slurm.Configure(model) == SlurmAction::kReconfigure);
  CHECK(slurm.topology_note.empty());
  CHECK_CONTAINS(slurm.Client({"scontrol", "show", "topology"}), "SwitchName=a ");
  model.topology = "none";
  CHECK(slurm.Configure(model) == SlurmAction::kReconfigure);
  testing::Must(slurm.RestartSlurmctld());
}

TEST_CASE("Where Slurm or the site's own nodes cannot take a topology, a note says so") {
  PrivateSlurm slurm("NodeName=own NodeAddr=127.0.0.1 Port=$PORT");
  SlurmModel model = MixedModel(1);
  slurm.Configure(model);
  CHECK(slurm.topology_note.empty());
  slurm.Join("a-1", "Feature=fixed");
  model.placed_nodes = {InRack("a-1", "a", "r")};
  const SlurmAction action = slurm.Configure(model);
  if (slurm.version() >= kMovesNodes) {
    CHECK_CONTAINS(slurm.Client({"scontrol", "show", "topology"}), "Nodes=n-1,own");
    return;
  }
  CHECK(action == SlurmAction::kNone);
  CHECK_CONTAINS(slurm.topology_note, slurm.version() < kPlacesDynamicNodes ? "before version 24.11"
                                                                            : "on your own nodes");
}

TEST_CASE("A queue that a crash left held is opened again") {
  PrivateSlurm slurm;
  slurm.Configure(CloudModel(1));
  slurm.Client({"scontrol", "update", "PartitionName=cloud", "State=DOWN"});
  slurm.Configure(CloudModel(1));
  CHECK(slurm.Client({"sinfo", "-h", "-OAvailable:0"}) == "down\n");
  testing::Must(WriteFile(slurm.dir / "mgmt/held-partitions", "cloud"));
  slurm.Configure(CloudModel(1));
  CHECK(slurm.Client({"sinfo", "-h", "-OAvailable:0"}) == "up\n");
}

}  // namespace
}  // namespace mgmt::slurm
