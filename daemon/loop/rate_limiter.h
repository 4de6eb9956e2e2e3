// The call rate to one cloud service. It starts at a ceiling, drops to just under what the service
// let through when that throttles, and creeps back up.
#pragma once

#include <deque>

#include "absl/time/time.h"

namespace mgmt {

class RateLimiter {
 public:
  explicit RateLimiter(double calls_per_second);

  // When the next call may leave.
  absl::Time ready_at() const;
  void Take(absl::Time now);

  // For the reply to a call that left at `sent_at`. `jitter` is from 0 to 1.
  void Answered(absl::Time now);
  void Throttled(absl::Time sent_at, absl::Time now, double jitter);

 private:
  double AnsweredInLastSecond(absl::Time now);

  const double ceiling_;
  double rate_;
  // When the calls so far would have ended, had they left at exactly the rate.
  absl::Time paid_until_ = absl::InfinitePast();
  absl::Time throttled_at_ = absl::InfinitePast();
  absl::Time quiet_until_ = absl::InfinitePast();
  int throttles_in_a_row_ = 0;
  std::deque<absl::Time> answers_;
};

}  // namespace mgmt
