#include "agent/health/hook.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "agent/health/ask_slurm.h"
#include "agent/health/imex.h"
#include "agent/health/job_steps.h"
#include "agent/health/verdict.h"
#include "base/log.h"
#include "base/status.h"

namespace mgmt::agent::health {
namespace {

// A job that is older has work to lose on its other nodes.
constexpr absl::Duration kYoungJob = absl::Minutes(1);

std::string HookVariable(const char* name) {
  const char* value = getenv(name);
  return value == nullptr ? "" : value;
}

// Slurm runs the prolog when a job first uses the node, which may be days after its start, and a
// failure ends the whole job.
absl::StatusOr<bool> HasNothingToLose(const HookJob& job, absl::Time fault_since) {
  if (std::ranges::count(FindJobSteps({.node = job.node}), job.id, &JobStep::job) > 0) return false;
  ASSIGN_OR_RETURN(const std::string rows,
                   AskSlurm({"squeue", "--noheader", "--jobs", job.id, "--Format",
                             "JobID:24,BatchFlag:8,StartTime:24,BatchHost:256"}));
  // An array's id stands for all its tasks.
  for (const absl::string_view row : absl::StrSplit(rows, '\n')) {
    const std::vector<std::string> words = absl::StrSplit(row, ' ', absl::SkipEmpty());
    int64_t seconds = 0;
    if (words.size() < 4 || words[0] != job.id || !absl::SimpleAtoi(words[2], &seconds)) continue;
    const bool script_starts_here = words[1] != "0" && words[3] == job.node;
    const absl::Time start = absl::FromUnixSeconds(seconds);
    return script_starts_here || (start > fault_since && absl::Now() - start < kYoungJob);
  }
  return absl::NotFoundError("squeue does not list the job");
}

// Otherwise Slurm would give it a reason that is not ours. One that it has already stays.
absl::Status DrainOwnNode(const std::string& node, const std::string& reason) {
  ASSIGN_OR_RETURN(const std::string state, AskSlurm({"sinfo", "--noheader", "--all", "--nodes",
                                                      node, "--Format", "StateComplete:200"}));
  if (absl::StrContains(state, "drain")) return absl::OkStatus();
  return AskSlurm({"scontrol", "update", "NodeName=" + node, "State=DRAIN",
                   "Reason=mgmt: health: " + absl::StrReplaceAll(reason, {{"\"", "'"}})})
      .status();
}

bool RefusesJob(const HookJob& job, const Verdict& verdict) {
  const absl::Status drained = DrainOwnNode(job.node, verdict.reason);
  const absl::StatusOr<bool> refuses = HasNothingToLose(job, verdict.since);
  log::Warn(refuses.value_or(false) ? "refused a job" : "let a job go on, despite a fault",
            {{"job", job.id},
             {"fault", verdict.reason},
             {"cause", (drained.ok() ? refuses.status() : drained).message()}});
  return refuses.value_or(false);
}

}  // namespace

int HookMain(const std::vector<std::string>& arguments) {
  const HookJob job{.id = HookVariable("SLURM_JOB_ID"),
                    .node = HookVariable("SLURMD_NODENAME"),
                    .is_component = !HookVariable("SLURM_HET_JOB_ID").empty()};
  uint32_t number = 0;
  if (arguments.size() != 2 || (arguments[0] != "prolog" && arguments[0] != "epilog") ||
      !absl::SimpleAtoi(job.id, &number) || job.node.empty()) {
    log::Error("`mgmt-agent hook prolog|epilog FOLDER` is for slurmd to run");
    return 2;
  }
  const bool is_prolog = arguments[0] == "prolog";
  const std::string& run_dir = arguments[1];
  const Fd own_log(
      open((run_dir + kHookLogFile).c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  if (own_log.valid()) dup2(own_log.get(), STDERR_FILENO);
  const std::optional<Verdict> verdict = is_prolog ? ReadVerdict(run_dir) : std::nullopt;
  if (verdict && RefusesJob(job, *verdict)) return kJobRefused;
  const absl::Status imex =
      is_prolog ? JoinImexDomain(run_dir, job) : LeaveImexDomain(run_dir, job);
  if (!imex.ok()) log::Error("IMEX has failed", {{"job", job.id}, {"cause", imex.message()}});
  return 0;
}

}  // namespace mgmt::agent::health
