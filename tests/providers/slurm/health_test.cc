// The gate, check jobs, and what is done to a faulty node and its jobs, on real Slurm.
#include <unistd.h>

#include "absl/time/clock.h"
#include "base/files.h"
#include "providers/slurm/check_partitions.h"
#include "providers/slurm/listings.h"
#include "providers/slurm/worker.h"
#include "tests/private_slurm/private_slurm.h"

namespace mgmt::slurm {
namespace {

using Action = UpdateNodes::Action;
using JobState = SlurmJob::State;
using testing::Eventually;
using testing::Must;

constexpr char kGate[] = "mgmt-admit-train";

SlurmModel CheckedModel() {
  return {.partitions = {{.name = "train",
                          .is_default = true,
                          .permanent_types = {"fixed"},
                          .checked_types = {"fixed"}}},
          .permanent_gpus = true};
}

// The nodes p-1 and p-2, with a GPU each, drained. A check notes its surroundings and waits.
// Slurm 22.05 calls both on p-1's port, so scripts run only there.
class GatedSlurm : public PrivateSlurm {
 public:
  explicit GatedSlurm(const std::string& site_lines = "")
      : PrivateSlurm("SchedulerParameters=bf_interval=1\n" + site_lines) {
    Configure(CheckedModel());
    std::filesystem::create_symlink("/dev/null", dir / "gpu0");
    Must(WriteFile(dir / "node/gres.conf", "Name=gpu File=" + dir / "gpu0\n"));
    Must(WriteFile(dir / "mgmt-check.sh", "{ pwd; env; echo end; } >" + dir.path().string() +
                                              "/$SLURM_JOB_NAME; exec sleep 600\n"));
    for (const char* node : {"p-1", "p-2"}) Join(node, "Feature=fixed Gres=gpu:1");
    Act(Action::kFence, {"p-2"});
  }

  void Gate(std::vector<std::string> nodes) {
    Do(SetReservations{kGate, {{.name = kGate, .nodes = std::move(nodes)}}});
  }

  static SubmitCheck Check(const std::string& run, const std::vector<std::string>& nodes,
                           const std::string& reservation = "") {
    SubmitCheck request{.partition = "fixed-healthcheck", .reservation = reservation};
    request.check.set_run(run);
    request.check.mutable_nodes()->Assign(nodes.begin(), nodes.end());
    request.check.set_gpus_per_node(1);
    request.check.set_limit_seconds(600);
    return request;
  }

  bool Runs(const std::string& run) const {
    return Eventually([&] { return Read("mgmt-check-" + run).ends_with("end\n"); }, kSlowestStart);
  }

  bool Ends(uint32_t job) {
    return Eventually([&] { return !Job(job); });
  }

