// Rollouts, in the simulation's virtual time. Its rules refuse a swap or an end under a job, a job
// before a node's gate, and an open enrolment on a volume that has run jobs.
#include "reconcilers/requests.h"
#include "reconcilers/rollout/renewal.h"
#include "reconcilers/rollout/requests.h"
#include "tests/reconcilers/estate.h"

namespace mgmt::simulation {
namespace {

// The cluster c has GPUs, and nodes from the image "image".
struct RollingSite : Estate {
  RollingSite(v1::Form form, int size) {
    holds_gate = true;
    v1::PermanentCluster cluster = Cluster(form, size);
    cluster.mutable_blueprint()->mutable_hardware()->set_gpus(8);
    users.Create(cluster);
    Settle();
  }

  const View& Now() { return (snapshot = host.snapshot())->view; }
  v1::Rollout Rollout() { return Now().All<v1::Rollout>().Get("c"); }

  absl::Status Request(const std::function<absl::StatusOr<v1::Rollout>(Context&)>& request) {
    absl::Status status = absl::UnknownError("it was not decided");
    host.Submit([&](Context& context) { return status = request(context).status(); });
    RunFor(absl::Milliseconds(1));
    return status;
  }

  // Declares the image, and lets every node that there is be replaced.
  v1::Rollout::Spec Aim(const std::string& image, bool replace) {
    users.ChangeImage("c", image);
    RunFor(absl::Milliseconds(1));
    for (const std::string& id : cloud.Live()) {
      if (replace) wishes.ended.insert(MachineOf(id));
    }
    v1::Rollout::Spec spec;
    *spec.mutable_goal() = DiskOf(Now().All<v1::PermanentCluster>().Get("c").blueprint().offer());
    spec.set_replace(replace);
    return spec;
  }

  void Start(const std::string& image, bool replace = false, int batch = 0) {
    RolloutPlan plan{"c", Aim(image, replace)};
    plan.spec.set_canary(1);
    plan.spec.set_batch(batch);
    for (const std::string& id : cloud.Live()) plan.machines.push_back(MachineOf(id));
    testing::Must(Request(std::bind_front(StartRollout, plan)));
  }
  void Undo(bool replace = false) {
    testing::Must(Request(std::bind_front(UndoRollout, "c", Aim("image", replace))));
  }
  void Resume(const Resumption& how = {}) {
    testing::Must(Request(std::bind_front(ResumeRollout, "c", how)));
  }

  // Runs until the rollout no longer does, and gives its state and message.
  std::string Outcome() {
    RunUntil([&] { return Rollout().state() != v1::Rollout::RUNNING; }, absl::Hours(3));
    CAPTURE(journal.violation);
    REQUIRE(journal.violation.empty());
    return v1::Rollout::State_Name(Rollout().state()) + ": " + Rollout().message();
  }

  int Running(const std::string& image) const {
    return static_cast<int>(std::ranges::count_if(
        cloud.Live(), [&](const std::string& id) { return InstanceOf(id).image == image; }));
  }
  int Swaps() const {
    int swaps = 0;
    for (const auto& [id, record] : cloud.records()) swaps += record.swaps;
    return swaps;
  }

  void CheckEndsWithAllOn(const std::string& image, int size) {
    CHECK_CONTAINS(Outcome(), "FINISHED");
    Settle();
    CHECK(Running(image) == size);
    CHECK(InService() == size);
    Now().All<v1::Machine>().ForEach([&](const std::string&, const v1::Machine& machine) {
      CHECK(machine.spec().offer().image() == image);
      CHECK(!HasRenewal(machine));
    });
  }

