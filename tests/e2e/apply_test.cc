// mgmt apply, with good files and bad ones, beside a running Slurm.
#include "absl/strings/str_replace.h"
#include "tests/e2e/helpers.h"

namespace mgmt::testing {
namespace {

constexpr char kIncludeFile[] = "box/slurm/mgmt/mgmt.conf";

std::string TwoQueues(Keys second_type = {}, const std::string& second_queue = "extra") {
  return ClusterText(
      {{"cpu", {CpuType("cpu", 2)}}, {second_queue, {CpuType("more", 2, std::move(second_type))}}});
}

TEST_CASE("A bad cluster file is refused with its file, line and cause, and changes nothing") {
  const Sandbox box({.cluster = CpuCluster(1)});
  const std::string include_file = box.Read(kIncludeFile);
  const Json applied = box.Events("Applied");
  struct Mistake {
    std::string text;
    std::string line;
    std::string cause;
  };
  // Each file also has a sound change, a second cpu node, which must not be applied either.
  const Mistake mistakes[] = {
      {TwoQueues({{"preemptable", "true"}}), "preemptable", "did you mean preemptible?"},
      {TwoQueues({{"max_number_nodes", "many"}}), "many", "max_number_nodes: expected"},
      {TwoQueues({{"shape", "VM.Standard.Nope"}}), "Nope", "VM.Standard.Nope"},
      {TwoQueues({{"image_id", "ubuntu"}}), "ubuntu", "is not an OCID"},
      {TwoQueues({{"name", "CPU"}}), "name: CPU", "duplicate name"},
      {TwoQueues({}, "'cpu'"), "'cpu'", "duplicate name"},
      {TwoQueues({{"hostname_convention", "'cpu'"}}), "'cpu'", "hostname_convention: the nodes"},
      {TwoQueues({{"role", "a: b"}}), "a: b", "YAML"},
  };
  for (const Mistake& mistake : mistakes) {
    const Output output = box.Apply(mistake.text);
    CHECK(output.exit_code == 1);
    CHECK(output.out.empty());
    CHECK_CONTAINS(output.err,
                   absl::StrCat("cluster.yaml:", LineNumberOf(mistake.text, mistake.line), ":"));
    CHECK_CONTAINS(output.err, mistake.cause);
  }
  const Output missing = box.Exec({"mgmt", "apply", "-f", "missing.yaml"});
  CHECK(missing.exit_code == 1);
  CHECK_CONTAINS(missing.err, "missing.yaml");

  CHECK(box.Read(kIncludeFile) == include_file);
  CHECK(box.Events("Applied") == applied);
  CHECK(box.Run({"sinfo", "--noheader", "--format=%R %N"}) == "cpu cpu-1");
}

TEST_CASE("Line ends, a byte-order mark, quotes and anchors make no difference to a file") {
  const std::string clean = TwoQueues();
  const Sandbox box({.cluster = clean});
  const std::string anchored =
      absl::StrReplaceAll(CpuCluster(2), {{"      - name:", "      - &base\n        name:"}}) +
      "  - {name: extra, instance_types: [{<<: *base, name: more, hostname_convention: more}]}\n";
  for (const std::string& text :
       {absl::StrReplaceAll(clean, {{"\n", "\r\n"}}), "\xEF\xBB\xBF" + clean,
        absl::StrReplaceAll(clean, {{"false", "\"false\""}, {"true", "'True'"}, {"16", "\"16\""}}),
        anchored}) {
    const Output output = box.Apply(text);
    CAPTURE(text, output.err);
    CHECK(output.out == "No changes.\n");
  }
}

TEST_CASE("An apply that adds nodes announces slurmctld's restart, and jobs live through it") {
  const QueueText gpu = {"gpu", {GpuType("gpu", 2)}};
  const Sandbox box({.cluster = ClusterText({gpu})});
  const std::string running = box.Sbatch({"--nodes=2", "--gres=gpu:8"},
                                         box.UntilFile("go") + "; srun printenv SLURMD_NODENAME");
  const std::string held = box.Sbatch({"--hold"});
  box.AwaitJob(running, "RUNNING");
  const std::string include_file = box.Read(kIncludeFile);

  // The new names sort before the old ones, which shifts Slurm's node indexes.
  const std::string larger =
      ClusterText({gpu, {"extra", {CpuType("added", 2, {{"image_id", kGpuImage}})}}});
  // From 24.05, a reconfigure takes new nodes.
  const std::string version = box.Run({"scontrol", "--version"});
  const bool restarts = version.substr(version.find(' ') + 1) < "24.05";
  const std::string warning = restarts ? "slurmctld will be restarted" : "will be reconfigured";
  CHECK_CONTAINS(box.Apply(larger, {"--dry-run"}).out, warning);
  CHECK(box.Read(kIncludeFile) == include_file);
  const Output applied = box.Apply(larger);
  CHECK(applied.exit_code == 0);
  CHECK(LineNumberOf(applied.out, warning) < LineNumberOf(applied.out, "Applied."));
  CHECK(box.Events("SlurmConfigured").back().at("message") ==
        (restarts ? "slurmctld was restarted" : "Slurm was reconfigured"));

  CHECK(box.JobState(running) == "RUNNING");
  CHECK(box.JobState(held) == "PENDING");
  const std::string on_new_node = box.Sbatch({"--partition=extra"}, "srun true");
  box.Write("go");
  box.AwaitJob(running);
  CHECK(SortedLines(box.JobOutput(running)) == Words{"gpu-1", "gpu-2"});
  CHECK(box.JobField(running, "RestartCnt") == "0");
  box.AwaitJob(on_new_node);
  box.CheckDrainsToZero();
  CHECK(box.Instances().size() == 3);
}

TEST_CASE("Removing a queue needs --prune, and is refused while its nodes have instances") {
  const Sandbox box({.cluster = TwoQueues()});
  const std::string job = box.Sbatch({"--partition=extra"}, box.UntilFile("go"));
  box.AwaitJob(job, "RUNNING");
  const Output busy = box.Apply(CpuCluster(2), {"--prune"});
  CHECK(busy.exit_code == 1);
  CHECK_CONTAINS(busy.err, "more-1");
  box.Write("go");
  box.AwaitJob(job);
  box.CheckDrainsToZero();

  const Output unpruned = box.Apply(CpuCluster(2));
  CHECK(unpruned.exit_code == 1);
  CHECK_CONTAINS(unpruned.err, "--prune");
  const Words partitions = {"sinfo", "--noheader", "--format=%R"};
  CHECK(SortedLines(box.Run(partitions)) == Words{"cpu", "extra"});
  CHECK(box.Apply(CpuCluster(2), {"--prune"}).exit_code == 0);
  CHECK(box.Run(partitions) == "cpu");
  CHECK(box.Mgmt({"status"}).at("types").size() == 1);
}

}  // namespace
}  // namespace mgmt::testing
