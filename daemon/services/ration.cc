#include "daemon/services/ration.h"

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace mgmt {

absl::Status Ration::Spend(absl::Time now, const std::function<absl::Status()>& work) {
  RETURN_IF_ERROR(Admit(now));
  const absl::Cleanup release = [this] {
    const std::scoped_lock lock(mutex_);
    running_ = false;
  };
  return work();
}

absl::Status Ration::Admit(absl::Time now) {
  const std::scoped_lock lock(mutex_);
  while (!starts_.empty() && starts_.front() + absl::Minutes(1) <= now) starts_.pop_front();
  if (!running_ && starts_.size() < kPerMinute) {
    running_ = true;
    starts_.push_back(now);
    return absl::OkStatus();
  }
  const absl::Duration wait =
      starts_.size() < kPerMinute ? absl::Seconds(1) : starts_.front() + absl::Minutes(1) - now;
  return absl::ResourceExhaustedError(
      absl::StrCat("this asks the cloud, and all who are no administrators share ", kPerMinute,
                   " such requests a minute, one at a time; try again in ",
                   absl::FormatDuration(absl::Ceil(wait, absl::Seconds(1)))));
}

}  // namespace mgmt
