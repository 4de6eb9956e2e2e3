// Behaviour that takes minutes or hours, in the simulation's virtual time.
#include "tests/simulation/world.h"
#include "tests/support/testing.h"

namespace mgmt::simulation {
namespace {

using End = SlurmWorld::Job::End;

// One queue with nodes n-1 and up.
struct Site : World {
  explicit Site(int nodes = 20, const std::vector<std::string>& zones = {"a"}) : World(1, false) {
    sections.queues = {QueueOf("q", 30, 300)};
    sections.types = {OnDemandType("n", "q", nodes, zones)};
    Begin(sections);
  }

  uint32_t Job(int size, absl::Duration runtime) {
    return Submit("q", {.size = size, .runtime = runtime});
  }
  void AwaitRunning(uint32_t job, absl::Duration limit = absl::Minutes(5)) {
    REQUIRE(RunUntil([&] { return slurm.jobs().at(job).state.state == SlurmJob::State::kRunning; },
                     limit));
  }
  void Settle() {
    RunUntil([&] { return Unsettled().empty(); }, absl::Hours(8));
    CAPTURE(journal.violation, Unsettled());
    CHECK(journal.violation.empty());
    CHECK(Unsettled().empty());
  }
  std::string Orphan(const std::string& node, bool on_demand = true) {
    return cloud.Plant({.controller_id = kControllerId,
                        .machine = "old-" + node,
                        .node = node,
                        .on_demand = on_demand},
                       sections.types[0].offers(0));
  }
  bool IsLive(const std::string& id) const { return cloud.records().at(id).instance.live(); }

