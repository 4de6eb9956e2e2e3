// Weeks in the life of a busy GPU cluster whose hosts break at random.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace mgmt::simulation {

struct MonthReport {
  // Empty for a run that kept every rule.
  std::string violation;
  int defects = 0;
  int jobs = 0;
  // Those that ended early on nodes that were all healthy.
  int healthy_jobs_killed = 0;
  int most_in_repair = 0;
  // The share of GPU hours in which a node was healthy and open to jobs.
  double usable = 0;
  // By their lower-case names.
  std::map<std::string, int> remedies;
};

// With `by_hand` the ladder only reports, and an administrator comes once a day and sees each
// repair through.
MonthReport RunMonth(uint64_t seed, int nodes, int days, bool by_hand);

}  // namespace mgmt::simulation
