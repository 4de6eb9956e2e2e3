// When a reservation holds. It follows from the declaration alone, so that one which has ended is
// not made again.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "absl/time/time.h"
#include "mgmt/v1/accounting.pb.h"

namespace mgmt::slurm::accounting {

struct Window {
  absl::Time start;
  // InfiniteFuture for an unlimited one.
  absl::Time end;
};

struct Schedule {
  Window first;
  absl::TimeZone zone;
  // HOURLY, DAILY, WEEKDAY, WEEKEND or WEEKLY. Empty for once.
  std::string recurs;
  // It always lies as far ahead as `first` did at `declared_at`.
  bool floats = false;
  // Slurm or a user may end it early.
  bool perishable = false;
  absl::Time declared_at;
  // Whether `declared_at` makes a difference.
  bool anchored = false;

  // The first window that ends after `time`. For one that does not recur, its only one.
  Window EndingAfter(absl::Time time) const;
};

// `flags` are in normal form. `now` stands in for a missing declared_at.
Schedule ReadSchedule(
    const v1::AccountingReservation& reservation, const std::set<std::string>& flags,
    absl::Time now,
    const std::function<void(const std::string& key, const std::string& cause)>& refuse);

}  // namespace mgmt::slurm::accounting