  Sections sections{.has_queues = true};
};

TEST_CASE("A launch whose reply was lost is found by its tag after its token has expired") {
  Site site;
  site.cloud.faults.lose_reply = 100;
  const uint32_t job = site.Job(1, absl::Seconds(10));
  REQUIRE(site.RunUntil([&] { return !site.cloud.Live().empty(); }, absl::Minutes(1)));
  site.host.Kill();
  site.cloud.faults = {};
  site.cloud.ForgetTokens();
  site.RunFor(absl::Seconds(30));
  site.host.Start();
  site.Settle();
  CHECK(site.cloud.records().size() == 1);
  CHECK(site.slurm.jobs().at(job).requeues == 0);
}

TEST_CASE("A request that a day-long outage made pointless launches nothing") {
  Site site;
  site.cloud.faults.reject_credentials = 100;
  const uint32_t job = site.Job(1, absl::Seconds(10));
  site.RunFor(absl::Seconds(10));
  REQUIRE(site.host.snapshot()->view.All<v1::Machine>().size() == 1);
  site.host.Kill();
  site.slurm.Cancel(job);
  site.cloud.faults = {};
  site.RunFor(absl::Hours(25));
  site.host.Start();
  site.Settle();
  CHECK(site.cloud.records().empty());
}

TEST_CASE("A node is not used again until a slow termination is confirmed, across a restart") {
  Site site(1);
  site.cloud.faults.termination_time = absl::Minutes(5);
  site.Job(1, absl::Seconds(1));
  REQUIRE(site.RunUntil([&] { return site.host.events["Terminating"] == 1; }, absl::Minutes(5)));
  site.host.Kill();
  site.host.Start();
  const uint32_t next = site.Job(1, absl::Seconds(60));
  site.RunFor(absl::Minutes(4));
  CHECK(site.cloud.records().size() == 1);
  site.AwaitRunning(next, absl::Minutes(2));
  site.Settle();
}

TEST_CASE("An instance that vanishes at a termination with no answer holds its node only briefly") {
  Site site(1);
  site.AwaitRunning(site.Job(1, absl::Minutes(3)));
  site.cloud.faults.hide_ended = true;
  site.cloud.faults.termination_time = absl::ZeroDuration();
  site.RunFor(absl::Minutes(2));
  site.cloud.faults.lose_reply = 100;
  const auto has_ended = [&] { return !site.cloud.records().begin()->second.instance.live(); };
  REQUIRE(site.RunUntil(has_ended, absl::Minutes(10)));
  site.cloud.faults.lose_reply = 0;
  site.AwaitRunning(site.Job(1, absl::Seconds(60)), absl::Minutes(4));
  CHECK(site.host.events["Forgotten"] == 1);
  site.cloud.faults.hide_ended = false;
  site.Settle();
}

TEST_CASE("Idle polling costs pages, not nodes") {
  Site site(1000);
  site.host.calls_per_second = 1000;
  site.host.Kill();
  site.host.Start();
  site.cloud.page_size = 500;
  site.AwaitRunning(site.Job(1000, absl::Hours(1)));
  const int before = site.cloud.calls;
  site.RunFor(absl::Minutes(10));
  CHECK(site.cloud.calls - before <= 12);
}

TEST_CASE("An orphan is swept after its grace, and a stray of another kind is only reported") {
  Site site;
  const std::string orphan = site.Orphan("n-3");
  const std::string permanent = site.Orphan("n-4", false);
  site.RunFor(absl::Minutes(5));
  CHECK(site.IsLive(orphan));
  site.RunFor(absl::Minutes(3));
  CHECK(!site.IsLive(orphan));
  site.RunFor(absl::Hours(1));
  CHECK(site.IsLive(permanent));
}

TEST_CASE("No orphan is swept while Slurm does not answer, or while its node has a job") {
  Site site;
  site.AwaitRunning(site.Job(1, absl::Hours(1)));
  const std::string twin = site.Orphan("n-1");
  const std::string other = site.Orphan("n-9");
  site.faults.slurm_down = true;
  site.RunFor(absl::Minutes(20));
  CHECK(site.IsLive(other));
  site.faults = {};
  site.RunFor(absl::Minutes(20));
  CHECK(!site.IsLive(other));
  CHECK(site.IsLive(twin));
  site.Settle();
}

TEST_CASE("The sweep does not race a launch, however slow listings and Slurm are") {
  Site site;
  site.faults.slow_slurm = site.cloud.faults.slow_call = 100;
  site.cloud.faults.lose_reply = 50;
  site.AwaitRunning(site.Job(4, absl::Minutes(30)), absl::Minutes(30));
  site.RunFor(absl::Minutes(20));
  CHECK(site.host.events["Swept"] == 0);
  CHECK(site.cloud.Live().size() == 4);
}

TEST_CASE("The sweep stops at a fifth of the fleet, says so, and goes on later") {
  Site site(100);
  for (int i = 1; i <= 100; ++i) site.Orphan(absl::StrCat("n-", i));
  site.RunFor(absl::Minutes(14));
  CHECK(site.cloud.Live().size() == 80);
  CHECK(site.host.events["SweepBraked"] == 1);
  site.Settle();
}

TEST_CASE("An instance that listings leave out is neither replaced nor ended") {
  Site site;
  const uint32_t job = site.Job(3, absl::Hours(1));
  site.AwaitRunning(job);
  site.cloud.faults.omit_from_listing = 100;
  site.CutOffAgents();
  site.RunFor(absl::Minutes(50));
  CHECK(site.cloud.Live().size() == 3);
  site.cloud.faults = {};
  site.faults = {};
  site.Settle();
  CHECK(site.slurm.jobs().at(job).requeues == 0);
}

TEST_CASE("A shortage's cool-down grows, survives restarts, and ends when a probe succeeds") {
  Site site;
  site.cloud.faults.capacity["a"] = 0;
  const uint32_t job = site.Job(1, absl::Seconds(60));
  for (int minute = 0; minute < 35; ++minute) {
    site.RunFor(absl::Minutes(1));
    site.host.Kill();
    site.host.Start();
  }
  // At 0, 0.5, 1.5, 3.5, 7.5, 15.5 and 25.5 minutes.
  CHECK(site.journal.met["no capacity"] == 7);
  CHECK_CONTAINS(site.slurm.jobs().at(job).comment, "no capacity for shape-n in a");
  site.cloud.faults = {};
  site.AwaitRunning(job, absl::Minutes(2));
  CHECK(site.host.snapshot()->view.All<v1::Shortage>().empty());
}

TEST_CASE("An open breaker probes with one node, ever more rarely, and closes by itself") {
  Site site;
  site.faults.fail_set_up = 100;
  const uint32_t job = site.Job(1, absl::Seconds(60));
  site.RunFor(absl::Minutes(35));
  // Three to open it, then probes after 2, 4, 8 and 16 minutes.
  CHECK(site.cloud.records().size() == 7);
  CHECK(site.slurm.jobs().at(job).requeues == 1);
  site.faults = {};
  site.Settle();
  CHECK(site.slurm.jobs().at(job).end == End::kCompleted);
}

TEST_CASE("A job that is tied to a full place by an idle node moves as a whole") {
  Site site(20, {"a", "b"});
  site.AwaitRunning(site.Job(1, absl::Seconds(5)));
  site.RunFor(absl::Seconds(10));
  site.cloud.faults.capacity["a"] = 1;
  const uint32_t job = site.Job(4, absl::Seconds(60));
  site.AwaitRunning(job, absl::Minutes(1));
  for (const std::string& node : site.slurm.jobs().at(job).state.nodes) {
    CHECK(site.cloud.records().at(site.slurm.nodes().at(node).instance).offer.zone() == "b");
  }
  site.Settle();
}

TEST_CASE("A try in the preferred place costs the nodes in a fallback's place nothing") {
  Site site(20, {"a", "b"});
  site.cloud.faults.capacity["a"] = 0;
  site.AwaitRunning(site.Job(3, absl::Hours(1)));
  site.RunFor(absl::Minutes(2));
  site.cloud.faults.slow_call = 100;
  if (GENERATE(false, true)) site.cloud.faults.capacity.clear();
  site.AwaitRunning(site.Job(1, absl::Minutes(10)), absl::Minutes(10));
  site.RunFor(absl::Minutes(1));
  for (const char* node : {"n-1", "n-2", "n-3"}) CHECK(!site.slurm.nodes().at(node).state.drain);
}

TEST_CASE("A stray that may not be ended and a drained node hold up no job") {
  Site site;
  const std::string stuck = site.Orphan("n-1", false);
  site.DrainByHand("n-2");
  const uint32_t job = site.Job(5, absl::Seconds(5));
  site.AwaitRunning(job, absl::Minutes(1));
  CHECK(site.IsLive(stuck));
}

TEST_CASE("With every hook lost, a job runs and the cluster goes back to zero") {
  Site site;
  site.faults.lose_hook = 100;
  const uint32_t job = site.Job(6, absl::Seconds(5));
  site.AwaitRunning(job, absl::Seconds(45));
  site.Settle();
  CHECK(site.cloud.records().size() == 6);
}

TEST_CASE("A dropped agent stream leads to a look at the instance within ten seconds") {
  Site site;
  const uint32_t job = site.Job(2, absl::Hours(1));
  site.AwaitRunning(job);
  site.cloud.End(site.cloud.Live().front());
  CHECK(site.RunUntil([&] { return site.slurm.jobs().at(job).requeues == 1; }, absl::Seconds(10)));
  site.AwaitRunning(job, absl::Seconds(30));
}

}  // namespace
}  // namespace mgmt::simulation
