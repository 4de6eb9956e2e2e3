// simulate FIRST LAST   runs these seeds, and stops at the first that breaks a rule
// simulate SEED         replays one, and prints all that happens
// With --permanent first, the seeds are those of permanent clusters.
#include <iostream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "tests/simulation/random_run.h"

namespace mgmt::simulation {
namespace {

// A shorter range may miss a fault by chance.
constexpr uint64_t kSeedsToMeetAll = 200;

int RunRange(bool permanent, uint64_t first, uint64_t last) {
  RunReport total;
  for (uint64_t seed = first; seed <= last; ++seed) {
    const RunReport report = (permanent ? RunPermanentSeed : RunSeed)(seed, first == last);
    if (!report.violation.empty()) {
      std::cout << "seed " << seed << " broke a rule: " << report.violation << std::endl;
      return 1;
    }
    total.nodes += report.nodes;
    total.jobs += report.jobs;
    total.instances += report.instances;
    total.faults += report.faults;
    for (const auto& [fault, count] : report.met) total.met[fault] += count > 0;
    if (seed % 1000 == 0)
      std::cout << "seeds " << first << " to " << seed << " passed" << std::endl;
  }
  const auto seeds = static_cast<double>(last - first + 1);
  std::cout << absl::StrFormat(
      "seeds %d to %d passed, averaging %.1f nodes, %.1f jobs, %.1f instances and %.1f faults\n",
      first, last, total.nodes / seeds, total.jobs / seeds, total.instances / seeds,
      total.faults / seeds);
  if (last - first + 1 < kSeedsToMeetAll) return 0;
  int failures = 0;
  for (const std::string& fault : permanent ? PermanentFaultNames() : FaultNames()) {
    if (total.met[fault] > 0) continue;
    std::cout << "no seed met the fault: " << fault << "\n";
    ++failures;
  }
  if ((permanent ? total.instances : total.nodes) < 20 * seeds || total.jobs < 30 * seeds ||
      total.faults < 10 * seeds) {
    std::cout << "the seeds must average 20 nodes or instances, 30 jobs and 10 faults\n";
    ++failures;
  }
  return failures > 0 ? 1 : 0;
}

}  // namespace
}  // namespace mgmt::simulation

int main(int argc, char** argv) {
  const bool permanent = argc > 1 && absl::string_view(argv[1]) == "--permanent";
  argc -= permanent;
  argv += permanent;
  uint64_t first = 0;
  uint64_t last = 0;
  if (argc < 2 || argc > 3 || !absl::SimpleAtoi(argv[1], &first) ||
      !absl::SimpleAtoi(argv[argc - 1], &last) || last < first) {
    std::cerr << "usage: simulate [--permanent] SEED | FIRST LAST\n";
    return 2;
  }
  return mgmt::simulation::RunRange(permanent, first, last);
}
