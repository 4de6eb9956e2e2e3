// Draining, rebooting and ending permanent nodes, beside a real Slurm and its jobs.
#include "tests/fixture/permanent_site.h"

namespace mgmt::testing::permanent {
namespace {

std::string RunJobOn(const Sandbox& box, const std::string& node) {
  const std::string job = box.Sbatch({"--nodelist=" + node}, box.UntilFile("go"));
  box.AwaitJob(job, "RUNNING");
  return job;
}

TEST_CASE("A node with a job is refused, or waited for, by all that would end it", "[actions]") {
  const Sandbox box({.cluster = SiteText()});
  if (!box.has_namespaces()) {
    WARN("skipped: permanent nodes need namespaces");
    return;
  }
  Do(box, "clusters create --cluster c --count 3 --instancetype plain --names n-[1-3]");
  CHECK(box.Run({"sinfo", "--noheader", "--partition=compute", "--format=%t %N"}) ==
        "idle n-[1-3]");
  const std::string job = RunJobOn(box, "n-3");
  for (const char* line : {"nodes terminate --nodes n-[2-3]", "nodes reboot --nodes n-3",
                           "nodes terminate --nodes n-3 --dry-run", "clusters delete"}) {
    CheckRefused(box, line, "jobs run on n-3");
  }

  box.Run({"mgmt", "nodes", "drain", "--nodes", "n-1", "--reason", "bad fan; $(ticket) 7"});
  CHECK_CONTAINS(box.NodeState("n-1"), "DRAIN");
  CHECK_CONTAINS(box.NodeReason("n-1"), "bad fan; $(ticket) 7");
  CHECK(box.Events("Drained").at(0).at("node") == "n-1");
  CheckRefused(box, "nodes drain --nodes n-2 --reason mgmt:x", "must not begin");
  Do(box, "nodes resume --fields slurm_state=drain");
  CHECK(!absl::StrContains(box.NodeState("n-1"), "DRAIN"));

  Do(box, "nodes reboot --soft --nodes n-2");
  CHECK(box.Calls("InstanceAction").size() == 1);
  box.AwaitJob(box.Sbatch({"--nodelist=n-2"}));

  CHECK_CONTAINS(Do(box, "clusters resize --count 1"), "ends 2 nodes: n-[1-2]");
  CheckRefused(box, "clusters delete --drain --timeout 1", "n-3: jobs have yet to finish");
  CheckRefused(box, "nodes resume --nodes n-3", "ending");
  CHECK(box.LiveInstances().size() == 1);
  box.Write("go");
  Do(box, "clusters delete");
  CHECK(box.JobState(job) == "COMPLETED");
  CHECK(box.JobField(job, "RestartCnt") == "0");
  CheckNothingIsLeft(box);
}

TEST_CASE("Force ends a node whose drain has begun, and an on-demand one", "[actions]") {
  const Sandbox box({.cluster = SiteText()});
  if (!box.has_namespaces()) {
    WARN("skipped: permanent nodes need namespaces");
    return;
  }
  const std::string bursting =
      box.Sbatch({"--partition=burst", "--nodelist=od-1", "--no-requeue"}, box.UntilFile("go"));
  Do(box, "clusters create --cluster c --count 1 --instancetype pool");
  RunJobOn(box, Column(NodesOf(box, "c"), "hostname").at(0));
  box.AwaitJob(bursting, "RUNNING");
  Do(box, "clusters delete --drain --no-wait");
  CheckRefused(box, "nodes terminate --nodes od-1", "jobs run on od-1");
  CHECK_CONTAINS(Do(box, "clusters delete --force --dry-run"), "ends 1 node");
  CHECK(box.LiveInstances().size() == 2);
  Do(box, "clusters delete --force");
  Do(box, "nodes terminate --nodes od-1 --force");
  CheckNothingIsLeft(box);
}

TEST_CASE("A stray is named by diff, and ended only when idle or by force", "[actions]") {
  const Sandbox box({.cluster = SiteText()});
  if (!box.has_namespaces()) {
    WARN("skipped: permanent nodes need namespaces");
    return;
  }
  constexpr char kCopy[] = "box/slurm/mgmt/declaration.json";
  const std::string without_cluster = box.Read(kCopy);
  Do(box, "clusters create --cluster c --count 2 --instancetype plain --names n-[1-2]");
  const Words ids = Column(NodesOf(box, "c"), "ocid");
  RunJobOn(box, "n-1");
  // The controller comes back from a backup that is older than the cluster.
  box.Kill("mgmtd");
  box.Shell(R"(rm "$MGMT_STATE_DIR"/mgmt.db*)");
  box.Shell("cat " + box.Write("backup.json", without_cluster) + " > " + kCopy);
  box.Start("mgmtd");

  // Slurm is given its configuration again first.
  CHECK(Eventually([&] {
    return Column(Query(box, "diff"), "kind") == Words{"only-in-slurm", "stray", "stray"};
  }));
  CheckRefused(box, "nodes terminate --instance " + ids[0], "jobs run on n-1");
  CHECK_CONTAINS(Do(box, "nodes terminate --dry-run --instance " + ids[1]), "(n-2)");
  CHECK(box.LiveInstances().size() == 2);
  Do(box, "nodes terminate --instance " + ids[1]);
  CHECK(Column(box.LiveInstances(), "id") == Words{ids[0]});
  Do(box, "nodes terminate --force --instance " + ids[0]);
  CHECK(box.LiveInstances().empty());
}

}  // namespace
}  // namespace mgmt::testing::permanent
