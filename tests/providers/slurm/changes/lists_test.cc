// What the section `slurm` declares reaches real Slurm, and leaves it again.
#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/process.h"
#include "providers/slurm/conf_file.h"
#include "tests/providers/slurm/changes/declared_slurm.h"

namespace mgmt::slurm {
namespace {

std::string NodeFile(const SlurmConfigured& configured, const std::string& name) {
  if (name == "gres.conf") return configured.node_files->site_gres_conf();
  for (const v1::NodeFiles::File& file : configured.node_files->files()) {
    if (file.name() == name) return file.content();
  }
  return "";
}

struct ListCase {
  const char* section;
  // The file that gets `line`, on the controller and on nodes.
  const char* file;
  const char* line;
  // Where slurmctld reports it.
  std::vector<std::string> show;
  const char* reported = "";
};

TEST_CASE("Every declared list goes from no entry to one and back", "[lists]") {
  DeclaredSlurm slurm(GENERATE(false, true), absl::StrCat(kOwnLines, "GresTypes=nic"));
  CAPTURE(slurm.whole);
  testing::Must(slurm.RestartSlurmctld());
  slurm.Apply("");
  const ListCase cases[] = {
      {"nodes {key: 'extra' node_addr: '127.0.0.2' real_memory: '77'}",
       "slurm.conf",
       "NodeName=extra",
       {"nodes"},
       "RealMemory=77"},
      {"nodesets {key: 'set' nodes: 'own'} partitions {key: 'of-set' nodes: 'set'}",
       "slurm.conf",
       "=set Nodes=own",
       {"partition", "of-set"},
       "TotalNodes=1"},
      {"partitions {key: 'debug' nodes: ['own', 'n-1'] max_time: '17'}",
       "slurm.conf",
       "PartitionName=debug",
       {"partitions"},
       "MaxTime=00:17:00"},
      // Slurm keeps a node's state once it has it.
      {"down_nodes {key: 'own' state: 'DRAIN' reason: 'new fan'}", "slurm.conf", "DownNodes=own"},
      {"slurm_conf_override {key: 'KillWait' value: '41'}",
       "slurm.conf",
       "KillWait=41",
       {"config"},
       "= 41 sec"},
      {"slurm_conf_override {key: 'SchedulerParameters' value: 'bf_window=77'}",
       "slurm.conf",
       "bf_window=77",
       {"config"},
       "= bf_window=77,batch_sched_delay=0"},
      {"switches {key: 'leaf' nodes: ['own', 'n-1']}"
       "slurm_conf_override {key: 'TopologyPlugin' value: 'topology/tree'}",
       "topology.conf",
       "SwitchName=leaf",
       {"topology"},
       "SwitchName=leaf"},
      {"greses {key: 'nic' node_name: 'own' count: '3'}", "gres.conf", "Name=nic Count=3"},
      {"job_containers {key: 'all' base_path: '/scratch'}", "job_container.conf",
       "BasePath=/scratch"},
      {"spank_plugins {key: 'x11' arguments: 'a=b'}", "plugstack.conf", "optional x11.so a=b"},
      {"confs {key: 'far' configs {key: 'ClusterName' value: 'far'}}", "slurm-far.conf",
       "ClusterName=far"},
      {"cgroup_max_ram_percent: '93'", "cgroup.conf", "MaxRAMPercent=93"},
  };
  const std::string at_first = slurm.AllFiles();
  for (const ListCase& one : cases) {
    CAPTURE(one.section);
    const SlurmConfigured with = slurm.Apply(one.section);
    const bool is_included = one.file == std::string("slurm.conf") && !slurm.whole;
    const std::string file = is_included ? "mgmt/mgmt.conf" : one.file;
    CHECK_CONTAINS(slurm.Read(file), one.line);
    REQUIRE(with.diffs.contains(slurm.dir / file));
    CHECK_CONTAINS(with.diffs.at(slurm.dir / file), one.line);
    CHECK_CONTAINS(NodeFile(with, one.file), one.line);
    if (!one.show.empty()) CHECK_CONTAINS(slurm.Show(one.show), one.reported);

    const SlurmConfigured without = slurm.Apply("");
    CHECK(slurm.AllFiles() == at_first);
    CHECK(!absl::StrContains(NodeFile(without, one.file), one.line));
    if (!one.show.empty()) CHECK(!absl::StrContains(slurm.Show(one.show), one.reported));
    CHECK_CONTAINS(slurm.Client({"scontrol", "ping"}), "UP");
  }
  CHECK(slurm.Node("own").reason == "new fan");
}

TEST_CASE("A plan tells a reconfigure from a restart, and lines need no agent") {
  DeclaredSlurm slurm(/*whole=*/false);
  testing::Must(slurm.RestartSlurmctld());
  slurm.Apply("");
  const SlurmAction if_old =
      slurm.version() < Version{23, 11} ? SlurmAction::kRestart : SlurmAction::kReconfigure;
  const auto action = [&](const std::string& key, const std::string& value) {
    return slurm.Plan(absl::StrCat("slurm_conf_override {key: '", key, "' value: '", value, "'}"))
        .action;
  };
  CHECK(action("KillWait", "9") == SlurmAction::kReconfigure);
  CHECK(action("MaxJobCount", "10000") == SlurmAction::kReconfigure);
  CHECK(action("MaxJobCount", "20000") == if_old);
  CHECK(action("LaunchParameters", "disable_send_gids") == if_old);
  CHECK(action("SlurmdPort", "7") == SlurmAction::kRestart);
  CHECK(action("TaskPlugin", "task/none") == SlurmAction::kNone);
  CHECK(slurm.Plan("enable_configless: true").action == if_old);
  CHECK_CONTAINS(absl::StrJoin(slurm.Plan("prolog: '/no/prolog'").notes, "\n"),
                 "/no/prolog has no source and is not on the controller");

  slurm.manages_host = absl::FailedPreconditionError("start it with --manage-host");
  CHECK_CONTAINS(slurm.Refusal("cgroup_max_ram_percent: '93'"), "--manage-host");
  for (const char* state : {"UP", "DOWN", "UP"}) {
    slurm.Apply(absl::StrCat("partitions {key: 'p' nodes: 'own' state: '", state, "'}"));
    CHECK_CONTAINS(slurm.Show({"partition", "p"}), absl::StrCat("State=", state));
  }
  slurm.Apply("slurm_conf_override {key: 'PrologSlurmctld' value: '/bin/echo'}");
  CHECK_CONTAINS(
      slurm.version() < Version({24, 5}) ? slurm.Read("mgmt/hooks.conf") : slurm.Show({"config"}),
      "/bin/echo");
  CHECK(slurm.agent_calls == 0);
}

TEST_CASE("A slurm.conf that says the same is taken over and given up without a change") {
  DeclaredSlurm slurm(/*whole=*/false, absl::StrCat("# Ours.\n", kOwnLines));
  testing::Must(WriteFile(slurm.dir / "cgroup.conf", "# Ours.\nmaxrampercent=93\n"));
  testing::Must(slurm.RestartSlurmctld());
  slurm.Apply("");
  const std::string original = slurm.Read("slurm.conf");
  slurm.whole = true;
  const SlurmConfigured taken = slurm.Apply("cgroup_max_ram_percent: '93'");
  CHECK(taken.action == SlurmAction::kNone);
  CHECK(taken.diffs.empty());
  REQUIRE(taken.hand_edits.size() == 2);
  CHECK(KeptCopy(taken.hand_edits[1]) == original);
  CHECK(slurm.Read("slurm.conf") != original);

  const std::string partition = "partitions {key: 'p' nodes: 'own'}";
  CHECK(slurm.Apply(partition).action == SlurmAction::kReconfigure);
  CHECK(!slurm.Has("cgroup.conf"));
  slurm.whole = false;
  const std::string both = "partitions {key: 'own' nodes: 'own'}" + partition;
  CHECK(slurm.Apply(both).action == SlurmAction::kNone);
  CHECK_CONTAINS(slurm.Read("mgmt/mgmt.conf"), "PartitionName=p ");
  testing::Must(WriteFile(slurm.dir / "slurm.conf", "# Mine.\n" + slurm.Read("slurm.conf")));
  CHECK(slurm.Apply(both).hand_edits.empty());
  CHECK_CONTAINS(slurm.Read("slurm.conf"), "# Mine.\nClusterName=test\n");
}

TEST_CASE("Without a slurm.conf or Slurm's programs, the first apply brings both") {
  DeclaredSlurm slurm(/*whole=*/true);
  std::filesystem::remove(slurm.dir / "slurm.conf");
  std::filesystem::remove(slurm.dir / "gres.conf");
  slurm.bin_dir = slurm.dir / "bin";
  slurm.ReplaceProvider();
  slurm.queues.partitions[0].on_demand.push_back(GpuRange("g", 1));
  SlurmModel model = slurm.Model("install_method: 'package'");
  v1::Site site;
  REQUIRE(site.ParseFromString(model.site));
  site.mutable_slurm()->clear_manage_slurm_conf();
  model.site = site.SerializeAsString();

  // The packages themselves are for the sandbox's tests. Here they appear in bin_dir.
  const auto write_files = slurm.run_steps;
  const std::string scontrol =
      testing::Must(RunChecked({.argv = {"sh", "-c", "command -v scontrol"}}));
  slurm.run_steps =
      [&](const std::vector<v1::HostStep>& steps) -> absl::StatusOr<std::vector<v1::StepReport>> {
    if (steps[0].name().starts_with("slurm-file.")) return write_files(steps);
    std::error_code exists;
    std::filesystem::create_symlink(std::filesystem::path(scontrol).parent_path(), slurm.bin_dir,
                                    exists);
    return std::vector<v1::StepReport>();
  };
  const SlurmConfigured plan = slurm.Do(ConfigureSlurm{model, /*read_only=*/true});
  CHECK(plan.action == SlurmAction::kRestart);
  CHECK_CONTAINS(plan.diffs.at(slurm.dir / "slurm.conf"), "+ClusterName=test\n");
  CHECK(!slurm.Has("bin"));

  CHECK(slurm.Configure(model) == SlurmAction::kRestart);
  CHECK_CONTAINS(slurm.Show({"node", "g-1"}), "Gres=gpu:H100:8");
  slurm.ReplaceProvider();
  CHECK(slurm.Configure(model) == SlurmAction::kNone);
  CHECK(slurm.Do(ConfigureSlurm{.read_only = true, .files_only = true}).site == model.site);
}

TEST_CASE("A configless slurmd gets our included files too", "[jobs]") {
  DeclaredSlurm slurm(/*whole=*/true,
                      absl::StrCat(kOwnLines, "SlurmdSpoolDir=$DIR/spool/own\n",
                                   "SlurmdParameters=config_overrides\nGresTypes=nic"));
  // The node has none of the controller's files, and finds munged where a real one would.
  std::vector<std::string> wrapper = {"unshare", "--mount"};
  if (geteuid() != 0) wrapper.insert(wrapper.end(), {"--map-current-user", "--keep-caps"});
  const std::string port =
      testing::Must(ReadSiteConf(slurm.dir / "slurm.conf", "")).Value("slurmctldport");
  wrapper.insert(wrapper.end(),
                 {"sh", "-ec",
                  "mount -n -t tmpfs none /run; mount -n -t tmpfs none $0/mgmt; mkdir /run/munge; "
                  "ln -s $0/munge.sock /run/munge/munge.socket.2; [ $# = 0 ] || "
                  "exec env -u SLURM_CONF \"$@\" --conf-server 127.0.0.1:" +
                      port,
                  slurm.dir.path()});
  if (!RunChecked({.argv = wrapper}).ok()) {
    WARN("skipped: it needs a mount namespace");
    return;
  }
  testing::Must(slurm.RestartSlurmctld());
  const std::string section =
      "enable_configless: true greses {key: 'nic' node_name: 'own' count: '1'}";
  slurm.Apply(section);
  slurm.Boot("own", wrapper);
  const bool registers =
      testing::Eventually([&] { return slurm.Node("own").base == SlurmNode::Base::kIdle; });
  INFO(slurm.Read("own.log"));
  REQUIRE(registers);
  CHECK(slurm.Finishes(slurm.StartJob("own")));
  CHECK_CONTAINS(slurm.Read("spool/own/conf-cache/mgmt.conf"), "NodeName=n-1 ");
  slurm.queues.partitions[0].idle_seconds = 777;
  slurm.Apply(section);
  CHECK(testing::Eventually([&] {
    return absl::StrContains(slurm.Read("spool/own/conf-cache/mgmt.conf"), "SuspendTime=777");
  }));
}

}  // namespace
}  // namespace mgmt::slurm
