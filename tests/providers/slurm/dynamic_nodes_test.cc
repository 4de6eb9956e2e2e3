// Permanent nodes, which register themselves, on real Slurm.
#include "base/files.h"
#include "tests/private_slurm/models.h"
#include "tests/private_slurm/private_slurm.h"

namespace mgmt::slurm {
namespace {

using Action = UpdateNodes::Action;
using testing::Eventually;
using testing::Must;

TEST_CASE("A dynamic node joins drained, stays up, and keeps its job and GPUs through changes") {
  PrivateSlurm slurm;
  SlurmModel model = MixedModel(1);
  model.permanent_gpus = true;
  model.partitions[0].idle_seconds = 1;
  slurm.Configure(model);
  std::filesystem::create_symlink("/dev/null", slurm.dir / "gpu0");
  Must(WriteFile(slurm.dir / "node/gres.conf", "Name=gpu Type=H100 File=" + slurm.dir / "gpu0\n"));
  const int64_t before = time(nullptr);
  slurm.Join("p-1", "Feature=fixed,CN__train Gres=gpu:H100:1");
  const SlurmNode joined = slurm.Node("p-1");
  CHECK((joined.dynamic && joined.drain && !slurm.Node("n-1").dynamic));
  CHECK(joined.address == "127.0.0.1");
  CHECK(joined.partitions == "cloud");
  CHECK((joined.slurmd_started_at >= before && joined.slurmd_started_at <= time(nullptr)));
  slurm.Act(Action::kUnfence, {"p-1"});

  // Its neighbour has been idle for less long.
  slurm.Act(Action::kPowerUp, {"n-1"});
  REQUIRE(slurm.Reaches("n-1", SlurmNode::Power::kPoweringUp));
  slurm.Boot("n-1");
  REQUIRE(slurm.Reaches("n-1", SlurmNode::Power::kPoweringDown));
  CHECK(slurm.Node("p-1").power == SlurmNode::Power::kUp);
  CHECK(slurm.Refused(UpdateNodes{Action::kRetire, {"p-1"}}).kind == Failure::Kind::kInvalid);

  const uint32_t job =
      slurm.Submit("echo $CUDA_VISIBLE_DEVICES >gpus; sleep 600", {"--gres=gpu:H100:1"});
  REQUIRE(Eventually([&] { return slurm.Read("gpus") == "0\n"; }));
  model.partitions.push_back({.name = "second", .permanent_types = {"other"}});
  CHECK(slurm.Configure(model) == SlurmAction::kReconfigure);
  model.partitions[0].on_demand[0].count = 2;
  slurm.Configure(model);
  Must(slurm.RestartSlurmctld());
  CHECK(slurm.Reaches(job, SlurmJob::State::kRunning));
  CHECK(slurm.Node("p-1").address == "127.0.0.1");
  CHECK(Eventually([&] {
    return absl::StrContains(slurm.Client({"scontrol", "-d", "show", "node", "p-1"}),
                             "GresUsed=gpu:H100:1");
  }));

  model.placed_nodes = {{.name = "p-1", .cluster = "train"}};
  model.partitions[0].permanent_types.clear();
  CHECK_CONTAINS(slurm.Refused(ConfigureSlurm{model}).message, "Slurm still has: p-1.");

  slurm.KillSlurmd("p-1");
  CHECK(slurm.Refused(UpdateNodes{Action::kRemove, {"n-1"}}).kind == Failure::Kind::kInvalid);
  slurm.Act(Action::kRemove, {"p-1", "never-there"});
  CHECK(slurm.Do(ReadNodes{}).size() == 2);
  CHECK(slurm.Reaches(job, SlurmJob::State::kPending));
}

TEST_CASE("A lost node is deleted only once its job has ended on the other nodes") {
  PrivateSlurm slurm;
  slurm.Configure({.partitions = {{.name = "train", .permanent_types = {"fixed"}}}});
  for (const char* node : {"p-1", "p-2"}) slurm.Join(node, "Feature=fixed");
  slurm.Act(Action::kUnfence, {"p-1", "p-2"});
  const uint32_t job =
      slurm.Submit("echo $SLURMD_NODENAME >first; sleep 600", {"--nodes=2", "--partition=train"});
  REQUIRE(Eventually([&] { return slurm.Read("first") == "p-1\n"; }));

  for (const char* node : {"p-1", "p-2"}) slurm.KillSlurmd(node);
  CHECK_CONTAINS(slurm.Refused(UpdateNodes{Action::kRemove, {"p-1"}}).message,
                 "once its job has ended");
  CHECK(slurm.Node("p-1").base == SlurmNode::Base::kDown);
  slurm.Act(Action::kRemove, {"p-1", "p-2"});
  CHECK(slurm.Reaches(job, SlurmJob::State::kPending));
  CHECK(std::ranges::none_of(slurm.Do(ReadNodes{}), &SlurmNode::dynamic));
}

TEST_CASE("A permanent type may be named default, as oci-hpc's own is") {
  PrivateSlurm slurm(GENERATE("", "Nodeset=default Feature=default"));
  slurm.Configure({.partitions = {{.name = "compute", .permanent_types = {"default"}}}});
  slurm.Join("p-1", "Feature=default");
  CHECK(slurm.Node("p-1").partitions == "compute");
}

TEST_CASE("An administrator's drain of a dynamic node is never taken for ours") {
  PrivateSlurm slurm("PartitionName=all Nodes=ALL");
  slurm.Configure({.partitions = {{.name = "train", .permanent_types = {"fixed"}}}});
  slurm.Join("p-1", "Feature=fixed");
  slurm.Act(Action::kFence, {"p-1"}, "leaving");
  CHECK(slurm.Node("p-1").reason == "mgmt: leaving");
  for (const auto& [given, shown] : std::map<std::string, std::string>{
           {"bad \"fan\"", "bad \"fan\""},
           {"", "held by an administrator"},
           {"none", "held: none"},
           {"mgmt: x", "held: mgmt: x"},
           {"a NodeAddr=b Partitions=c", "a NodeAddr=b Partitions=c"}}) {
    slurm.Act(Action::kHold, {"p-1"}, given);
    slurm.Act(Action::kFence, {"p-1"});
    slurm.Act(Action::kUnfence, {"p-1"});
    const SlurmNode node = slurm.Node("p-1");
    CHECK(node.drain);
    CHECK(node.reason == shown);
    CHECK(node.address == "127.0.0.1");
    CHECK(node.partitions == "all,train");
  }
  slurm.Client({"scontrol", "update", "NodeName=p-1", "State=DOWN", "Reason=mine"});
  for (int repeat = 0; repeat < 2; ++repeat) slurm.Act(Action::kResume, {"p-1"});
  CHECK((!slurm.Node("p-1").drain && slurm.Node("p-1").base == SlurmNode::Base::kIdle));

  slurm.Client({"scontrol", "create", "reservation=r", "Nodes=p-1", "Users=root", "StartTime=now",
                "Duration=10"});
  REQUIRE(Eventually([&] { return slurm.Node("p-1").reserved; }));
  CHECK_CONTAINS(slurm.Refused(UpdateNodes{Action::kRemove, {"p-1"}}).message, "in a reservation");
}

}  // namespace
}  // namespace mgmt::slurm
