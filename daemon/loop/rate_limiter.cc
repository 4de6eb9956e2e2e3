#include "daemon/loop/rate_limiter.h"

#include <algorithm>

namespace mgmt {
namespace {

constexpr double kSlowestRate = 1;
constexpr double kSafeShare = 0.9;
// For each answer, so the rate grows by about a twentieth each second.
constexpr double kGrowth = 0.05;
// A throttle this long ago says nothing about now.
constexpr absl::Duration kThrottleMemory = absl::Minutes(1);
constexpr absl::Duration kBurst = absl::Milliseconds(250);
constexpr absl::Duration kLongestQuiet = absl::Seconds(60);

}  // namespace

RateLimiter::RateLimiter(double calls_per_second)
    : ceiling_(calls_per_second), rate_(calls_per_second) {}

absl::Time RateLimiter::ready_at() const { return std::max(paid_until_ - kBurst, quiet_until_); }

void RateLimiter::Take(absl::Time now) {
  paid_until_ = std::max(paid_until_, now) + absl::Seconds(1 / rate_);
}

double RateLimiter::AnsweredInLastSecond(absl::Time now) {
  while (!answers_.empty() && answers_.front() <= now - absl::Seconds(1)) answers_.pop_front();
  return static_cast<double>(answers_.size());
}

void RateLimiter::Answered(absl::Time now) {
  answers_.push_back(now);
  throttles_in_a_row_ = 0;
  // Answers to a burst can arrive after its throttles, and show that the cut went too deep.
  const double proven = kSafeShare * AnsweredInLastSecond(now);
  rate_ = now - throttled_at_ > kThrottleMemory ? ceiling_ : std::max(proven, rate_ + kGrowth);
  rate_ = std::min(rate_, ceiling_);
}

void RateLimiter::Throttled(absl::Time sent_at, absl::Time now, double jitter) {
  // Calls that were already under way count as one throttle.
  if (sent_at < throttled_at_) return;
  throttled_at_ = now;
  const double passed = std::min(rate_, AnsweredInLastSecond(now));
  rate_ = std::min(ceiling_, std::max(kSlowestRate, kSafeShare * passed));
  paid_until_ = now + kBurst;
  const absl::Duration quiet = absl::Milliseconds(100) * (1 << std::min(throttles_in_a_row_++, 10));
  quiet_until_ = now + std::min(quiet, kLongestQuiet) * (0.5 + jitter / 2);
}

}  // namespace mgmt
