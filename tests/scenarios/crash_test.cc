// The daemon, its database, its hooks or slurmctld fail.
#include <sys/resource.h>

#include "absl/time/clock.h"
#include "tests/scenarios/scenario.h"

namespace mgmt::testing {
namespace {

void RestartWithoutDatabase(const Sandbox& box) {
  box.Kill("mgmtd");
  box.Shell(R"(rm "$MGMT_STATE_DIR"/mgmt.db*)");
  box.Start("mgmtd");
}

// At zero every write of the daemon to a file fails, as on a full disk.
void LimitDaemonFiles(const Sandbox& box, rlim_t bytes) {
  const std::vector<pid_t> daemon = ProcessesWith(box.dir() + "/mgmt/mgmtd.yaml");
  // A child that it has just forked has the same command line, and needs no limit.
  const auto limited = std::ranges::count_if(daemon, [&](pid_t pid) {
    const rlimit limit = {bytes, RLIM_INFINITY};
    return prlimit(pid, RLIMIT_FSIZE, &limit, nullptr) == 0;
  });
  REQUIRE(limited > 0);
}

TEST_CASE("A launch whose reply a crash swallowed gives one instance", "[crash]") {
  const Sandbox box({.cluster = OneQueue(2)});
  box.Fault("delay-reply", {"operation=LaunchInstance", "seconds=20", "count=1"});
  bool by_token = false;
  SECTION("found by its token while listings hide it") {
    by_token = true;
    box.Fault("hide-new", {"seconds=6"});
  }
  SECTION("found by its tags after the token has expired") {}
  const std::string job = SubmitLongJob(box);
  AwaitLive(box, 1);
  box.Kill("mgmtd");
  if (!by_token) box.Fault("expire-retry-tokens");
  box.Start("mgmtd");

  AwaitRun(box, job);
  CHECK(box.JobField(job, "RestartCnt") == "0");
  CheckCommonOutcome(box);
  CHECK(box.Instances().size() == 1);
}

TEST_CASE("A termination that a crash interrupted is carried out after the restart", "[crash]") {
  const Sandbox box({.cluster = OneQueue(2)});
  box.Fault("error", {"operation=TerminateInstance", "status=503"});
  RunShortJob(box);
  AwaitCalls(box, "TerminateInstance");
  box.Kill("mgmtd");
  box.Fault("clear");
  box.Fault("lose-reply", {"operation=TerminateInstance"});
  REQUIRE(box.LiveInstances().size() == 1);
  box.Start("mgmtd");
  AwaitLive(box, 0);
  CheckCommonOutcome(box);
}

TEST_CASE("A boot that Slurm gave up on while the daemon was down is ended and redone", "[crash]") {
  const Sandbox box({.cluster = OneQueue(2, {}, {{"boot_timeout_seconds", "8"}})});
  box.Fault("boot-hang");
  const std::string job = SubmitLongJob(box);
  const Json hung = AwaitEvents(box, "Launched").at(0)["instance_id"];
  box.Kill("mgmtd");
  AwaitText([&] { return box.Log("slurmctld.log"); }, "not resumed by ResumeTimeout");
  box.Fault("clear");
  box.Start("mgmtd");

  AwaitRun(box, job);
  CHECK(Eventually([&] { return Where(box.LiveInstances(), "/id", hung).empty(); }, kPatience));
  CheckCommonOutcome(box);
}

TEST_CASE("Nodes start and end with every hook lost", "[crash]") {
  const Sandbox box({.cluster = OneQueue(2)});
  box.Shell(R"(mv "$MGMT_SOCKET" "$MGMT_SOCKET.away")");
  EndJob(box, StartLongJob(box, {"--nodes=2"}));
  AwaitLive(box, 0);
  CHECK(!absl::StrContains(box.Log("mgmtd.log"), "msg=hook"));

  box.Shell(R"(mv "$MGMT_SOCKET.away" "$MGMT_SOCKET")");
  CheckCommonOutcome(box);
  CHECK(box.Instances().size() == 2);
}

TEST_CASE("A daemon that lost its database ends no job and takes its instances back", "[crash]") {
  const Sandbox box({.cluster = OneQueue(4)});
  const std::string job = StartLongJob(box, {"--nodes=2"});
  const auto instances = Each(box.Instances(), "/id");
  RestartWithoutDatabase(box);

  CHECK(Each(AwaitEvents(box, "Adopted", 2), "/instance_id") == instances);
  CHECK(Each(box.Nodes(), "/ocid") == instances);
  StartLongJob(box);
  box.Run({"srun", "--jobid=" + job, "--overlap", "--nodes=2", "true"});
  CHECK(box.Calls("TerminateInstance").empty());
  CheckCommonOutcome(box);
  CHECK(box.Instances().size() == 3);
}

TEST_CASE("A full disk stops launches and acknowledgements, but no job on a running node",
          "[crash]") {
  const Sandbox box({.cluster = OneQueue(3)});
  box.Run({"mgmt", "nodes", "protect", "cpu-1"});
  RunShortJob(box, {"--nodelist=cpu-1"});
  LimitDaemonFiles(box, 0);

  const Output refused = box.Exec({"mgmt", "pause"});
  CHECK(refused.exit_code == 1);
  CHECK_CONTAINS(refused.err, "cannot write its database");
  const std::string waiting = SubmitLongJob(box, {"--nodelist=cpu-2"});
  box.AwaitNode("cpu-2", "POWERING_UP");
  RunShortJob(box, {"--nodelist=cpu-1"});
  // Long enough for the daemon to try the disk again.
  absl::SleepFor(absl::Seconds(3));
  CHECK(box.Calls("LaunchInstance").size() == 1);
  CHECK(box.Mgmt({"status"})["pause"] == "RUNNING");
  CHECK(PartOf(box, "database")["ok"] == false);

  LimitDaemonFiles(box, RLIM_INFINITY);
  AwaitRun(box, waiting);
  CHECK(box.Events("Paused").empty());
  CHECK(PartOf(box, "database")["ok"] == true);
  box.Run({"mgmt", "nodes", "unprotect", "cpu-1"});
  CheckCommonOutcome(box);
  CHECK(box.Instances().size() == 2);
}

TEST_CASE("A slurmctld that does not answer leads to no termination", "[crash]") {
  const Sandbox box({.cluster = OneQueue(2)});
  const std::string job = StartLongJob(box);
  // Slurm saves its state a moment after a change, and at once when it is restarted.
  box.Restart("slurmctld");
  SECTION("killed") { box.Kill("slurmctld"); }
  SECTION("frozen") { box.Pause("slurmctld"); }
  // A new daemon knows nothing of Slurm's nodes, and a hook alone is no proof.
  box.Restart("mgmtd");
  box.Exec({box.dir() + "/slurm/mgmt/mgmt-suspend", "cpu-1"});
  absl::SleepFor(absl::Seconds(5));
  CHECK(PartOf(box, "slurm")["ok"] == false);
  CHECK(box.Calls("TerminateInstance").empty());

  box.Start("slurmctld");
  CHECK(Eventually([&] { return PartOf(box, "slurm")["ok"] == true; }, kPatience));
  CHECK(box.JobState(job) == "RUNNING");
  CheckCommonOutcome(box);
  CHECK(box.Instances().size() == 1);
}

TEST_CASE("An instance with another controller's tag, or none, is never touched", "[crash]") {
  const Sandbox box({.cluster = OneQueue(2)});
  RunShortJob(box, {"--nodelist=cpu-1"});
  AwaitLive(box, 0);
  // Twins of our own instance, down to its name and its other tags.
  Json twin = box.Calls("LaunchInstance").at(0)["request"];
  twin.erase("metadata");
  twin["freeformTags"]["mgmt_controller"] = "another-controller";
  Words foreign = {CallCloud(box, "POST", "/instances", twin)["id"]};
  twin["freeformTags"].erase("mgmt_controller");
  foreign.push_back(CallCloud(box, "POST", "/instances", twin)["id"]);

  const std::string job = StartLongJob(box, {"--nodelist=cpu-1"});
  RestartWithoutDatabase(box);
  AwaitEvents(box, "Adopted");
  EndJob(box, job);
  AwaitLive(box, 2);

  CHECK(Distinct(box.LiveInstances(), "/id") == std::set(foreign.begin(), foreign.end()));
  for (const std::string& id : foreign) {
    CHECK(Where(box.Events(), "/instance_id", id).empty());
    for (const Json& call : box.Calls()) {
      const std::string request = call["path"].dump() + call["request"].dump();
      if (call["method"] != "GET") CHECK(!absl::StrContains(request, id));
    }
    box.Fault("preempt", {"node=" + id});
  }
  CheckCommonOutcome(box);
}

}  // namespace
}  // namespace mgmt::testing
