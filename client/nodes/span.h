#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"

namespace mgmt::client {

// The value of a --for.
inline absl::StatusOr<absl::Duration> ParseSpan(absl::string_view text, int most_days) {
  absl::Duration time;
  if (int days = 0; absl::ConsumeSuffix(&text, "d")) {
    if (absl::SimpleAtoi(text, &days)) time = absl::Hours(24) * days;
  } else if (!absl::ParseDuration(text, &time)) {
    time = absl::ZeroDuration();
  }
  if (time >= absl::Seconds(1) && time <= absl::Hours(24) * most_days) return time;
  return absl::InvalidArgumentError(
      absl::StrCat("expected a time from 1s to ", most_days, "d, such as 90m, 1h30m or 2d"));
}

}  // namespace mgmt::client
