// ConfigureSlurm, on real Slurm.
#include <unistd.h>

#include "base/files.h"
#include "base/process.h"
#include "providers/slurm/commands.h"
#include "tests/private_slurm/models.h"
#include "tests/private_slurm/private_slurm.h"

namespace mgmt::slurm {
namespace {

constexpr char kSiteNode[] =
    "NodeName=own NodeAddr=127.0.0.1 Port=$PORT\nPartitionName=own Nodes=own\n";

bool NodeChangesNeedRestart() { return testing::Must(Commands({}).ReadVersion()) < Version{24, 5}; }

// With this line, every version of Slurm restarts for a change of nodes.
std::string ForceRestart() {
  return NodeChangesNeedRestart() ? "" : "ReconfigFlags=KeepPowerSaveSettings\n";
}

bool Appears(const PrivateSlurm& slurm, const std::string& file) {
  if (testing::Eventually([&] { return !slurm.Read(file).empty(); }, kSlowestStart)) return true;
  WARN(slurm.Client({"scontrol", "show", "jobs"}) << slurm.Log() << slurm.Read("n-1.log"));
  return false;
}

// A command that runs its arguments with a hosts file of their own, as the agent keeps on a node.
// Empty where namespaces are not allowed.
std::vector<std::string> WithOwnHosts(const PrivateSlurm& slurm, const std::string& hosts) {
  testing::Must(WriteFile(slurm.dir / "hosts", hosts));
  std::vector<std::string> wrapper = {"unshare", "--mount"};
  if (geteuid() != 0) wrapper.insert(wrapper.end(), {"--map-current-user", "--keep-caps"});
  wrapper.insert(wrapper.end(),
                 {"sh", "-c", "mount -n --bind $0 /etc/hosts && exec \"$@\"", slurm.dir / "hosts"});
  if (RunChecked({.argv = wrapper}).ok()) return wrapper;
  return {};
}

TEST_CASE("Slurm takes every generated list from none to one and back") {
  PrivateSlurm slurm;
  const SlurmModel empty{.partitions = {{.name = "cloud"}}};
  SlurmModel full = CloudModel(4);
  full.partitions[0].on_demand.push_back(GpuRange("g", 1));
  SlurmModel kept = full;
  kept.partitions[0].on_demand[0].keep_idle = 9;
  kept.protected_nodes = {"n-1", "n-3", "g-1", "ghost-1"};
  const SlurmAction for_nodes =
      NodeChangesNeedRestart() ? SlurmAction::kRestart : SlurmAction::kReconfigure;

  CHECK(slurm.Configure({}) == SlurmAction::kNone);
  CHECK(slurm.Configure(empty) == SlurmAction::kRestart);
  CHECK(slurm.Do(ReadNodes{}).empty());
  CHECK(slurm.Configure(full) == for_nodes);
  CHECK_CONTAINS(slurm.Client({"scontrol", "show", "node", "g-1"}), "Gres=gpu:H100:8");
  CHECK(slurm.Configure(kept) == SlurmAction::kReconfigure);
  CHECK_CONTAINS(slurm.Client({"scontrol", "show", "config"}), "= n-[1-4]:4,g-1,n-[1],n-[3]\n");
  // The exclusions are read in the pass that also powers this node up.
  slurm.Act(UpdateNodes::Action::kPowerUp, {"n-1"});
  REQUIRE(slurm.Reaches("n-1", SlurmNode::Power::kPoweringUp));
  CHECK(!absl::StrContains(slurm.Log(), "Invalid SuspendExcNodes"));
  slurm.Act(UpdateNodes::Action::kAbandon, {"n-1"});
  REQUIRE(slurm.Reaches("n-1", SlurmNode::Power::kPoweringDown));
  slurm.Act(UpdateNodes::Action::kRelease, {"n-1"});

  CHECK(slurm.Configure(full) == SlurmAction::kReconfigure);
  CHECK(slurm.Configure(full) == SlurmAction::kNone);
  CHECK(slurm.Configure({}) == for_nodes);
  CHECK(slurm.Do(ReadNodes{}).empty());
  CHECK(slurm.Configure({}) == SlurmAction::kNone);
}

TEST_CASE("Only on-demand nodes power down, whatever partitions they share") {
  PrivateSlurm slurm(absl::StrCat(
      kSiteNode, "NodeName=DEFAULT Gres=gpu:4 Boards=1 SocketsPerBoard=2 MemSpecLimit=9000\n",
      "GresTypes=gpu\nPartitionName=all Nodes=ALL\nPartitionName=DEFAULT Nodes=ALL"));
  SlurmModel model = CloudModel(3);
  model.partitions[0].permanent_types = {"fixed"};
  model.partitions[0].idle_seconds = 1;
  model.partitions[0].on_demand[0].keep_idle = 1;
  model.protected_nodes = {"n-3"};
  model.partitions.push_back({.name = "none"});
  testing::Must(slurm.RestartSlurmctld());
  slurm.Configure(model);
  CHECK_CONTAINS(slurm.Client({"scontrol", "show", "partition", "none"}), "TotalNodes=0");
  CHECK_CONTAINS(slurm.Client({"scontrol", "show", "node", "n-1"}), "Gres=(null)");
  // Slurm reads the timers only when it loads its files, so the node joins the queue there.
  std::string include = slurm.Read("mgmt/mgmt.conf");
  include.insert(include.find("fixed,n-[1-3] Default=YES"), "own,");
  testing::Must(WriteFile(slurm.dir / "mgmt/mgmt.conf", include));
  slurm.Client({"scontrol", "reconfigure"});

  slurm.Boot("own");
  REQUIRE(testing::Eventually([&] { return slurm.Node("own").base == SlurmNode::Base::kIdle; }));
  slurm.Act(UpdateNodes::Action::kPowerUp, {"n-1", "n-2", "n-3"});
  for (const char* node : {"n-1", "n-3", "n-2"}) {
    REQUIRE(slurm.Reaches(node, SlurmNode::Power::kPoweringUp));
    slurm.Boot(node);
    if (node != std::string("n-2")) REQUIRE(slurm.Reaches(node, SlurmNode::Power::kUp));
  }
  // It was the last to become idle, so the others have had their turn.
  REQUIRE(slurm.Reaches("n-2", SlurmNode::Power::kPoweringDown));
  for (const char* node : {"own", "n-1", "n-3"}) {
    CAPTURE(node);
    CHECK(slurm.Node(node).power == SlurmNode::Power::kUp);
  }
}

TEST_CASE("A restart keeps a running job and one whose node still boots") {
  PrivateSlurm slurm(ForceRestart());
  slurm.Configure(CloudModel(2));
  // Slurm 22.05 forgets a job's addresses at a restart, so a later srun has to look names up.
  const std::vector<std::string> with_hosts = WithOwnHosts(slurm, "127.0.0.1 localhost n-1\n");
  if (with_hosts.empty()) WARN("skipped: srun after the restart, which needs a mount namespace");
  const uint32_t running =
      slurm.Submit(absl::StrCat("echo >began; until [ -e go ]; do sleep 0.1; done; ",
                                with_hosts.empty() ? "" : "srun ", "echo step >after"),
                   {"--nodelist=n-1", "--no-requeue"});
  slurm.Submit("echo >booted", {"--nodelist=n-2", "--no-requeue"});
  REQUIRE(slurm.Reaches("n-1", SlurmNode::Power::kPoweringUp));
  REQUIRE(slurm.Reaches("n-2", SlurmNode::Power::kPoweringUp));
  slurm.Boot("n-1", with_hosts);
  REQUIRE(slurm.Reaches(running, SlurmJob::State::kRunning));
  CHECK(slurm.Configure(CloudModel(4)) == SlurmAction::kRestart);
  CHECK(slurm.Do(ReadNodes{}).size() == 4);
  CHECK(Appears(slurm, "began"));

  SlurmModel larger = CloudModel(4);
  larger.partitions[0].on_demand[0].real_memory_mb = 2000;
  const std::string include = slurm.Read("mgmt/mgmt.conf");
  for (const auto& [model, nodes] : {std::pair(CloudModel(1), "n-2."), {larger, "n-[1-2]."}}) {
    const Failure failure = slurm.Refused(ConfigureSlurm{.model = model});
    CHECK(failure.kind == Failure::Kind::kInvalid);
    CHECK_CONTAINS(failure.message, absl::StrCat("not powered down: ", nodes));
  }
  CHECK(slurm.Read("mgmt/mgmt.conf") == include);

  slurm.Boot("n-2");
  slurm.Client({"touch", slurm.dir / "go"});
  CHECK(Appears(slurm, "booted"));
  const bool stepped = Appears(slurm, "after");
  INFO(slurm.Read(absl::StrCat("slurm-", running, ".out")));
  CHECK(stepped);
}

TEST_CASE("Jobs that are starting when a restart is asked for all run") {
  PrivateSlurm slurm(ForceRestart() + "SelectTypeParameters=CR_CPU");
  SlurmModel model = CloudModel(1);
  model.partitions[0].on_demand[0].hardware.set_cores_per_socket(12);
  slurm.Configure(model);
  slurm.Submit("echo >ran-$SLURM_ARRAY_TASK_ID", {"--array=1-12", "--no-requeue"});
  REQUIRE(slurm.Reaches("n-1", SlurmNode::Power::kPoweringUp));
  slurm.Boot("n-1");
  REQUIRE(slurm.Reaches("n-1", SlurmNode::Power::kUp));
  model.partitions[0].on_demand[0].count = 2;
  CHECK(slurm.Configure(model) == SlurmAction::kRestart);
  for (int task = 1; task <= 12; ++task) REQUIRE(Appears(slurm, absl::StrCat("ran-", task)));
  CHECK(slurm.Client({"sinfo", "-h", "-O", "Available:0"}) == "up\n");
  // The node, which started a moment before the restart, is not taken for rebooted.
  slurm.Submit("echo >later", {"--nodelist=n-1"});
  CHECK(Appears(slurm, "later"));
}

TEST_CASE("A configuration that slurmctld dies of is rolled back, and not tried again at once") {
  PrivateSlurm slurm;
  slurm.Configure(CloudModel(1));
  const std::string include = slurm.Read("mgmt/mgmt.conf");
  // Only slurmctld itself finds out that this node is gone.
  slurm.WriteSiteConf(ForceRestart() + "MaxNodeCount=9\nPartitionName=mine Nodes=n-1");
  const ConfigureSlurm rename{.model = {.partitions = {{.name = "cloud",
                                                        .boot_timeout_seconds = 60,
                                                        .on_demand = {CpuRange("m", 1)}}}}};
  for (int attempt = 0; attempt < 2; ++attempt) {
    const Failure failure = slurm.Refused(rename);
    CHECK(failure.kind == Failure::Kind::kInvalid);
    CHECK_CONTAINS(failure.message, "runs on the previous one");
    CHECK(slurm.restarts == 3);
  }
  CHECK(slurm.Read("mgmt/mgmt.conf") == include);
  CHECK(slurm.Node("n-1").power == SlurmNode::Power::kPoweredDown);
  CHECK(slurm.Configure(CloudModel(1)) == SlurmAction::kNone);
}

TEST_CASE("A change is checked first, and finished after a crash") {
  const std::string site = kSiteNode + ForceRestart();
  PrivateSlurm slurm(site);
  testing::Must(slurm.RestartSlurmctld());
  slurm.Configure(CloudModel(1));
  const std::string include = slurm.Read("mgmt/mgmt.conf");
  const SlurmConfigured plan = slurm.Do(ConfigureSlurm{CloudModel(2), /*read_only=*/true});
  CHECK(plan.action == SlurmAction::kRestart);
  CHECK(plan.node_files->files(0).content() + "\n" + slurm.node_lines ==
        slurm.Read("node/slurm.conf"));

  slurm.agent = absl::UnavailableError("it is not connected");
  CHECK_CONTAINS(slurm.Refused(ConfigureSlurm{CloudModel(2)}).message, "mgmt-agent controller");
  const SlurmConfigured running =
      slurm.Do(ConfigureSlurm{.model = CloudModel(2), .read_only = true, .files_only = true});
  CHECK(running.node_files->SerializeAsString() == plan.node_files->SerializeAsString());
  slurm.agent = absl::OkStatus();
  slurm.WriteSiteConf("NoSuchKey=1\n" + site);
  const Failure failure = slurm.Refused(ConfigureSlurm{CloudModel(2)});
  CHECK(failure.kind == Failure::Kind::kInvalid);
  CHECK_CONTAINS(failure.message, "slurm.conf:18: Slurm refuses");
  CHECK(slurm.Read("mgmt/mgmt.conf") == include);
  CHECK(slurm.restarts == 1);

  // A reconfigure would do for the timer, but not for the site's new node.
  slurm.WriteSiteConf(site + "NodeName=other State=FUTURE");
  SlurmModel slower = CloudModel(1);
  slower.partitions[0].idle_seconds = 900;
  CHECK(slurm.Do(ConfigureSlurm{slower, /*read_only=*/true}).action == SlurmAction::kRestart);

  // Keeps the folder as a crash just before the restart would leave it.
  slurm.restart = [&] {
    std::error_code exists;
    if (std::filesystem::create_directory(slurm.dir / "crashed", exists)) {
      std::filesystem::copy(slurm.dir / "mgmt", slurm.dir / "crashed");
    }
    return absl::UnavailableError("the agent is gone");
  };
  CHECK(slurm.Refused(ConfigureSlurm{CloudModel(2)}).kind == Failure::Kind::kUnavailable);
  CHECK(slurm.Read("mgmt/mgmt.conf") == include);
  CHECK_CONTAINS(slurm.Client({"scontrol", "show", "partition", "cloud"}), "State=UP");
  slurm.DestroyProvider();
  std::filesystem::remove_all(slurm.dir / "mgmt");
  std::filesystem::rename(slurm.dir / "crashed", slurm.dir / "mgmt");
  slurm.restart = [&] { return slurm.RestartSlurmctld(); };
  slurm.ReplaceProvider();
  CHECK_CONTAINS(slurm.Read("mgmt/mgmt.conf"), "n-[1-2]");
  CHECK(slurm.Configure(CloudModel(2)) == SlurmAction::kRestart);
  CHECK(slurm.Node("n-2").power == SlurmNode::Power::kPoweredDown);
}

TEST_CASE("The site's prolog moves to hooks.conf, and stays there when the daemon restarts") {
  PrivateSlurm slurm("PrologSlurmctld=/bin/true");
  const std::string start =
      absl::StrCat("socket=", slurm.dir / "mgmtd.sock", "\nslurm_conf=", slurm.dir / "slurm.conf",
                   "\nslurm_bin_dir=\n");
  CHECK(slurm.Read("mgmt/hooks.conf") == start);
  slurm.Configure(CloudModel(1));
  slurm.ReplaceProvider();
  const bool slurm_runs_both =
      absl::StrContains(slurm.Client({"scontrol", "show", "config"}), "PrologSlurmctld[0]");
  CHECK(slurm.Read("mgmt/hooks.conf") ==
        start + (slurm_runs_both ? "" : "site_prolog=/bin/true\n"));

  std::filesystem::permissions(slurm.dir / "client", std::filesystem::perms::all);
  CHECK_CONTAINS(slurm.Refused(ConfigureSlurm{CloudModel(1)}).message, "writable by its owner");
}

}  // namespace
}  // namespace mgmt::slurm
