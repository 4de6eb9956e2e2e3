// Nodes that are preempted, boot slowly or never join, and changes of the configuration.
#include "absl/time/clock.h"
#include "base/files.h"
#include "tests/scenarios/permanent.h"
#include "tests/scenarios/scenario.h"

namespace mgmt::testing {
namespace {

// The folder that stands for the disk and the hardware of the one machine that is booting.
std::string AwaitMachineFolder(const Sandbox& box) {
  return box.Shell(R"(run=${MGMT_SOCKET%/*/*}
                      until [ -e "$run"/instances/*/user-data ]; do sleep 0.1; done
                      echo "$run"/instances/*)");
}

TEST_CASE("A preempted job is requeued and runs again", "[lifecycle]") {
  const Sandbox box({.cluster = OneQueue(3, {{"preemptible", "true"}}),
                     .slurm_conf = "SelectTypeParameters=CR_CPU_Memory"});
  Words flags;
  SECTION("on two whole nodes") { flags = {"--nodes=2", "--mem=1G"}; }
  SECTION("with no count of nodes") { flags = {"--ntasks=3", "--mem-per-cpu=100M"}; }
  const std::string job = StartLongJob(box, flags);
  const size_t listings = box.Calls("ListInstances").size();
  box.Fault("preempt", {"node=cpu-1"});

  // Only the dropped stream can have caused a look: the idle poll is slower than our patience.
  const Json lost = AwaitEvents(box, "Lost");
  CHECK(box.Calls("ListInstances").size() > listings);
  CHECK(lost[0]["node"] == "cpu-1");
  CHECK_CONTAINS(lost[0]["message"], "preempted");
  AwaitRun(box, job, 2);
  CHECK(box.JobField(job, "RestartCnt") == "1");
  CHECK_CONTAINS(box.JobField(job, "admin_comment"), "preempted");
  CHECK(box.Mgmt({"breaker", "show", "cpu"})["failures"] == 0);
  CheckCommonOutcome(box, {job});
}

TEST_CASE("A type waits its set time for preemptible capacity before it falls back",
          "[lifecycle]") {
  const auto queue = [](const std::string& name, const std::string& seconds) {
    const Keys keys = {{"preemptible", "true"},
                       {"preemptible_wait_seconds", seconds},
                       {"fallback", "[{preemptible: false}]"}};
    return QueueText{name, {CpuType(name, 1, keys)}};
  };
  const Sandbox box({.cluster = ClusterText({queue("patient", "600"), queue("hasty", "8")})});
  const auto is_preemptible = [&](const std::string& node) {
    const Json instance = Where(box.Instances(), "/displayName", node).at(0);
    return instance.value("preemptibleInstanceConfig", Json()).is_object();
  };
  box.Fault("no-capacity", {absl::StrCat("shape=", kCpuShape), "preemptible=true"});
  const std::string patient = SubmitLongJob(box, {"--partition=patient"});
  const absl::Time submitted = absl::Now();
  StartLongJob(box, {"--partition=hasty"});
  CHECK(absl::Now() - submitted >= absl::Seconds(8));
  CHECK(!is_preemptible("hasty-1"));
  AwaitComment(box, patient, "no capacity for preemptible");

  // The daemon asks again by itself.
  box.Fault("clear");
  AwaitRun(box, patient);
  CHECK(is_preemptible("patient-1"));
  CHECK(box.JobField(patient, "RestartCnt") == "0");
  CheckCommonOutcome(box);
}

TEST_CASE("The breaker trips on hung boots, keeps a console, and one reset is enough",
          "[lifecycle]") {
  const Sandbox box({.cluster = OneQueue(4, {}, {{"boot_timeout_seconds", "8"}})});
  box.Fault("boot-hang");
  const std::string job = SubmitLongJob(box, {"--nodes=3"});
  AwaitEvents(box, "BreakerOpen");
  AwaitLive(box, 0);
  AwaitReason(box, "cpu-4", "the breaker is open");
  AwaitComment(box, job, "did not join within the boot timeout");

  box.Restart("mgmtd");
  const Json breaker = box.Mgmt({"breaker", "show", "cpu"});
  CHECK(breaker["open"] == true);
  CHECK(breaker["failures"] == 3);
  CHECK_CONTAINS(breaker["console"], "Kernel panic");
  CHECK(box.Instances().size() == 3);

  box.Fault("clear");
  box.Run({"mgmt", "breaker", "reset", "cpu"});
  AwaitRun(box, job);
  CHECK(box.Mgmt({"breaker", "show", "cpu"})["failures"] == 0);
  CHECK(box.Events("BreakerOpen").size() == 1);
  CheckCommonOutcome(box);
}

TEST_CASE("A node that fails its set-up takes no job, is ended, and counts for the breaker",
          "[lifecycle]") {
  const Sandbox box({.cluster = OneQueue(1)});
  HoldEnrolment(box);
  const std::string job = SubmitLongJob(box);
  const std::string machine = AwaitMachineFolder(box);
  std::string cause;
  SECTION("too little memory") {
    box.Shell("echo 'MemTotal: 4194304 kB' >" + machine + "/meminfo");
    cause = "hardware: expected 15052 MB of memory, found 4096 MB";
  }
  SECTION("its last step before slurmd") {
    // The agent needs a folder there.
    box.Run({"touch", machine + "/agent/slurm"});
    cause = "failed its set-up: files: ";
  }
  const Json faulty = box.Instances().at(0)["id"];
  box.Fault("clear");

  CHECK_CONTAINS(AwaitEvents(box, "BootFailed")[0]["message"], cause);
  CHECK(Eventually([&] { return Where(box.LiveInstances(), "/id", faulty).empty(); }, kPatience));
  const Json breaker = box.Mgmt({"breaker", "show", "cpu"});
  CHECK_CONTAINS(breaker["last_failure"], cause);
  CHECK(Where(box.Events("Joined"), "/instance_id", faulty).empty());
  AwaitRun(box, job);
  CheckCommonOutcome(box);
}

TEST_CASE("The breaker also trips when only one of a job's nodes fails each time", "[lifecycle]") {
  const TempDir spool;
  // A file is where the second node needs its folder.
  Must(WriteFile(spool / "cpu-2", ""));
  const Sandbox box({.cluster = OneQueue(2), .slurm_conf = "SlurmdSpoolDir=" + spool / "%n"});
  const std::string job = SubmitLongJob(box, {"--nodes=2"});
  AwaitComment(box, job, "the breaker is open");
  box.AwaitJob(job, "PENDING");
  CHECK(Each(box.Instances(), "/displayName").count("cpu-2") == 3);
  CHECK(box.JobOutput(job).empty());
  CheckCommonOutcome(box);
}

TEST_CASE("Jobs that cannot run start no node", "[lifecycle]") {
  const Sandbox box({.cluster = OneQueue(8)});
  const std::string held = SubmitLongJob(box, {"--hold"});
  SubmitLongJob(box, {"--dependency=afterok:" + held});
  SubmitLongJob(box, {"--begin=now+1day"});
  // Later versions may refuse a job that is too wide.
  if (SlurmRelease(box) == "22.05") SubmitLongJob(box, {"--nodes=9"});
  CHECK(box.Exec({"sbatch", "--constraint=missing", "--wrap=true"}).exit_code != 0);
  // Slurm has passed over them many times when this one's node is gone again.
  RunShortJob(box);
  AwaitLive(box, 0);
  CheckCommonOutcome(box);
  CHECK(box.Calls("LaunchInstance").size() == 1);
}

TEST_CASE("A new image and a restart of the daemon replace no running node", "[lifecycle]") {
  // The second queue makes the new image known to the emulator.
  const auto cluster = [](const std::string& image) {
    return ClusterText({{"cpu", {CpuType("cpu", 2, {{"image_id", image}})}},
                        {"other", {CpuType("other", 1, {{"image_id", kOtherImage}})}}});
  };
  const Sandbox box({.cluster = cluster(kCpuImage)});
  StartLongJob(box, {"--nodelist=cpu-1"});
  const Json changes =
      box.Mgmt({"apply", "-f", box.Write("new.yaml", cluster(kOtherImage))})["changes"];
  REQUIRE(changes.size() == 1);
  CHECK(changes[0]["keys"] == Json::array({"image_id"}));
  box.Restart("mgmtd");

  StartLongJob(box, {"--nodelist=cpu-2"});
  CHECK(Where(box.Nodes(), "/hostname", "cpu-1").at(0)["image_id"] == kCpuImage);
  CHECK(Where(box.Instances(), "/displayName", "cpu-2").at(0)["imageId"] == kOtherImage);
  CHECK(box.Calls("TerminateInstance").empty());
  CheckCommonOutcome(box);
}

TEST_CASE("Slurm can be reconfigured while nodes boot, as no resume hook waits", "[lifecycle]") {
  const Sandbox box({.cluster = OneQueue(3)});
  HoldEnrolment(box);
  Words jobs = {SubmitLongJob(box, {"--nodes=2"})};
  AwaitLive(box, 2);
  jobs.push_back(SubmitLongJob(box));
  AwaitLive(box, 3);
  const std::string hook = box.dir() + "/slurm/mgmt/mgmt-resume";
  CHECK(Eventually([&] { return ProcessesWith(hook).empty(); }, kPatience));
  box.Run({"scontrol", "reconfigure"});
  for (const std::string& job : jobs) CHECK(box.JobState(job) == "CONFIGURING");

  box.Fault("clear");
  for (const std::string& job : jobs) {
    AwaitRun(box, job);
    CHECK(box.JobField(job, "RestartCnt") == "0");
  }
  CheckCommonOutcome(box);
  CHECK(box.Instances().size() == 3);
}

TEST_CASE("Slurm starts with each generated list empty or not, and keeps no refused file",
          "[lifecycle]") {
  const Sandbox box({.cluster = OneQueue(2),
                     .slurm_conf = "NodeName=site-1 NodeAddr=127.0.0.1 State=FUTURE\n"
                                   "PartitionName=site Nodes=site-1\n"});
  const auto restarted = [&] {
    box.Restart("slurmctld");
    return box.Run({"scontrol", "show", "config"}) + box.Run({"sinfo", "--format=%P %N"});
  };
  const auto applied = [&](const std::string& cluster) {
    const Output output = box.Apply(cluster, {"--prune"});
    INFO(output.err);
    REQUIRE(output.exit_code == 0);
    return restarted();
  };
  box.Run({"mgmt", "nodes", "protect", "cpu-2"});
  CHECK_CONTAINS(restarted(), "= cpu-2\n");
  box.Run({"mgmt", "nodes", "unprotect", "cpu-2"});
  CHECK(!absl::StrContains(restarted(), "= cpu-2\n"));
  CHECK_CONTAINS(applied(ClusterText({{"gpu", {GpuType("gpu", 1)}}})), "gpu-1");
  CHECK(!absl::StrContains(applied("queues: []\n"), "gpu-1"));
  CHECK_CONTAINS(applied(OneQueue(2)), "cpu-[1-2]");

  const std::string good = box.Read("box/slurm/mgmt/mgmt.conf");
  const Output clash = box.Apply(OneQueue(2, {{"hostname_convention", "site"}}), {"--prune"});
  CHECK(clash.exit_code == 1);
  CHECK_CONTAINS(clash.err, "site-1");
  CHECK(box.Read("box/slurm/mgmt/mgmt.conf") == good);
  CHECK_CONTAINS(restarted(), "cpu-[1-2]");
  RunShortJob(box, {"--partition=cpu"});
  CheckCommonOutcome(box);
}

}  // namespace
}  // namespace mgmt::testing