  std::shared_ptr<const Snapshot> snapshot;
};

TEST_CASE("Each form is renewed once, a canary first, under jobs, crashes and lost replies") {
  const v1::Form form = GENERATE(EACH_FORM);
  const bool replace = GENERATE(false, true);
  // A swap is the same in each.
  if (!replace && form != v1::INSTANCES && form != v1::MEMORY_CLUSTERS) return;
  CAPTURE(form, replace);
  RollingSite site(form, 5);
  site.Start("new", replace, 2);
  site.cloud.faults.lose_reply = 20;
  std::vector<uint32_t> jobs;
  for (int step = 0; step < 1000 && !IsOver(site.Rollout()); ++step) {
    if (step % 3 == 0) {
      jobs.push_back(site.Submit("q", {.runtime = absl::Seconds(20), .requeueable = false}));
    }
    site.RunFor(site.timeline.Seconds(0.1, 8));
    if (step < 60) site.Restart();
    const v1::Rollout rollout = site.Rollout();
    const auto count = [&](v1::Rollout::Node::State state) {
      return std::ranges::count(rollout.nodes(), state, &v1::Rollout::Node::state);
    };
    const int out = count(v1::Rollout::Node::DONE) == 0 ? 1 : 2;
    REQUIRE(count(v1::Rollout::Node::RENEWING) + count(v1::Rollout::Node::VACANT) <= out);
    REQUIRE(site.InService() >= 5 - out);
  }
  site.cloud.faults = {};
  site.CheckEndsWithAllOn("new", 5);
  CHECK(site.Swaps() == (replace ? 0 : 5));
  CHECK(site.cloud.records().size() == (replace ? 10 : 5));
  CHECK(std::ranges::all_of(jobs, [&](uint32_t job) { return site.Completed(job); }));
}

TEST_CASE("A crash around any commit of a swap makes no second one") {
  using Crash = ControllerHost::Crash;
  RollingSite site(v1::INSTANCES, 3);
  site.Start("new");
  for (int step = 0; step < 3000 && !(site.host.running() && IsOver(site.Rollout())); ++step) {
    if (!site.host.running()) site.Restart();
    site.host.crash = site.timeline.Pick<Crash>({Crash::kNone, Crash::kNone, Crash::kBeforeCommit,
                                                 Crash::kAfterCommit, Crash::kAmongEffects});
    site.RunFor(absl::Seconds(1));
  }
  site.host.crash = Crash::kNone;
  site.Restart();
  site.CheckEndsWithAllOn("new", 3);
  CHECK(site.Swaps() == 3);
}

TEST_CASE("A bad image stops at the canary, costs no host, and is undone") {
  RollingSite site(v1::CLUSTER_NETWORK, 4);
  site.faulty_images = {{"faulty", Defect::Kind::kOffTheBus}, {"slow", Defect::Kind::kSlowGpu}};
  site.cloud.images["dead"] = CloudWorld::Image::kNeverBoots;
  const auto [image, cause] =
      GENERATE(table<std::string, std::string>({{"faulty", "failed its admission: xid"},
                                                {"slow", "failed its admission: allreduce"},
                                                {"dead", "did not boot within 30m"}}));
  CAPTURE(image);
  site.Start(image);
  CHECK_CONTAINS(site.Outcome(), "STOPPED: n-3 " + cause);
  site.RunFor(absl::Hours(2));
  CHECK(site.Running(image) == 1);
  CHECK(site.InService() == 3);
  site.Undo();
  site.CheckEndsWithAllOn("image", 4);
  CHECK(site.Swaps() == 2);
  CHECK(site.cloud.records().size() == 4);
  CHECK(site.host.events["Repairing"] == 0);
}

TEST_CASE("A replacement that fails its boot or its gate stops the rollout, which is undone") {
  RollingSite site(GENERATE(v1::INSTANCES, v1::CLUSTER_NETWORK), 3);
  site.faulty_images["faulty"] = Defect::Kind::kOffTheBus;
  site.cloud.images["dead"] = CloudWorld::Image::kNeverBoots;
  const std::string image = GENERATE("faulty", "dead");
  CAPTURE(image);
  site.Start(image, true);
  CHECK_CONTAINS(site.Outcome(), image == "dead" ? "ended before it was admitted: did not join"
                                                 : "failed its admission");
  site.RunFor(absl::Hours(2));
  CHECK(site.Running("image") == 2);
  site.Undo(true);
  site.CheckEndsWithAllOn("image", 3);
  CHECK(site.host.events["Repairing"] == 0);
}

TEST_CASE("A swap that the cloud will not do leaves the node in service, until another is tried") {
  RollingSite site(v1::INSTANCES, 2);
  site.cloud.images["new"] = GENERATE(CloudWorld::Image::kRefused, CloudWorld::Image::kRolledBack);
  site.Start("new");
  CHECK_CONTAINS(site.Outcome(), "was not swapped");
  site.Settle();
  CHECK(site.Running("image") == 2);
  CHECK(!site.Rollout().nodes(0).changed());
  site.cloud.images["new"] = CloudWorld::Image::kLacksShape;
  site.Resume();
  site.CheckEndsWithAllOn("new", 2);
}

TEST_CASE("A failure that is skipped goes to the ladder, and the next node is the canary") {
  RollingSite site(v1::INSTANCES, 3);
  site.Start("new", false, 3);
  const std::string canary = site.cloud.Live()[0];
  REQUIRE(site.RunUntil([&] { return site.Swaps() == 1; }, absl::Minutes(5)));
  REQUIRE(site.InstanceOf(canary).image == "new");
  site.RunFor(absl::Seconds(11));
  site.Break(canary, Defect::Kind::kSlowGpu, v1::REBOOT);
  CHECK_CONTAINS(site.Outcome(), "STOPPED");
  site.Resume({.skip_failed = true});
  site.RunFor(absl::Seconds(5));
  CHECK(site.Rollout().nodes(2).state() == v1::Rollout::Node::WAITING);
  site.CheckEndsWithAllOn("new", 3);
  CHECK(site.Swaps() == 3);
  CHECK(site.host.events["Repairing"] == 1);
}

TEST_CASE("Enrolment opens once a swap is done, for one new key from the machine's address") {
  RollingSite site(v1::INSTANCES, 1);
  const CloudWorld::Record& record = site.cloud.records().begin()->second;
  const std::string old_key = AgentKeyOf(record);
  const auto may_enrol = [&](const std::string& address, const std::string& key) {
    return MayEnrol(site.MachineOf(record.instance.id), address, key, site.Now()).ok();
  };
  site.cloud.boot_time = absl::Minutes(5);
  site.Start("new");
  REQUIRE(site.RunUntil([&] { return record.swaps == 1 || may_enrol(record.address, "other"); },
                        absl::Minutes(10)));
  CHECK(record.swaps == 1);
  site.RunFor(absl::Minutes(1));
  CHECK(may_enrol(record.address, "other"));
  CHECK(!may_enrol(record.address, old_key));
  CHECK(!may_enrol("10.0.0.99", "other"));
  site.CheckEndsWithAllOn("new", 1);
  CHECK(may_enrol(record.address, AgentKeyOf(record)));
  CHECK(!may_enrol(record.address, "other"));
  CHECK(!may_enrol(record.address, old_key));
}

TEST_CASE("A rollout takes idle nodes first, and waits for jobs, drains and both kinds of pause") {
  RollingSite site(v1::INSTANCE_POOL, 3);
  const uint32_t job = site.RunJob(1, absl::Hours(2));
  const std::string busy = site.slurm.jobs().at(job).state.nodes[0];
  const std::string held = busy == "n-4" ? "n-5" : "n-4";
  site.DrainByHand(held);
  site.SetPause(v1::Controller::TERMINATIONS);
  site.RunFor(absl::Minutes(1));
  site.Start("new");
  site.RunFor(absl::Minutes(10));
  CHECK(site.Swaps() == 0);
  CHECK(site.InService() == 2);
  site.SetPause(v1::Controller::RUNNING);
  site.RunFor(absl::Minutes(20));
  CHECK(site.Swaps() == 1);
  CHECK(site.slurm.nodes().at(busy).state.reason == "mgmt: rollout");
  testing::Must(site.Request(std::bind_front(PauseRollout, "c")));
  site.RunFor(absl::Hours(2));
  CHECK(site.Swaps() == 1);
  CHECK(site.InService() == 2);
  CHECK(site.Completed(job));
  site.Resume();
  site.RunFor(absl::Minutes(20));
  CHECK(site.Rollout().message() == "it waits for " + held + ": held or drained");
  site.ResumeByHand(held);
  site.CheckEndsWithAllOn("new", 3);
}

TEST_CASE("No host is given back while the cloud has none free, unless an administrator says so") {
  RollingSite site(GENERATE(v1::COMPUTE_CLUSTER, v1::MEMORY_CLUSTERS), 2);
  site.cloud.hosts = {{"fabric-a", 2}, {"shape-n", 2}};
  site.Start("new", true);
  site.RunFor(absl::Minutes(30));
  CHECK_CONTAINS(site.Rollout().message(), "no free host");
  CHECK(site.Running("image") == 2);
  CHECK(site.InService() == 2);
  site.Resume({.without_free_host = true});
  site.CheckEndsWithAllOn("new", 2);
}

TEST_CASE("A rollout stops when another image is declared, and a swap outlasts its cancellation") {
  RollingSite site(v1::INSTANCES, 3);
  site.Start("new");
  REQUIRE(site.RunUntil([&] { return site.host.events["Swapping"] == 1; }, absl::Minutes(1)));
  RolloutPlan other{"c"};
  CHECK_CONTAINS(site.Request(std::bind_front(StartRollout, other)).message(), "is under way");
  site.Aim("newer", false);
  CHECK_CONTAINS(site.Outcome(), "STOPPED: the declared image");
  CHECK(!site.Request(std::bind_front(ResumeRollout, "c", Resumption())).ok());
  testing::Must(site.Request(std::bind_front(CancelRollout, "c")));
  site.Settle();
  CHECK(site.Running("new") == 1);
  site.Undo();
  site.CheckEndsWithAllOn("image", 3);
  CHECK(site.Swaps() == 2);
}

TEST_CASE("An adopted node is refused a swap, and can be replaced") {
  RollingSite site(v1::INSTANCES, 0);
  site.users.Delete("c");
  site.Settle();
  site.users.Adopt(site.users.PlantStack(site.Cluster(v1::CLUSTER_NETWORK, 2)));
  site.Settle();
  site.holds_gate = false;
  const RolloutPlan plan{"c", site.Aim("new", false), {site.MachineOf(site.cloud.Live()[0])}};
  CHECK_CONTAINS(site.Request(std::bind_front(StartRollout, plan)).message(), "--by replacement");
  site.Start("new", true);
  site.CheckEndsWithAllOn("new", 2);
}

}  // namespace
}  // namespace mgmt::simulation
