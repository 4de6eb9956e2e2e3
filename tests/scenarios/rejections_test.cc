// A configuration and a node that turn out to be wrong only when they start.
#include "tests/scenarios/scenario.h"

namespace mgmt::testing {
namespace {

TEST_CASE("A file that slurmctld itself rejects is rolled back under a running job",
          "[rejections]") {
  const auto cluster = [](const std::string& convention) {
    return ClusterText({{"cpu", {CpuType("cpu", 1)}},
                        {"spare", {CpuType("spare", 1, {{"hostname_convention", convention}})}}});
  };
  // With MaxNodeCount, only slurmctld can know that this partition has lost its node.
  const Sandbox box({.cluster = cluster("spare"),
                     .slurm_conf = "MaxNodeCount=9\nPartitionName=site Nodes=spare-1\n"});
  const std::string job = StartLongJob(box);
  const std::string good = box.Read("box/slurm/mgmt/mgmt.conf");
  const std::string declared = box.Run({"mgmt", "export"});

  // The daemon gives slurmctld its time to answer.
  const Output rejected =
      box.Exec({"mgmt", "apply", "--prune", "-f", box.Write("new.yaml", cluster("renamed"))},
               absl::Minutes(5));
  CHECK(rejected.exit_code == 1);
  CHECK_CONTAINS(rejected.err, "runs on the previous one");
  CHECK(box.Read("box/slurm/mgmt/mgmt.conf") == good);
  CHECK(box.Run({"mgmt", "export"}) == declared);
  CHECK(box.JobState(job) == "RUNNING");
  RunShortJob(box, {"--partition=spare"});
  CHECK(PartOf(box, "slurm")["ok"] == true);
  CheckCommonOutcome(box);
}

TEST_CASE("A node with too few GPUs takes no job, is ended, and counts for the breaker",
          "[rejections]") {
  // The agent would give a driver two minutes, so it starts again with no such wait.
  constexpr char kLoseGpu[] = R"(until [ -s "$MGMT_AGENT_DIR/agent.lock" ]; do sleep 0.1; done
      rm "$MGMT_AGENT_DEVICE_DIR/nvidia7"
      MGMT_AGENT_GPU_WAIT_SECONDS=0 "$MGMT_AGENT_DIR/../boot-script")";
  constexpr char kCause[] = "expected 8 GPUs, found 7";
  const Sandbox box({.cluster = ClusterText({{"gpu", {GpuType("gpu", 1)}}})});
  if (!box.has_namespaces()) {
    WARN("skipped: only in namespaces does that agent end with its machine");
    return;
  }
  HoldEnrolment(box);
  const std::string job = SubmitLongJob(box, {"--gpus=8"});
  REQUIRE(
      Eventually([&] { return RunChecked(box.Tool("exec", {"--node=gpu-1", "--", "true"})).ok(); },
                 kPatience));
  Must(RunChecked(box.Tool("exec", {"--node=gpu-1", "--", "sh", "-ec", kLoseGpu})));
  const Json faulty = box.Instances().at(0)["id"];
  box.Fault("clear");

  CHECK_CONTAINS(AwaitEvents(box, "BootFailed")[0]["message"], kCause);
  CHECK_CONTAINS(box.Mgmt({"breaker", "show", "gpu"})["last_failure"], kCause);
  AwaitRun(box, job);
  CHECK(Where(box.LiveInstances(), "/id", faulty).empty());
  CHECK(Where(box.Events("Joined"), "/instance_id", faulty).empty());
  CheckCommonOutcome(box);
}

}  // namespace
}  // namespace mgmt::testing
