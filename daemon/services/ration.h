// Bounds the cloud calls that readers can cause, so that they cannot use up the cloud's rate limit.
#pragma once

#include <deque>
#include <functional>
#include <mutex>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace mgmt {

// One request at a time, and a few in any minute. Thread-safe.
class Ration {
 public:
  static constexpr size_t kPerMinute = 6;

  // Runs `work`, or gives RESOURCE_EXHAUSTED at once.
  absl::Status Spend(absl::Time now, const std::function<absl::Status()>& work);

 private:
  absl::Status Admit(absl::Time now);

  std::mutex mutex_;
  bool running_ = false;
  std::deque<absl::Time> starts_;
};

}  // namespace mgmt
