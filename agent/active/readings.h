// What the tools of the active checks print. A line counts only once it is ended, so that a cut
// one gives no smaller number.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"

namespace mgmt::agent::active {

// Of nccl-tests and rccl-tests, in GB/s.
struct CollectiveReading {
  // How many different ranks have shown up.
  int ranks = 0;
  // By message size, out of place.
  std::vector<std::pair<uint64_t, double>> bus_bandwidths;
  // Only of a run that has checked its values and whose rows agree with it.
  std::optional<double> average;
  bool wrong = false;
  // The line that tells of a failed call to CUDA, HIP or NCCL.
  std::string failure;
};
CollectiveReading ReadCollective(absl::string_view output);

// The average of perftest's row for this message size, in Gb/s or microseconds.
std::optional<double> ReadPerftest(absl::string_view output, uint64_t bytes);

struct Verdict {
  enum class Kind { kNone, kPassed, kFailed };
  Kind kind = Kind::kNone;
  // What has failed, or why there is no verdict, if the tool says.
  std::string detail;
};

Verdict ReadFryer(absl::string_view output);
// Of `dcgmi diag -j`, from DCGM 3 on. Only the named tests count.
Verdict ReadDiagnosis(absl::string_view output, const std::vector<std::string>& tests);
// Of the module gst.
Verdict ReadRvs(absl::string_view output, int gpus);

struct DriveReading {
  std::optional<double> mb_per_s;
  bool io_error = false;
};
DriveReading ReadFio(absl::string_view output);
DriveReading ReadDd(absl::string_view output);

// The interface of the default route with the lowest metric, from /proc/net/route. May be empty.
std::string ReadDefaultInterface(absl::string_view routes);

}  // namespace mgmt::agent::active
