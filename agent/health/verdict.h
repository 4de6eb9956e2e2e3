// What the agent leaves for the job prolog to read.
#pragma once

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace mgmt::agent::health {

// In the agent's folder under /run. The first is there only while the node has a fault.
inline constexpr char kVerdictFile[] = "/verdict";
inline constexpr char kImexFile[] = "/imex.json";
inline constexpr char kHookLogFile[] = "/hooks.log";

struct Verdict {
  // Since when the node has had a fault, in whole seconds.
  absl::Time since;
  // One line.
  std::string reason;

  bool operator==(const Verdict&) const = default;
};

absl::Status WriteVerdict(const std::string& run_dir, const std::optional<Verdict>& verdict);

// Nothing unless the agent that wrote it still runs: no one else would take it back.
std::optional<Verdict> ReadVerdict(const std::string& run_dir);

}  // namespace mgmt::agent::health
