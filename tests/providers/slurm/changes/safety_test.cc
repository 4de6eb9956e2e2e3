// No declaration, edit or crash costs real Slurm a job.
#include <array>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/files.h"
#include "providers/slurm/changes/plan.h"
#include "providers/slurm/include_file.h"
#include "providers/slurm/managed_dir.h"
#include "providers/slurm/topology/plan.h"
#include "tests/providers/slurm/changes/declared_slurm.h"

namespace mgmt::slurm {
namespace {

std::string Override(const std::string& key, const std::string& value) {
  return absl::StrCat("slurm_conf_override {key: '", key, "' value: '", value, "'} ");
}

// Every version restarts for this.
const std::string kNeedsRestart = Override("SlurmctldPidFile", "$DIR/other.pid");

// A Slurm that was built from source may lack some.
bool HasPlugin(const DeclaredSlurm& slurm, const std::string& name) {
  const std::string config = slurm.Show({"config"});
  const size_t start = config.find('/', config.find("PluginDir"));
  return std::filesystem::exists(
      absl::StrCat(config.substr(start, config.find('\n', start) - start), "/", name, ".so"));
}

void Stop(const DeclaredSlurm& slurm) {
  slurm.SignalSlurmctld(SIGTERM);
  REQUIRE(testing::Eventually([&] { return !slurm.Has("slurmctld.pid"); }));
}

TEST_CASE("A broken candidate is refused by its key, and the running Slurm never sees it") {
  DeclaredSlurm slurm(/*whole=*/false);
  testing::Must(slurm.RestartSlurmctld());
  slurm.Apply("");
  const std::string with_database = "slurmdbd_host: 'localhost' ";
  const std::string lua =
      Override("JobSubmitPlugins", "lua") + "job_submit_lua_content: 'function ('";
  const std::vector<std::array<std::string, 3>> cases = {
      {"partitions {key: 'p' nodes: 'owm'}", "slurm.partitions.p", "did you mean own?"},
      {"partitions {key: 'p' nodes: 'no-set'}" + Override("MaxNodeCount", "9"),
       "slurm.partitions.p", "no-set"},
      {"partitions {key: 'own'}", "slurm.partitions.own", "manage_slurm_conf"},
      {"nodes {key: 'own'}", "slurm.nodes.own", "manage_slurm_conf"},
      {"partitions {key: 'cloud'}", "slurm.partitions.cloud", "the queues"},
      {"partitions {key: 'p' qos: 'high'}", "slurm.partitions.p", "needs AccountingStorageType"},
      {with_database + "partitions {key: 'p' allow_qos: 'normall'}", "slurm.partitions.p",
       "did you mean normal?"},
      {"partitions {key: 'p' tres_billing_weights: 'gres/gpu=2'}", "slurm.partitions.p",
       "gres/gpu"},
      {with_database + "partitions {key: 'p' tres_billing_weights: 'gres/gpu=2'}",
       "slurm.partitions.p", "AccountingStorageTRES"},
      // The fixture's resolver asks no server.
      {"nodes {key: 'nowhere-[1-8]'}", "slurm.nodes.nowhere", "nowhere-1 does not resolve"},
      {"nodes {key: 'x' gres: 'nic:1'}", "slurm.nodes.x", "GresTypes"},
      {Override("SchedulerType", "sched/nope"), "slurm_conf_override.SchedulerType", "sched/nope"},
      {Override("PriorityType", "priority/nope"), "slurm_conf_override.PriorityType",
       "priority/nope"},
      {Override("JobContainerType", "job_container/nope"), "slurm_conf_override.JobContainerType",
       "/nope"},
      // Slurm first logs a harmless error about the other key.
      {Override("PrologFlags", "Contain") + Override("AuthAltTypes", "auth/nope"),
       "slurm_conf_override.AuthAltTypes", "auth/nope"},
      {Override("NamespaceType", "namespace/nope"), "slurm_conf_override.NamespaceType",
       slurm.version() < Version{25, 11} ? "needs Slurm 25.11" : "namespace/nope"},
      {Override("TaskPlugin", "task/nope"), "slurm_conf_override.TaskPlugin", "task/nope"},
      {Override("PrologSlurmctld", "/no/prolog"), "slurm_conf_override.PrologSlurmctld",
       "/no/prolog"},
      {Override("SuspendExcNodes", "ghost"), "slurm_conf_override.SuspendExcNodes", "ghost"},
      {Override("GresTypes", "nic") + "greses {key: 'nic' count: 'many'}", "slurm.greses", "many"},
      {Override("TopologyPlugin", "topology/tree") +
           "switches {key: 'a' nodes: 'own' switches: 'a'}",
       "slurm.switches", "both"},
      {"cgroup_conf_override {key: 'ConstrainCores' value: 'perhaps'}",
       "slurm.cgroup_conf_override", "perhaps"},
      {Override("PlugStackConfig", "$DIR/plugstack.conf") +
           "spank_plugins {key: 'gone' required: true}",
       "slurm.spank_plugins", "gone.so"},
      {lua, "slurm.job_submit_lua_content",
       HasPlugin(slurm, "job_submit_lua") ? "job_submit.lua:1: " : "job_submit/lua"},
      {"cluster_name: 'other'", "slurm.cluster_name", "would lose the jobs"},
      {"state_save_location: '$DIR/other'", "slurm.state_save_location", "would lose the jobs"},
  };
  for (const auto& [section, key, cause] : cases) {
    const std::string message = slurm.Refusal(section);
    CHECK_CONTAINS(message, key);
    CHECK_CONTAINS(message, cause);
  }
  CHECK(slurm.agent_calls == 0);
}

TEST_CASE("A trial runs no hook and writes none of the real files") {
  DeclaredSlurm slurm(/*whole=*/false);
  testing::Must(slurm.RestartSlurmctld());
  slurm.Apply("");
  testing::Must(WriteFile(slurm.dir / "hook", "#!/bin/sh\necho >" + slurm.dir / "ran", 0755));
  const std::string pid = slurm.Read("slurmctld.pid");
  slurm.Plan(
      absl::StrCat(Override("SlurmctldPrimaryOnProg", "$DIR/hook"),
                   Override("JobCompType", HasPlugin(slurm, "jobcomp_filetxt") ? "jobcomp/filetxt"
                                                                               : "jobcomp/none"),
                   Override("JobCompLoc", "$DIR/completed"), "log_dir: '$DIR/spool'",
                   "slurmctld_log_file: '$DIR/real.log'"));
  for (const char* name : {"ran", "completed", "real.log"}) CHECK(!slurm.Has(name));
  CHECK(slurm.Read("slurmctld.pid") == pid);
  CHECK_CONTAINS(slurm.Client({"scontrol", "ping"}), "UP");
}

TEST_CASE("A running and a pending job outlive every change that is not refused", "[jobs]") {
  DeclaredSlurm slurm(/*whole=*/true, "");
  slurm.node_ports = false;
  slurm.ReplaceProvider();
  const std::string node = "nodes {key: 'own' node_addr: '127.0.0.1' cpus: '2'} ";
  const std::string work = "partitions {key: 'work' nodes: 'own'} ";
  const std::string later = "partitions {key: 'later' nodes: 'own' hidden: 'YES'} ";
  const std::string section = node + work + later;
  slurm.Apply(section);
  slurm.Boot("own");
  const uint32_t running = slurm.StartJob("work");
  const uint32_t pending =
      slurm.Submit("echo >done-$SLURM_JOB_ID", {"--partition=later", "--hold"});

  const std::string job = absl::StrCat("job ", running);
  const std::vector<std::pair<std::string, std::string>> refused = {
      {"partitions {key: 'work'} partitions {key: 'later'}", "slurm.nodes: this would remove"},
      {"nodes {key: 'own' node_addr: '127.0.0.1' cpus: '1'}" + work + later, "slurm.nodes.own: "},
      {section + "down_nodes {key: 'own' state: 'DOWN'}", "slurm.down_nodes.own: "},
      {node + work, absl::StrCat("later (job ", pending, ")")},
      {node + "partitions {key: 'work' nodes: 'n-1'}" + later,
       "out of the partition while its " + job},
      {section + Override("ProctrackType", "proctrack/pgid"),
       "ProctrackType would lose " + job + "."},
      {section + Override("AuthType", "auth/none"), "AuthType would lose " + job + "."},
      {section + Override("SelectType", "select/linear"),
       absl::StrCat("jobs ", running, ", ", pending)},
  };
  for (const auto& [change, message] : refused) CHECK_CONTAINS(slurm.Refusal(change), message);

  CHECK(slurm.Apply(section + Override("KillWait", "9")).action == SlurmAction::kReconfigure);
  CHECK(slurm.Apply(section + kNeedsRestart).action == SlurmAction::kRestart);

  // Something that no check can foresee: slurmctld finds a file broken that was whole before.
  const std::string files = slurm.AllFiles();
  const std::string doomed = section + "cgroup_max_ram_percent: '93' partitions {key: 'new'}";
  slurm.restart = [&] {
    if (slurm.Has("cgroup.conf"))
      WriteFile(slurm.dir / "cgroup.conf", "Nonsense=1\n").IgnoreError();
    return slurm.RestartSlurmctld();
  };
  const Failure failure = slurm.Refused(ConfigureSlurm{slurm.Model(doomed)});
  CHECK(failure.kind == Failure::Kind::kInvalid);
  CHECK_CONTAINS(failure.message, "runs on the previous one");
  CHECK(slurm.AllFiles() == files);
  slurm.ReplaceProvider();
  CHECK(slurm.Do(ConfigureSlurm{.read_only = true, .files_only = true}).site ==
        slurm.Model(section + kNeedsRestart).site);
  CHECK(slurm.Apply(section + kNeedsRestart).action == SlurmAction::kNone);

  CHECK(slurm.Finishes(running));
  slurm.Client({"scontrol", "release", absl::StrCat(pending)});
  CHECK(slurm.Finishes(pending));
  CHECK_CONTAINS(slurm.Refusal(section + Override("SlurmdPort", "7")), "jobs would fail on own");
}

TEST_CASE("A hand edit of any of our files is reported and kept aside") {
  DeclaredSlurm slurm(/*whole=*/true);
  testing::Must(slurm.RestartSlurmctld());
  const std::string section = "cgroup_max_ram_percent: '93'";
  slurm.Apply(section);
  const std::string files = slurm.AllFiles();
  for (const auto& [name, line] : {std::pair("slurm.conf", "KillWait=3\n"),
                                   {"slurm.conf", "# A remark.\n"},
                                   {"cgroup.conf", "ConstrainCores=yes\n"},
                                   {"mgmt/mgmt.conf", "KillWait=3\n"},
                                   {"mgmt/gres.conf", "# A remark.\n"}}) {
    CAPTURE(name, line);
    const std::string edited = slurm.Read(name) + line;
    testing::Must(WriteFile(slurm.dir / name, edited));
    const SlurmConfigured done = slurm.Apply(section);
    CHECK_CONTAINS(absl::StrJoin(done.notes, "\n"), slurm.dir / name + " was edited by hand");
    REQUIRE(done.hand_edits.size() == 1);
    CHECK(KeptCopy(done.hand_edits[0]) == edited);
    CHECK((done.action == SlurmAction::kNone) == (line[0] == '#'));
    CHECK(slurm.AllFiles() == files);
  }
  // These also stop Slurm's own programs.
  for (const char* name : {"slurm.conf", "mgmt/mgmt.conf", "mgmt/hooks.conf"}) {
    CAPTURE(name);
    testing::Must(WriteFile(slurm.dir / name, "nonsense\n"));
    const SlurmConfigured done = slurm.Do(ConfigureSlurm{slurm.Model(section)});
    REQUIRE(done.hand_edits.size() == 1);
    CHECK(KeptCopy(done.hand_edits[0]) == "nonsense\n");
    CHECK(slurm.AllFiles() == files);
  }

  // Slurm's programs can read this one, but find no slurmctld by it.
  testing::Must(WriteFile(slurm.dir / "slurm.conf",
                          slurm.Read("slurm.conf") + "MessageTimeout=1\nSlurmctldPort=7\n"));
  CHECK(slurm.Do(ConfigureSlurm{slurm.Model(section)}).hand_edits.size() == 1);
  CHECK(slurm.AllFiles() == files);

  // An edit that Slurm has taken, and that a job depends on, stays for as long as the job.
  testing::Must(WriteFile(slurm.dir / "slurm.conf",
                          slurm.Read("slurm.conf") + "PartitionName=mine Nodes=own\n"));
  slurm.Client({"scontrol", "reconfigure"});
  const uint32_t job = slurm.Submit("true", {"--partition=mine", "--hold"});
  CHECK_CONTAINS(slurm.Refusal(section), absl::StrCat("mine (job ", job, ")"));
  slurm.Client({"scancel", absl::StrCat(job)});
  CHECK(slurm.Apply(section).hand_edits.size() == 1);
}

TEST_CASE("A change that a crash cut short is finished, or undone if it is no longer declared") {
  const bool finishes = GENERATE(true, false);
  DeclaredSlurm slurm(/*whole=*/true);
  testing::Must(WriteFile(slurm.dir / "cgroup.conf", "MaxRAMPercent=50\n"));
  testing::Must(slurm.RestartSlurmctld());
  slurm.Apply("");
  const std::string files = slurm.AllFiles();
  const std::string section = "cgroup_max_ram_percent: '93' partitions {key: 'new'}";

  // Keeps the files as a crash would leave them when the agent has written its own.
  const auto write_files = slurm.run_steps;
  std::map<std::string, std::string> at_crash;
  slurm.run_steps = [&](const std::vector<v1::HostStep>& steps) {
    auto reports = write_files(steps);
    if (!at_crash.empty()) return reports;
    for (const char* name : {"slurm.conf", "cgroup.conf", "mgmt/mgmt.conf.taken"}) {
      at_crash[name] = slurm.Read(name);
    }
    return decltype(reports)(absl::UnavailableError("the agent is gone"));
  };
  CHECK(slurm.Refused(ConfigureSlurm{slurm.Model(section)}).kind == Failure::Kind::kUnavailable);
  CHECK(slurm.AllFiles() == files);
  slurm.DestroyProvider();
  for (const auto& [name, content] : at_crash) testing::Must(WriteFile(slurm.dir / name, content));
  slurm.ReplaceProvider();

  const SlurmConfigured meanwhile = slurm.Plan(section);
  CHECK(meanwhile.site == slurm.Model("").site);
  CHECK(!absl::StrContains(meanwhile.node_files->SerializeAsString(), "=93"));
  CHECK(!absl::StrContains(absl::StrJoin(meanwhile.notes, "\n"), "edited"));
  CHECK(slurm.Apply(finishes ? section : "").action == SlurmAction::kReconfigure);
  CHECK(absl::StrContains(slurm.Show({"partitions"}), "PartitionName=new") == finishes);
  // What the declared file replaced comes back either way.
  slurm.Apply("");
  CHECK(slurm.AllFiles() == files);
}

TEST_CASE("A limit that slurmctld does not start with is lifted before the roll-back's restart") {
  DeclaredSlurm slurm(/*whole=*/false);
  testing::Must(slurm.RestartSlurmctld());
  slurm.Apply("");
  // Stands in for systemd.
  bool is_limited = false;
  slurm.run_steps = [&](const std::vector<v1::HostStep>& steps) {
    for (const v1::HostStep& step : steps) {
      if (step.name() != "slurm-unit.slurmctld") continue;
      is_limited = absl::StrContains(step.SerializeAsString(), "MemoryMax");
    }
    return std::vector<v1::StepReport>();
  };
  slurm.restart = [&] {
    return is_limited ? absl::UnknownError("out of memory") : slurm.RestartSlurmctld();
  };
  const Failure failure = slurm.Refused(
      ConfigureSlurm{slurm.Model("slurmctld_service_limits {key: 'MemoryMax' value: '1M'}")});
  CHECK_CONTAINS(failure.message, "runs on the previous one");
  CHECK(slurm.Apply("").action == SlurmAction::kNone);
  // The files are those that were just rejected.
  CHECK(slurm.Apply("slurmctld_service_limits {key: 'TasksMax' value: '999'}").action ==
        SlurmAction::kRestart);
}

TEST_CASE("A step that fails after a restart is tried again only by a new apply") {
  DeclaredSlurm slurm(/*whole=*/false);
  testing::Must(slurm.RestartSlurmctld());
  slurm.Apply("");
  slurm.run_steps = [](const auto&) { return std::vector<v1::StepReport>(); };
  slurm.Apply("profile_d_env_vars {key: 'A' value: 'b'}");
  // A file that is no longer declared is taken back last.
  slurm.run_steps =
      [](const std::vector<v1::HostStep>& steps) -> absl::StatusOr<std::vector<v1::StepReport>> {
    if (steps.back().actions().empty()) return absl::UnknownError("the disk is full");
    return std::vector<v1::StepReport>();
  };
  const int before = slurm.restarts;
  for (const int generation : {1, 1, 2}) {
    const ConfigureSlurm request{.model = slurm.Model(kNeedsRestart), .generation = generation};
    CHECK_CONTAINS(slurm.Refused(request).message, "the disk is full");
    CHECK(slurm.restarts - before == 2 * generation);
  }
}

TEST_CASE("slurmctld is never sent back to a folder that its state has left") {
  DeclaredSlurm slurm(/*whole=*/true);
  testing::Must(slurm.RestartSlurmctld());
  slurm.Apply("");
  const uint32_t job = slurm.Submit("true", {"--partition=own", "--hold"});
  const auto move_state = [&](const char* from, const char* to) {
    Stop(slurm);
    std::filesystem::rename(slurm.dir / from, slurm.dir / to);
  };
  move_state("state", "second");
  testing::Must(WriteFile(slurm.dir / "slurm.conf",
                          absl::StrReplaceAll(slurm.Read("slurm.conf"), {{"/state", "/second"}})));
  testing::Must(slurm.RestartSlurmctld());
  CHECK_CONTAINS(slurm.Refusal(""), "saved in " + slurm.dir / "second");
  slurm.Apply(Override("StateSaveLocation", "$DIR/second"));
  CHECK(slurm.Job(job).has_value());

  move_state("second", "third");
  const std::string section = Override("StateSaveLocation", "$DIR/third");
  const auto restart = std::exchange(slurm.restart, [] { return absl::UnknownError("no luck"); });
  CHECK_CONTAINS(slurm.Refused(ConfigureSlurm{slurm.Model(section)}).message, "not rolled back");
  CHECK_CONTAINS(slurm.Read("slurm.conf"), "/third");
  slurm.restart = restart;
  CHECK(slurm.Configure(slurm.Model(section)) == SlurmAction::kRestart);
  CHECK(slurm.Job(job).has_value());
}

TEST_CASE("slurm.conf is not given up with a line whose script goes") {
  DeclaredSlurm slurm(/*whole=*/true);
  testing::Must(slurm.RestartSlurmctld());
  const std::string prolog = "prolog: '$DIR/prolog' ";
  slurm.Apply(prolog + "prolog_source: '/prolog'");
  slurm.whole = false;
  CHECK_CONTAINS(slurm.Refusal(""), "/prolog is taken back with its source");
  slurm.whole = true;
  CHECK_CONTAINS(absl::StrJoin(slurm.Apply(prolog).notes, "\n"), "/prolog is taken back");
  slurm.whole = false;
  CHECK(slurm.Apply("").action == SlurmAction::kNone);
}

TEST_CASE("The files and record of version 0.1.0 need no change, and are no hand edit") {
  DeclaredSlurm slurm(/*whole=*/false);
  testing::Must(slurm.RestartSlurmctld());
  slurm.Apply("");
  const std::string record = slurm.Read("mgmt/mgmt.conf.taken");
  testing::Must(WriteFile(slurm.dir / "mgmt/mgmt.conf.taken", record.substr(0, record.find('\f'))));
  slurm.ReplaceProvider();
  const SlurmConfigured done = slurm.Apply("");
  CHECK(done.action == SlurmAction::kNone);
  CHECK(done.notes.empty());
  CHECK(done.hand_edits.empty());
  slurm.queues.partitions[0].idle_seconds = 777;
  CHECK(slurm.Apply("").action == SlurmAction::kReconfigure);
  CHECK(slurm.agent_calls == 0);
}

TEST_CASE("After an upgrade, the text of topology.conf does not go into topology.yaml") {
  const PrivateSlurm slurm(kOwnLines);
  const Options options{.settings = slurm.settings()};
  const ManagedDir folder(options.settings, "");
  const Commands commands(options.settings);
  const std::string switches = absl::StrCat(kIncludeHeader, "SwitchName=leaf Nodes=own\n");
  testing::Must(folder.WriteTaken(
      {.include = absl::StrCat(kIncludeHeader, "\n# Topology 1\n"), .topology = switches}));
  const auto kept = [&](Version version) {
    return testing::Must(
               changes::MakePlan({options, folder, commands}, {.read_only = true}, version))
        .taken.topology;
  };
  CHECK(kept({24, 11}) == switches);
  CHECK(kept({25, 11}).empty());
}

TEST_CASE("A topology that slurmctld could not be asked for follows its restart") {
  DeclaredSlurm slurm(/*whole=*/false, "");
  if (slurm.version() < kPlacesDynamicNodes) {
    WARN("skipped: needs Slurm 24.11 or later");
    return;
  }
  slurm.queues = MixedModel(1);
  slurm.Configure(slurm.Model(""));
  slurm.Join("a-1", "Feature=fixed,CN__a");
  slurm.queues.placed_nodes.push_back(InRack("a-1", "a", "r"));
  // To the programs of a new version, the old slurmctld is as good as stopped.
  Stop(slurm);
  slurm.run_steps = [](const auto&) { return std::vector<v1::StepReport>(); };
  const SlurmModel model = slurm.Model("slurmctld_service_limits {key: 'TasksMax' value: '999'}");
  CHECK(slurm.Configure(model) == SlurmAction::kRestart);
  CHECK_CONTAINS(slurm.Show({"topology"}), "Nodes=a-1");
  CHECK(slurm.Configure(model) == SlurmAction::kNone);
}

TEST_CASE("slurmdbd.conf goes back when slurmdbd does not take it, and shows no password") {
  DeclaredSlurm slurm(/*whole=*/false);
  testing::Must(slurm.RestartSlurmctld());
  slurm.Apply("");
  const std::string original = "DbdHost=localhost\nStoragePass=old-secret\n";
  testing::Must(WriteFile(slurm.dir / "slurmdbd.conf", original, 0600));
  testing::Must(WriteFile(slurm.dir / "password", "new-secret\n", 0600));
  const std::string section = "slurmdbd_storage_pass_file: '$DIR/password'";
  // slurmdbd itself is for the sandbox's tests.
  const auto write_files = slurm.run_steps;
  absl::Status slurmdbd = absl::UnknownError("slurmdbd did not start");
  slurm.run_steps =
      [&](const std::vector<v1::HostStep>& steps) -> absl::StatusOr<std::vector<v1::StepReport>> {
    if (steps[0].name().starts_with("slurm-file.")) return write_files(steps);
    ++slurm.agent_calls;
    if (!slurmdbd.ok() && slurm.Read("slurmdbd.conf") != original) return slurmdbd;
    return std::vector<v1::StepReport>();
  };
  const size_t loads = slurm.Loads();
  const Failure failure = slurm.Refused(ConfigureSlurm{slurm.Model(section)});
  CHECK(failure.kind == Failure::Kind::kInvalid);
  CHECK_CONTAINS(failure.message, "slurmdbd did not start");
  CHECK(slurm.Read("slurmdbd.conf") == original);

  slurmdbd = absl::OkStatus();
  const SlurmConfigured done = slurm.Apply(section);
  CHECK(slurm.Loads() == loads);
  CHECK_CONTAINS(slurm.Read("slurmdbd.conf"), "StoragePass=new-secret");
  CHECK(std::filesystem::status(slurm.dir / "slurmdbd.conf").permissions() ==
        std::filesystem::perms(0600));
  const std::string diff = done.diffs.at(slurm.dir / "slurmdbd.conf");
  CHECK_CONTAINS(diff, "+StorageLoc=slurm_acct_db");
  const ManagedDir folder(slurm.settings(), "");
  for (const std::string& shown : {diff, done.node_files->SerializeAsString(),
                                   folder.ReadTaken().declared.SerializeAsString()}) {
    CHECK(!absl::StrContains(shown, "-secret"));
  }
}

}  // namespace
}  // namespace mgmt::slurm
