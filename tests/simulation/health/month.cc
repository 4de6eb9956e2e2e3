#include "tests/simulation/health/month.h"

#include "proto/health.h"
#include "reconcilers/health/care.h"
#include "reconcilers/health/requests.h"
#include "tests/simulation/health/fleet.h"

namespace mgmt::simulation {
namespace {

// Assumed rates. A lasting defect is one that only another host ends.
constexpr double kDefectsPerNodeDay = 0.0065;
constexpr int kLastingPercent = 20;
constexpr absl::Duration kSample = absl::Minutes(5);
constexpr int kSamplesADay = 288;
constexpr int kSamplesOfVisit = 48;
constexpr int kWaitingJobs = 3;

class Month {
 public:
  Month(uint64_t seed, int nodes, bool by_hand)
      : world_(seed, false), plan_(seed), nodes_(nodes), by_hand_(by_hand) {}

  MonthReport Run(int days) {
    Begin();
    double usable = 0;
    for (int sample = 0; sample < days * kSamplesADay && world_.journal.violation.empty();
         ++sample) {
      // The defects have chance of their own, so both kinds of month get the same ones.
      if (plan_.Between(1, 1'000'000) <= kDefectsPerNodeDay * nodes_ / kSamplesADay * 1'000'000) {
        BreakAnyHost(world_, plan_, kLastingPercent);
        ++report_.defects;
      }
      RunJobs();
      if (by_hand_) Visit(sample % kSamplesADay);
      world_.RunFor(kSample);
      usable += CountUsable();
    }
    report_.usable = usable / nodes_ / (days * kSamplesADay);
    for (const auto& [id, job] : world_.slurm.jobs()) {
      const bool cut_short = job.requeues > 0 || job.end == SlurmWorld::Job::End::kCancelled;
      report_.jobs += !job.check;
      report_.healthy_jobs_killed += !job.check && cut_short && !doomed_.contains(id);
    }
    for (const char* remedy : {"restart_service", "reset_gpu", "reboot", "replace"}) {
      report_.remedies[remedy] = world_.journal.met[remedy];
    }
    report_.most_in_repair = world_.most_in_repair;
    report_.violation = world_.journal.violation;
    return report_;
  }

 private:
  void Begin() {
    world_.cloud.boot_time = absl::Minutes(12);
    world_.check_time = absl::Minutes(4);
    world_.slurm_tick = absl::Seconds(10);
    v1::HealthSpec health;
    health.set_repair(by_hand_ ? "report" : "auto");
    BeginGpuFleet(world_, users_, v1::COMPUTE_CLUSTER, nodes_, health);
    // An administrator's order passes the brakes.
    if (by_hand_) world_.allowed_in_repair = nodes_;
    for (int hour = 0; CountUsable() < nodes_; ++hour) {
      if (hour == 24) return world_.journal.Violation("the cluster did not come up");
      world_.RunFor(absl::Hours(1));
    }
  }

  bool HasDefect(const SlurmWorld::Node& node, v1::Finding::Severity least) {
    return std::ranges::any_of(
        world_.defects[world_.cloud.records().at(node.instance).serial],
        [&](const Defect& each) { return each.finding().severity() >= least; });
  }

  int CountUsable() {
    return static_cast<int>(std::ranges::count_if(world_.slurm.nodes(), [&](const auto& entry) {
      const SlurmNode& state = entry.second.state;
      return !state.drain && !state.reserved && state.base != SlurmNode::Base::kDown &&
             !HasDefect(entry.second, v1::Finding::FAULT);
    }));
  }

  // The queue is never empty, and a job on a node with a fatal defect crashes.
  void RunJobs() {
    int waiting = 0;
    for (const SlurmJob& job : world_.slurm.ListJobs()) {
      if (!job.check_run.empty()) continue;
      waiting += job.state == SlurmJob::State::kPending;
      for (const std::string& node : job.nodes) {
        if (!HasDefect(world_.slurm.nodes().at(node), v1::Finding::FATAL)) continue;
        doomed_.insert(job.id);
        world_.slurm.Cancel(job.id);
      }
    }
    for (Timeline& random = world_.timeline; waiting < kWaitingJobs; ++waiting) {
      world_.Submit("q", {.size = std::min(nodes_ / 4, 1 << random.Between(0, 7)),
                          .runtime = absl::Hours(random.Between(1, 48))});
    }
  }

  void Visit(int sample_of_day) {
    if (sample_of_day >= kSamplesOfVisit) return;
    if (sample_of_day == 0) {
      visited_.clear();
      world_.host.snapshot()->view.All<v1::Machine>().ForEach([&](auto& name, auto& machine) {
        if (CareOf(machine).has_repair()) visited_.push_back(name);
      });
    }
    if (!visited_.empty()) world_.host.Submit(std::bind_front(OrderRepairs, visited_));
  }

  World world_;
  Users users_{world_};
  Timeline plan_;
  const int nodes_;
  const bool by_hand_;
  MonthReport report_;
  std::set<uint32_t> doomed_;
  std::vector<std::string> visited_;
};

}  // namespace

MonthReport RunMonth(uint64_t seed, int nodes, int days, bool by_hand) {
  return Month(seed, nodes, by_hand).Run(days);
}

}  // namespace mgmt::simulation
