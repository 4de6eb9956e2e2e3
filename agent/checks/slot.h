// One probe over time: when it is due, and what of its findings counts.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "agent/checks/probes.h"

namespace mgmt::agent::checks {

// What is not right this long after a boot will not come right.
inline constexpr double kBootSeconds = 20 * 60;

struct Outcome {
  // Nothing if the hint was as before, so that the probe did not run.
  std::optional<Findings> findings;
  std::string hint;
  double uptime = 0;
  absl::Time started;
  absl::Time ended;
};

class Slot {
 public:
  // Makes it due, with a new probe or the same. Its findings stay until that has run.
  void Renew(const Probe& probe, const Host& host);

  absl::Time due() const { return due_; }
  // Whether it must run at that time, whatever its hint says.
  bool MustRun(absl::Time now) const { return now >= run_due_; }

  // False if it wants a second look, and has kept the outcome to itself.
  bool Take(Outcome outcome);
  // For a run that has passed the probe's limit.
  void TakeHang();

  const Probe& probe() const { return probe_; }
  const std::string& hint() const { return hint_; }
  const Findings& findings() const { return findings_; }

 private:
  void Settle(Findings& findings, const Outcome& outcome);
  const v1::Finding* Known(const v1::Finding& finding) const;
  void Schedule(const Outcome& outcome);

  Probe probe_;
  absl::Duration interval_;
  absl::Duration grace_;
  Findings findings_;
  std::string hint_;
  absl::Time due_;
  absl::Time run_due_;
  // Once all has been well, the boot excuses nothing.
  bool has_passed_ = false;
  // Whether a run after the boot has had no finding.
  bool has_understood_ = false;
  bool is_second_look_ = false;
  absl::Time unsettled_since_ = absl::InfiniteFuture();
};

}  // namespace mgmt::agent::checks
