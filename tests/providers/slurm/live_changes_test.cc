// What a new model does to jobs and warm nodes, on real Slurm.
#include <signal.h>

#include "providers/slurm/commands.h"
#include "tests/private_slurm/models.h"
#include "tests/private_slurm/private_slurm.h"

namespace mgmt::slurm {
namespace {

constexpr char kGatedJob[] = "until [ -e go ]; do sleep 0.1; done; echo >done-$SLURM_JOB_ID";

uint32_t RunGatedJob(PrivateSlurm& slurm, const std::string& node) {
  const uint32_t id = slurm.Submit(kGatedJob, {"--nodelist=" + node, "--no-requeue"});
  REQUIRE(slurm.Reaches(node, SlurmNode::Power::kPoweringUp));
  slurm.Boot(node);
  REQUIRE(slurm.Reaches(id, SlurmJob::State::kRunning));
  return id;
}

bool FinishesWell(PrivateSlurm& slurm, uint32_t id) {
  slurm.Client({"touch", slurm.dir / "go"});
  return testing::Eventually([&] { return !slurm.Job(id); }, kSlowestStart) &&
         !slurm.Read(absl::StrCat("done-", id)).empty() &&
         absl::StrContains(slurm.Client({"scontrol", "show", "job", absl::StrCat(id)}),
                           "JobState=COMPLETED");
}

TEST_CASE("A queue is neither removed nor renamed while it has jobs") {
  PrivateSlurm slurm;
  SlurmModel model = CloudModel(1);
  model.partitions[0].permanent_types = {"fixed"};
  model.partitions.push_back({.name = "other",
                              .idle_seconds = 300,
                              .boot_timeout_seconds = 1200,
                              .on_demand = {CpuRange("m", 1)}});
  slurm.Configure(model);
  const uint32_t running = RunGatedJob(slurm, "n-1");
  const uint32_t pending = slurm.Submit("true", {"--hold", "--partition=cloud,other"});
  SlurmModel renamed = model;
  renamed.partitions[0].name = "sky";
  SlurmModel removed = model;
  removed.partitions.pop_back();
  const std::string include = slurm.Read("mgmt/mgmt.conf");
  for (const bool read_only : {true, false}) {
    for (const auto& [change, names] :
         {std::pair(renamed, absl::StrCat(": cloud (jobs ", running, ", ", pending, ").")),
          {removed, absl::StrCat(": other (job ", pending, ").")}}) {
      const Failure failure = slurm.Refused(ConfigureSlurm{change, read_only});
      CHECK(failure.kind == Failure::Kind::kInvalid);
      CHECK_CONTAINS(failure.message, names);
    }
  }
  CHECK(slurm.Read("mgmt/mgmt.conf") == include);

  // Jobs elsewhere hold up neither an empty queue nor the hidden partition.
  slurm.Client({"scancel", absl::StrCat(pending)});
  removed.partitions[0].permanent_types.clear();
  CHECK(slurm.Configure(removed) != SlurmAction::kNone);
  REQUIRE(FinishesWell(slurm, running));
  removed.partitions[0].name = "sky";
  slurm.Configure(removed);
  CHECK(slurm.Client({"sinfo", "--all", "-h", "-O", "PartitionName:0"}) == "sky\n");
}

TEST_CASE("Jobs go on when their nodes move to another queue") {
  PrivateSlurm slurm;
  SlurmModel model = CloudModel(2);
  model.partitions.push_back({.name = "other", .idle_seconds = 300, .boot_timeout_seconds = 1200});
  slurm.Configure(model);
  const uint32_t running = RunGatedJob(slurm, "n-1");
  const uint32_t booting = slurm.Submit(kGatedJob, {"--nodelist=n-2", "--no-requeue"});
  REQUIRE(slurm.Reaches("n-2", SlurmNode::Power::kPoweringUp));
  std::swap(model.partitions[0].on_demand, model.partitions[1].on_demand);
  CHECK(slurm.Configure(model) == SlurmAction::kReconfigure);
  CHECK_CONTAINS(slurm.Client({"scontrol", "show", "node", "n-1"}), "Partitions=other");
  // Older Slurm restarts for this.
  model.partitions[1].on_demand[0].count = 3;
  slurm.Configure(model);
  CHECK(slurm.Node("n-1").allocated());
  slurm.Boot("n-2");
  CHECK(FinishesWell(slurm, running));
  CHECK(FinishesWell(slurm, booting));
}

TEST_CASE("A warm node stays up while another is busy") {
  PrivateSlurm slurm;
  SlurmModel model = CloudModel(4);
  model.partitions[0].idle_seconds = 2;
  model.protected_nodes = {"n-4"};
  SlurmModel::NodeRange& range = model.partitions[0].on_demand[0];
  range.keep_idle = 1;
  slurm.Configure(model);
  const std::string include = slurm.Read("mgmt/mgmt.conf");
  const bool counts_busy = testing::Must(Commands({}).ReadVersion()) >= Version{24, 5};
  const auto check_count = [&](int count) {
    CHECK_CONTAINS(slurm.Client({"scontrol", "show", "config"}),
                   absl::StrCat("= n-[1-4]:", counts_busy ? count : 1, ",n-4\n"));
  };
  RunGatedJob(slurm, "n-1");
  range.busy = 1;
  slurm.Do(ConfigureSlurm{model, /*read_only=*/true});
  check_count(1);
  CHECK(slurm.Configure(model) == SlurmAction::kNone);
  check_count(2);

  slurm.Act(UpdateNodes::Action::kPowerUp, {"n-2", "n-3"});
  REQUIRE(slurm.Reaches("n-2", SlurmNode::Power::kPoweringUp));
  slurm.Boot("n-2");
  REQUIRE(slurm.Reaches("n-2", SlurmNode::Power::kUp));
  slurm.Boot("n-3");
  // It was the last to become idle, so the warm node has had its turn.
  REQUIRE(slurm.Reaches("n-3", SlurmNode::Power::kPoweringDown));
  CHECK(slurm.Node("n-2").power == SlurmNode::Power::kUp);

  for (const auto& [busy, count] : {std::pair(4, 4), {0, 1}, {1, 2}}) {
    range.busy = busy;
    CHECK(slurm.Configure(model) == SlurmAction::kNone);
    check_count(count);
  }
  CHECK(slurm.Read("mgmt/mgmt.conf") == include);
  model.partitions[0].idle_seconds = 300;
  CHECK(slurm.Configure(model) == SlurmAction::kReconfigure);
  check_count(2);

  slurm.SignalSlurmctld(SIGKILL);
  CHECK(slurm.Configure(model) == SlurmAction::kNone);
}

}  // namespace
}  // namespace mgmt::slurm
