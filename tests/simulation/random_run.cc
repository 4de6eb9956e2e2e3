#include "tests/simulation/random_run.h"

#include "tests/simulation/storm.h"

namespace mgmt::simulation {
namespace {

constexpr double kStormSeconds = 400;
constexpr absl::Duration kLatestHook = absl::Seconds(125);
constexpr absl::Duration kTimeToSettle = absl::Hours(4);
constexpr absl::Duration kTimeToStayQuiet = absl::Minutes(6);

}  // namespace

std::vector<std::string> FaultNames() { return NamesOf(CommonFaults()); }

RunReport RunSeed(uint64_t seed, bool verbose) {
  World world(seed, verbose);
  Timeline& random = world.timeline;
  RandomiseSpeeds(world);
  world.Begin(RandomOnDemandSite(random));

  RunReport report{.jobs = random.Between(20, 44), .faults = random.Between(4, 20)};
  for (int i = 0; i < report.jobs; ++i) PlanJob(world, {"q1", "q2"}, kStormSeconds);
  for (int i = 0; i < report.faults; ++i) PlanFault(world, CommonFaults(), kStormSeconds);
  world.RunFor(absl::Seconds(kStormSeconds + 1) + kLongestFault);
  Calm(world);
  const absl::Time calm_at = world.timeline.now();

  if (!world.RunUntil([&] { return world.Unsettled().empty(); }, kTimeToSettle)) {
    world.journal.Violation("it did not settle: " + world.Unsettled());
  }
  // A late hook may still be on its way, and buy a machine for a moment.
  world.RunFor(std::max(calm_at + kLatestHook - world.timeline.now(), absl::Seconds(10)));
  world.RunUntil([&] { return world.Unsettled().empty(); }, kTimeToStayQuiet);
  const int changes = world.changes;
  world.RunFor(kTimeToStayQuiet);
  if (world.changes != changes)
    world.journal.Violation("it changed something after it had settled");

  FillReport(world, report);
  return report;
}

}  // namespace mgmt::simulation