  std::map<std::string, ListedReservation> Reservations() const {
    return Must(ListReservations(Commands(settings())));
  }
};

TEST_CASE("Only our checks run on a node at the gate, through updates and restarts", "[health]") {
  GatedSlurm slurm(
      "PreemptType=preempt/partition_prio\nPreemptMode=CANCEL\n"
      "PartitionName=DEFAULT MaxTime=5");
  slurm.Client({"scontrol", "create", "ReservationName=site", "Nodes=p-1", "Users=" + OwnUserName(),
                "StartTime=now+86400", "Duration=60"});
  slurm.Gate({"p-1", "gone"});
  CHECK((slurm.Node("p-1").reserved && slurm.Node("p-1").drain && !slurm.Node("p-2").reserved));
  CHECK(slurm.Node("p-1").reservation == kGate);
  CHECK(slurm.Reservations().at(kGate).end > absl::Now() + absl::Hours(24 * 400));

  const uint32_t on_gate = slurm.Submit("touch intruder; sleep 600", {"--nodelist=p-1"});
  const uint32_t on_both = slurm.Submit("touch intruder; sleep 600", {"--nodes=2"});
  slurm.Act(Action::kUnfence, {"p-1", "p-2"});
  slurm.Gate({"p-1", "p-2"});
  slurm.Gate({"p-1"});
  SlurmModel model = CheckedModel();
  model.partitions.push_back({.name = "second", .permanent_types = {"other"}});
  CHECK(slurm.Configure(model) == SlurmAction::kReconfigure);
  CHECK(slurm.Node("p-1").reserved);
  Must(slurm.RestartSlurmctld());
  CHECK(slurm.Node("p-1").reserved);

  // It goes ahead of the users' jobs, with a partner from outside.
  setenv("SBATCH_PARTITION_OF_THE_DAEMON", "secret", 1);
  const SubmitCheck pair = slurm.Check("pair", {"p-2", "p-1"}, kGate);
  const uint32_t job = slurm.Do(pair).job;
  unsetenv("SBATCH_PARTITION_OF_THE_DAEMON");
  slurm.ReplaceProvider();
  CHECK(slurm.Do(pair).job == job);
  INFO(slurm.Log());
  REQUIRE(slurm.Runs("pair"));
  const std::string surroundings = slurm.Read("mgmt-check-pair");
  CHECK(surroundings.starts_with("/\n"));
  CHECK_CONTAINS(surroundings, "CUDA_VISIBLE_DEVICES=0\n");
  CHECK_CONTAINS(surroundings, "SLURM_JOB_CPUS_PER_NODE=2(x2)\n");
  CHECK(!absl::StrContains(surroundings, "secret"));
  CHECK(slurm.Job(job).value().check_run == "pair");
  CHECK_CONTAINS(slurm.Client({"scontrol", "show", "job", absl::StrCat(job)}), "Requeue=0");
  CHECK(slurm.Job(on_gate).value().state == JobState::kPending);
  CHECK(!std::filesystem::exists(slurm.dir / "intruder"));

  slurm.Client({"scancel", absl::StrCat(on_both)});
  slurm.Gate({});
  CHECK(!slurm.Node("p-1").reserved);
  CHECK(slurm.Job(job).value_or(SlurmJob{}).state != JobState::kRunning);
  CHECK(slurm.Reaches(on_gate, JobState::kRunning));
  CHECK(slurm.Reservations().size() == 1);
  CHECK(slurm.Reservations().at("site").nodes == std::vector<std::string>{"p-1"});
}

TEST_CASE("A routine check gives way, and its partition comes and goes freely", "[health]") {
  GatedSlurm slurm("PreemptType=preempt/partition_prio\nPreemptMode=CANCEL");
  slurm.Act(Action::kUnfence, {"p-1", "p-2"});
  CHECK(slurm.Refused(slurm.Check("lost", {"p-9"})).kind == Failure::Kind::kInvalid);
  CHECK(slurm.Refused(slurm.Check("a,b", {"p-1"})).kind == Failure::Kind::kInvalid);
  const uint32_t routine = slurm.Do(slurm.Check("routine", {"p-1"})).job;
  REQUIRE(slurm.Runs("routine"));
  const uint32_t first = slurm.Submit("sleep 600", {"--nodelist=p-1", "--exclusive"});
  CHECK(slurm.Ends(routine));
  REQUIRE(slurm.Reaches(first, JobState::kRunning));

  const uint32_t waiting = slurm.Submit("true", {"--nodes=2", "--exclusive"});
  const uint32_t held = slurm.Submit("true", {"--hold"});
  CHECK(Eventually([&] { return slurm.Job(waiting).value().waits_for_nodes; }));
  CHECK(!slurm.Job(held).value().waits_for_nodes);

  uint32_t namesake = 0;
  if (geteuid() == 0) {
    namesake = slurm.Submit("true", {"--hold", "--uid=1", "--job-name=mgmt-check-next"});
    CHECK(slurm.Job(namesake).value().check_run.empty());
  } else {
    WARN("skipped: only root can submit another user's job");
  }
  const uint32_t next = slurm.Do(slurm.Check("next", {"p-1"})).job;
  CHECK(next != namesake);
  for (int repeat = 0; repeat < 2; ++repeat) slurm.Do(CancelCheck{"next"});
  CHECK(!slurm.Job(next));
  CHECK((namesake == 0 || slurm.Job(namesake)));

  slurm.Do(slurm.Check("last", {"p-1"}));
  SlurmModel model = CheckedModel();
  model.partitions[0].checked_types.clear();
  CHECK(slurm.Configure(model) == SlurmAction::kReconfigure);
  CHECK(slurm.Node("p-1").partitions == "train");
  CHECK(slurm.Reaches(first, JobState::kRunning));
  CHECK(slurm.Job(waiting));
}

TEST_CASE("A maintenance window lets short jobs in, and ends none that runs", "[health]") {
  GatedSlurm slurm;
  slurm.Act(Action::kUnfence, {"p-1"});
  const auto window = [&](const std::string& name, absl::Duration lead) {
    const absl::Time start = absl::FromUnixSeconds(absl::ToUnixSeconds(absl::Now() + lead));
    const SetReservations::Reservation one{name, {"p-1", "p-2"}, start, start + absl::Hours(2)};
    slurm.Do(SetReservations{"mgmt-maintenance", {one}});
    return start;
  };
  window("mgmt-maintenance.a", absl::Hours(5));
  const absl::Time start = window("mgmt-maintenance.a", absl::Hours(1));
  CHECK(slurm.Reservations().at("mgmt-maintenance.a").start == start);
  CHECK(slurm.Reservations().at("mgmt-maintenance.a").end == start + absl::Hours(2));
  CHECK(!slurm.Node("p-1").reserved);
  const uint32_t too_long = slurm.Submit("true", {"--time=120"});
  const uint32_t brief = slurm.Submit("touch brief; sleep 600", {"--time=30"});
  CHECK(Eventually([&] { return std::filesystem::exists(slurm.dir / "brief"); }, kSlowestStart));

  slurm.Gate({"p-1"});
  window("mgmt-maintenance.b", absl::ZeroDuration());
  CHECK(slurm.Node("p-2").reserved);
  CHECK(slurm.Node("p-1").reservation == kGate);
  CHECK(slurm.Reservations().size() == 2);
  CHECK(slurm.Job(brief).value().state == JobState::kRunning);
  slurm.Client({"scancel", absl::StrCat(brief)});
  slurm.Do(slurm.Check("admit", {"p-1"}, kGate));
  CHECK(slurm.Runs("admit"));
  slurm.Client({"scontrol", "create", "ReservationName=mgmt-maintenance", "Nodes=p-1",
                "Users=" + OwnUserName(), "StartTime=now+86400", "Duration=60", "Flags=MAINT"});
  const uint32_t by_hand = slurm.Submit("true", {"--hold", "--reservation=mgmt-maintenance.b"});
  CHECK_CONTAINS(slurm.Refused(SetReservations{"mgmt-maintenance"}).message, "in use");
  CHECK(slurm.Job(by_hand));
  slurm.Client({"scancel", absl::StrCat(by_hand)});
  slurm.Do(SetReservations{"mgmt-maintenance"});
  CHECK(slurm.Reservations().contains("mgmt-maintenance"));
  CHECK((slurm.Node("p-1").reserved && !slurm.Node("p-2").reserved));
  CHECK(slurm.Job(too_long).value().state == JobState::kPending);
  CHECK(slurm.Refused(SetReservations{"site"}).kind == Failure::Kind::kInvalid);
}

TEST_CASE("A faulty node's jobs are interrupted, and it is taken over from Slurm", "[health]") {
  GatedSlurm slurm;
  slurm.Act(Action::kUnfence, {"p-1"});
  const uint32_t again = slurm.Submit("echo up >>again; exec sleep 600");
  REQUIRE(Eventually([&] { return slurm.Read("again") == "up\n"; }));
  slurm.Do(InterruptJobs{{again}, "p-2"});
  CHECK(slurm.Job(again).value().state == JobState::kRunning);
  slurm.Do(InterruptJobs{{again, 999}, "p-1"});
  // Slurm's own delay is two minutes.
  REQUIRE(Eventually([&] { return slurm.Read("again") == "up\nup\n"; }, absl::Seconds(100)));
  slurm.Client({"scancel", absl::StrCat(again)});

  const uint32_t stays =
      slurm.Submit("trap 'echo told >>stays' USR1; echo up >stays; while :; do sleep 0.1; done",
                   {"--no-requeue"});
  REQUIRE(Eventually([&] { return slurm.Read("stays") == "up\n"; }));
  slurm.Do(InterruptJobs{{stays}, "p-1"});
  CHECK(slurm.Refused(InterruptJobs{{stays}, "p-1", "NOPE"}).kind == Failure::Kind::kInvalid);
  slurm.Do(InterruptJobs{{stays}, "p-1", "USR1"});
  CHECK(Eventually([&] { return slurm.Read("stays") == "up\ntold\n"; }));

  for (const auto& [given, shown] :
       std::map<std::string, std::string>{{"Kill task failed (JobId=3)", "mgmt: health"},
                                          {"Not responding", "mgmt: health"},
                                          {"bad fan", "bad fan"}}) {
    slurm.Client({"scontrol", "update", "NodeName=p-2", "State=DOWN", "Reason=" + given});
    slurm.Act(Action::kTakeOver, {"p-2"}, "health");
    CHECK(slurm.Node("p-2").reason == shown);
    slurm.Act(Action::kResume, {"p-2"});
  }
}

TEST_CASE("Check partitions yield to the site's, and never outrank a user's job") {
  const auto lines = [](const std::string& site) {
    return CheckPartitionLines(CheckedModel(), {.statements = Must(ParseStatements("", site))});
  };
  CHECK(lines("") ==
        "\nPartitionName=fixed-healthcheck Nodes=fixed PriorityTier=0 Default=NO Hidden=YES "
        "RootOnly=YES\nPartitionName=mgmt-gate Nodes=fixed PriorityTier=1 Default=NO Hidden=YES "
        "RootOnly=YES\n");
  const std::string adopted = lines("PartitionName=fixed-healthcheck Nodes=fixed PriorityTier=0");
  CHECK(adopted.starts_with("\nPartitionName=mgmt-gate Nodes=fixed PriorityTier=1 "));
  CHECK_CONTAINS(lines("PartitionName=DEFAULT PriorityTier=9\nPartitionName=a PriorityTier=4"),
                 "mgmt-gate Nodes=fixed PriorityTier=4 ");
}

TEST_CASE("A cancellation overtakes submissions, but not that of its own run") {
  std::promise<void> begun;
  std::promise<void> go;
  std::promise<void> done;
  std::string order;
  Worker worker([&](const std::vector<Task>& batch) {
    const auto* cancel = std::get_if<CancelCheck>(&batch.at(0).effect);
    order += cancel ? "-" + cancel->run : "+" + std::get<SubmitCheck>(batch[0].effect).check.run();
    if (order == "+a") {
      begun.set_value();
      go.get_future().wait();
    }
    if (order.size() == 8) done.set_value();
  });
  worker.Add({GatedSlurm::Check("a", {})});
  begun.get_future().wait();
  worker.Add({GatedSlurm::Check("b", {})});
  worker.Add({CancelCheck{"b"}});
  worker.Add({CancelCheck{"a"}});
  go.set_value();
  done.get_future().wait();
  CHECK(order == "+a-a+b-b");
}

}  // namespace
}  // namespace mgmt::slurm
