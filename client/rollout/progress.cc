#include "client/rollout/progress.h"

#include <iostream>
#include <map>

#include "absl/strings/str_join.h"
#include "base/hostlist.h"
#include "client/clusters/progress.h"
#include "client/connection.h"
#include "client/output.h"
#include "mgmt/v1/rollouts.grpc.pb.h"

namespace mgmt::client {
namespace {

using Entry = v1::RolloutReport::Entry;

// Such as "renewing: gpu-[1-2] (waits for its jobs to end)", the most pressing first.
std::vector<std::string> NodeLines(const Entry& rollout) {
  std::vector<std::string> lines;
  for (const char* state : {"failed", "renewing", "waiting", "skipped", "done"}) {
    std::map<std::string, std::vector<std::string>> by_detail;
    for (const v1::RolloutReport::Node& node : rollout.nodes()) {
      if (node.state() == state) by_detail[node.detail()].push_back(node.hostname());
    }
    for (auto& [detail, names] : by_detail) {
      lines.push_back(absl::StrCat(state, ": ", FoldHostlist(std::move(names)),
                                   detail.empty() ? "" : " (" + detail + ")"));
    }
  }
  return lines;
}

absl::Status OutcomeOf(const Entry& rollout) {
  if (rollout.state() == "finished") return absl::OkStatus();
  return absl::AbortedError(absl::StrCat(
      "the rollout of cluster ", rollout.cluster(), " is ", rollout.state(),
      rollout.message().empty() ? "" : ": ", rollout.message(),
      rollout.state() == "cancelled" ? "" : "\nSee `mgmt rollout undo`, `resume` and `cancel`."));
}

absl::Status WaitForRollout(const Invocation& invocation, Entry rollout, absl::Time deadline) {
  const absl::Time began = absl::Now();
  v1::RolloutRequest request;
  request.set_cluster(rollout.cluster());
  std::string told_progress;
  std::string told_cause;
  while (rollout.state() == "running") {
    const std::string progress = absl::StrJoin(NodeLines(rollout), "; ");
    if (std::exchange(told_progress, progress) != progress) PrintProgress(progress);
    if (!rollout.message().empty() &&
        std::exchange(told_cause, rollout.message()) != rollout.message()) {
      PrintError("waiting: " + rollout.message());
    }
    if (absl::Now() >= deadline) {
      return absl::DeadlineExceededError(absl::StrCat(
          "timed out: ", progress, "\nmgmtd goes on. `mgmt rollout status` shows how far it is."));
    }
    absl::SleepFor(
        std::clamp((absl::Now() - began) / 20, absl::Milliseconds(100), absl::Seconds(2)));
    const auto report = Call(invocation.socket, &v1::Rollouts::Stub::GetRollouts, request);
    if (absl::IsUnavailable(report.status())) {
      rollout.set_message("mgmtd went away, and carries on once it is started again");
      continue;
    }
    RETURN_IF_ERROR(report.status());
    if (report->rollouts().empty()) return absl::AbortedError("mgmtd no longer has the rollout");
    rollout = report->rollouts(0);
  }
  RETURN_IF_ERROR(OutcomeOf(rollout));
  PrintProgress("Done after " + DurationText(absl::Now() - began));
  return absl::OkStatus();
}

}  // namespace

std::vector<std::string> RolloutLines(const v1::RolloutReport& report) {
  std::vector<std::string> lines;
  for (const Entry& rollout : report.rollouts()) {
    lines.push_back(absl::StrCat(
        rollout.undoes() ? "Undo" : "Rollout", " of cluster ", rollout.cluster(), " by ",
        rollout.by(), rollout.image_id().empty() ? "" : " to ", rollout.image_id(), " (canary ",
        rollout.canary(), ", batch ", rollout.batch(), "): ", rollout.state()));
    if (!rollout.message().empty()) lines.push_back("- " + rollout.message());
    for (const std::string& line : NodeLines(rollout)) lines.push_back("- " + line);
  }
  for (const std::string& note : report.notes()) lines.push_back("Note: " + note);
  return lines;
}

absl::Status WaitForRollouts(const Invocation& invocation, const v1::RolloutReport& begun,
                             const WaitOptions& options) {
  if (options.no_wait) return absl::OkStatus();
  std::cout.flush();
  const absl::Time deadline = absl::Now() + TimeoutOf(options);
  for (const Entry& rollout : begun.rollouts()) {
    RETURN_IF_ERROR(WaitForRollout(invocation, rollout, deadline));
  }
  return absl::OkStatus();
}

}  // namespace mgmt::client
