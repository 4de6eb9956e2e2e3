#include "absl/strings/str_cat.h"
#include "tests/fixture/sandbox.h"

namespace mgmt::testing {
namespace {

void RequireApplied(const Sandbox& box, const std::string& file, const Words& flags = {}) {
  const Output output = box.Apply(file, flags);
  INFO(output.out << output.err);
  REQUIRE(output.exit_code == 0);
}

TEST_CASE("A new user's first job is charged to their account, and pruning needs consent") {
  if (!CanIsolate()) return;
  const Sandbox box({.cluster = ClusterText({{"cpu", {CpuType("small", 2)}}}),
                     .slurm_conf = "AccountingStorageEnforce=associations,limits\n",
                     .flags = {"--accounting"}});
  RequireApplied(box, R"(
accounting:
  accounts: {physics: , chemistry: }
  reservations: {soon: {start_time: now+1day, duration: 60, accounts: physics, nodes: small-2}}
users: [{name: alice, accounts: [physics, chemistry]}]
)");
  const std::string job = box.SbatchAs("alice", {});
  box.AwaitJob(job);
  const auto is_charged = [&] {
    return box.Run({"sacct", "-nPXa", "--format=User,Account,State", "--jobs=" + job}) ==
           "alice|physics|COMPLETED";
  };
  CHECK(Eventually(is_charged, kPatience));
  box.Shell("mgmt export >exported.yaml");
  CHECK(box.Mgmt({"plan", "-f", "exported.yaml"}).value("changes", Json::array()).empty());

  const auto associations = [&] {
    return box.Shell("sacctmgr -nP list assoc user=alice format=Account | sort | xargs");
  };
  RequireApplied(box, "users: []\n", {"--prune"});
  CHECK(associations() == "chemistry physics");
  const Output refused = box.Apply("accounting: {prune: true}\n");
  CHECK(refused.exit_code == 1);
  CHECK_CONTAINS(refused.err, "--prune");
  CHECK(associations() == "chemistry physics");
  RequireApplied(box, "accounting: {prune: true}\n", {"--prune"});
  CHECK(associations().empty());
  CHECK(is_charged());
}

TEST_CASE("A job runs on the sibling's cloud node", "[federation]") {
  if (!CanIsolate()) return;
  const Sandbox east({.cluster = ClusterText({{"cpu", {CpuType("east", 1)}}}),
                      .flags = {"--accounting", "--cluster-name=east"}});
  const Sandbox west({.cluster = ClusterText({{"cpu", {CpuType("west", 1)}}}),
                      .flags = {"--join", east.dir(), "--cluster-name=west", "--boot-seconds=3"}});
  const std::string federation =
      "accounting: {clusters: {east: , west: }, federations: {world: {clusters: [east, west]}}}\n";
  Background racing = west.Launch({"mgmt", "apply", "-f", west.Write("racing.yaml", federation)});
  RequireApplied(east, federation);
  REQUIRE(racing.Wait() == 0);
  const std::string transactions = east.Run({"sacctmgr", "-nP", "list", "transactions"});
  RequireApplied(west, federation);
  RequireApplied(east, federation);
  CHECK(east.Run({"sacctmgr", "-nP", "list", "transactions"}) == transactions);
  REQUIRE(Eventually(
      [&] {
        return absl::StrContains(east.Shell("scontrol show federation | grep Sibling || true"),
                                 "PersistConnSend/Recv:Yes/Yes Synced:Yes");
      },
      kPatience));

  east.Run({"scontrol", "update", "NodeName=east-1", "State=DRAIN", "Reason=full"});
  const std::string job = east.Sbatch({}, "echo $SLURM_CLUSTER_NAME $SLURMD_NODENAME");
  REQUIRE(Eventually([&] { return east.JobOutput(job) == "west west-1\n"; }, kPatience));
  CHECK(east.Instances().empty());
  CHECK(west.Instances().size() == 1);
  west.CheckDrainsToZero();
}

}  // namespace
}  // namespace mgmt::testing
