#include "agent/checks/slot.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "proto/health.h"

namespace mgmt::agent::checks {
namespace {

constexpr absl::Duration kSecondLookAfter = absl::Milliseconds(250);

bool IsSettling(const v1::Finding& finding) { return finding.severity() == v1::Finding::SETTLING; }

// For how many of a tool's time limits it may be wrong on a healthy host too: as an interface
// authenticates again, as the fabric comes up after a reset, and as the cloud's agent restarts.
int Patience(const v1::Finding& finding) {
  const std::string& check = finding.check();
  if (check == "oca_state") return 15;
  return check == "wpa_auth" || check == "fabric_manager" || check == "gpu_bandwidth" ||
         FaultKey(finding) == "nvlink down";
}

}  // namespace

void Slot::Renew(const Probe& probe, const Host& host) {
  has_understood_ = has_understood_ && probe.checks == probe_.checks;
  probe_ = probe;
  interval_ = Interval(host.order);
  grace_ = absl::Seconds(host.boundary.tool_seconds);
  due_ = run_due_ = absl::InfinitePast();
  unsettled_since_ = absl::InfiniteFuture();
  std::erase_if(findings_, [&](const v1::Finding& finding) {
    return !absl::c_linear_search(probe_.checks, finding.check());
  });
}

bool Slot::Take(Outcome outcome) {
  if (!outcome.findings) {
    due_ = std::min(run_due_, outcome.ended + interval_);
    return true;
  }
  Findings findings = *std::move(outcome.findings);
  std::erase_if(findings, [&](const v1::Finding& finding) {
    return !absl::c_linear_search(probe_.checks, finding.check());
  });
  Settle(findings, outcome);
  const bool has_new_fault = absl::c_any_of(
      findings, [&](const v1::Finding& finding) { return IsFault(finding) && !Known(finding); });
  if (!std::exchange(is_second_look_, false) && probe_.looks_twice && has_new_fault) {
    is_second_look_ = true;
    due_ = run_due_ = outcome.ended + kSecondLookAfter;
    return false;
  }
  for (v1::Finding& finding : findings) {
    if (probe_.quotes && Known(finding)) finding.set_message(Known(finding)->message());
  }
  findings_ = std::move(findings);
  hint_ = outcome.hint;
  Schedule(outcome);
  return true;
}

void Slot::TakeHang() {
  const std::string& check = probe_.checks.front();
  std::erase_if(findings_, [](const v1::Finding& finding) { return finding.code() == "hung"; });
  findings_.push_back(Found(check, "hung", probe_.if_hung, "the check hangs in the kernel"));
  run_due_ = absl::InfinitePast();
}

void Slot::Settle(Findings& findings, const Outcome& outcome) {
  has_understood_ = has_understood_ || (findings.empty() && outcome.uptime >= kBootSeconds);
  for (v1::Finding& finding : findings) {
    if (!has_understood_ || finding.code() != kGarbled || !finding.remedies().empty()) continue;
    finding = Found(finding.check(), kGarbled, kNeedsReboot, finding.message());
  }
  const bool unsettled = absl::c_any_of(findings, IsSettling);
  unsettled_since_ = unsettled ? std::min(unsettled_since_, outcome.ended) : absl::InfiniteFuture();
  const bool booting = !has_passed_ && outcome.uptime < kBootSeconds;
  has_passed_ = has_passed_ || (!unsettled && absl::c_none_of(findings, IsFault));
  for (v1::Finding& finding : findings) {
    if (!IsSettling(finding) || booting) continue;
    if (finding.code() == kWaiting) {
      finding.set_severity(v1::Finding::WARNING);
    } else if (outcome.ended >= unsettled_since_ + Patience(finding) * grace_) {
      finding.set_severity(v1::Finding::FAULT);
    }
  }
}

const v1::Finding* Slot::Known(const v1::Finding& finding) const {
  const auto known = absl::c_find_if(findings_, [&](const v1::Finding& old) {
    return FaultKey(old) == FaultKey(finding) && old.severity() == finding.severity();
  });
  return known == findings_.end() ? nullptr : &*known;
}

void Slot::Schedule(const Outcome& outcome) {
  absl::Duration pause = probe_.every;
  if (absl::c_any_of(findings_, IsSettling)) {
    pause = std::clamp(4 * (outcome.ended - outcome.started), absl::Seconds(1), absl::Seconds(10));
  } else if (probe_.looks_twice && !findings_.empty() && pause != absl::InfiniteDuration()) {
    // What is wrong is looked at sooner, so that a cure is seen.
    pause = std::min(pause, (absl::c_any_of(findings_, IsFault) ? 2 : 10) * interval_);
  }
  run_due_ = outcome.ended + pause;
  due_ = probe_.hint != nullptr ? std::min(run_due_, outcome.ended + interval_) : run_due_;
}

}  // namespace mgmt::agent::checks
