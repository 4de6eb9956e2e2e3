#include "agent/node_keeper.h"

#include <limits.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "agent/hardware.h"
#include "agent/login.h"
#include "agent/names.h"
#include "agent/relay.h"
#include "agent/waiting.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"

namespace mgmt::agent {
namespace {

// A slurmd that an earlier agent started is not our child, so its end has to be looked for.
constexpr absl::Duration kWatchInterval = absl::Seconds(1);
// After this long without a failure, the next one is again repaired quickly.
constexpr absl::Duration kSteadyNode = absl::Minutes(1);

absl::Status SetHostname(const std::string& name) {
  char present[HOST_NAME_MAX + 1] = "";
  if (gethostname(present, sizeof present) == 0 && name == present) return absl::OkStatus();
  if (sethostname(name.data(), name.size()) == 0) return absl::OkStatus();
  return SystemError("cannot set it to " + name);
}

absl::Status MakeSlurmdDirectories(const v1::NodeAssignment& assignment) {
  for (const std::string& pattern : assignment.files().directories()) {
    if (!absl::StartsWith(pattern, "/")) {
      return absl::InvalidArgumentError(absl::StrCat("'", pattern, "' is not an absolute path"));
    }
    RETURN_IF_ERROR(MakeDirectories(absl::StrReplaceAll(pattern, {{"%n", assignment.node()}})));
  }
  return absl::OkStatus();
}

bool WantsSlurmd(const v1::NodeAssignment& assignment) {
  return assignment.role() != v1::NodeAssignment::LOGIN && !assignment.retired();
}

}  // namespace

NodeKeeper::NodeKeeper(const std::string& dir, const NodeOptions& options, Link& link)
    : options_(options),
      gpu_deadline_(absl::Now() + absl::Seconds(options.gpu_wait_seconds)),
      link_(link),
      munge_(dir, options.claim.machine_id, options.service_manager == "systemd"),
      slurmd_(dir, options.claim.machine_id) {}

void NodeKeeper::Assign(const v1::NodeAssignment& assignment) {
  const std::lock_guard lock(mutex_);
  pending_ = assignment;
  assigned_slurmd_ = WantsSlurmd(assignment);
  work_arrived_.notify_one();
}

absl::Status NodeKeeper::RestartSlurmd(absl::Duration timeout) {
  std::unique_lock lock(mutex_);
  if (!assigned_slurmd_) return absl::FailedPreconditionError("the agent runs no slurmd here");
  std::future<absl::Status> done = pending_restarts_.emplace_back().get_future();
  work_arrived_.notify_one();
  lock.unlock();
  if (done.wait_for(absl::ToChronoMilliseconds(timeout)) == std::future_status::ready) {
    return done.get();
  }
  return absl::DeadlineExceededError("the agent is still at it");
}

void NodeKeeper::Run() {
  while (!TakeWork(absl::Hours(1))) continue;
  Backoff backoff(absl::Milliseconds(200), absl::Seconds(30));
  absl::Status reported;
  for (bool fresh = true;;) {
    const absl::Status status = Apply();
    if (fresh || status != reported) Report(status);
    reported = status;
    for (std::promise<absl::Status>& restart : restarts_) restart.set_value(status);
    restarts_.clear();
    const absl::Time applied = absl::Now();
    fresh = status.ok() && WatchDaemons();
    if (absl::Now() - applied > kSteadyNode) backoff.Reset();
    if (!fresh) fresh = TakeWork(backoff.Next());
  }
}

bool NodeKeeper::TakeWork(absl::Duration patience) {
  std::unique_lock lock(mutex_);
  const auto arrived = [&] { return pending_ || !pending_restarts_.empty(); };
  if (!work_arrived_.wait_for(lock, absl::ToChronoMilliseconds(patience), arrived)) return false;
  restarts_.swap(pending_restarts_);
  if (!pending_) return true;
  assignment_ = *std::exchange(pending_, std::nullopt);
  struct sysinfo host{};
  booted_on_request_ = sysinfo(&host) == 0 && host.uptime < assignment_.requested_seconds_ago();
  return true;
}

// True for new work, and false when a daemon has ended.
bool NodeKeeper::WatchDaemons() {
  while (assignment_.retired() ||
         ((!WantsSlurmd(assignment_) || slurmd_.Running()) && !munge_.Died())) {
    if (TakeWork(kWatchInterval)) return true;
  }
  log::Warn(munge_.Died() ? "munged has ended" : "slurmd has ended");
  return false;
}

absl::Status NodeKeeper::Apply() {
  if (assignment_.retired()) return absl::OkStatus();
  const std::string& node = assignment_.node();
  if (!IsPlainName(node)) {
    return absl::InvalidArgumentError(absl::StrCat("assignment: '", node, "' is no node's name"));
  }
  if (options_.set_hostname) RETURN_IF_ERROR(Annotate(SetHostname(node), "hostname"));
  if (options_.start_munge) {
    RETURN_IF_ERROR(Annotate(
        munge_.Ensure(assignment_.munge_key(), assignment_.files().munge_socket()), "munged"));
  }
  return WantsSlurmd(assignment_) ? ServeJobs() : ServeLogins();
}

absl::Status NodeKeeper::ServeLogins() {
  RETURN_IF_ERROR(Annotate(WriteSlurmFiles({}), "files"));
  RETURN_IF_ERROR(Annotate(PublishSlurmConf(slurmd_.conf_dir(), options_.root_dir), "files"));
  if (!relays_) RETURN_IF_ERROR(Annotate(StartRelay(options_.socket, link_.identity()), "socket"));
  relays_ = true;
  return absl::OkStatus();
}

absl::Status NodeKeeper::ServeJobs() {
  RETURN_IF_ERROR(
      Annotate(CheckMemory(options_.meminfo, assignment_.real_memory_mb()), "hardware"));
  const auto gpus = FindGpus(options_.device_dir, assignment_.hardware(), gpu_deadline_);
  RETURN_IF_ERROR(Annotate(gpus.status(), "hardware"));
  RETURN_IF_ERROR(Annotate(MakeSlurmdDirectories(assignment_), "files"));
  RETURN_IF_ERROR(Annotate(WriteSlurmFiles(*gpus), "files"));
  return Annotate(restarts_.empty() ? slurmd_.Ensure(assignment_, booted_on_request_)
                                    : slurmd_.Start(assignment_, booted_on_request_),
                  "slurmd");
}

absl::Status NodeKeeper::WriteSlurmFiles(const std::vector<std::string>& gpus) {
  std::map<std::string, std::string> files;
  for (const auto& file : assignment_.files().files()) files[file.name()] = file.content();
  if (!files.contains("gres.conf")) {
    ASSIGN_OR_RETURN(files["gres.conf"], GresConf(assignment_, gpus));
  }
  return slurmd_.Configure(files);
}

void NodeKeeper::Report(const absl::Status& status) {
  v1::AgentReport report;
  v1::NodeProgress& progress = *report.mutable_progress();
  progress.set_slurmd_generation(assignment_.slurmd_generation());
  progress.set_error(OneLine(status.message()));
  if (!status.ok()) {
    log::Error("cannot take jobs", {{"node", assignment_.node()}, {"cause", status.message()}});
  } else if (assignment_.retired()) {
    log::Info("the node is retired", {{"node", assignment_.node()}});
  } else {
    log::Info(WantsSlurmd(assignment_) ? "slurmd runs" : "ready for logins",
              {{"node", assignment_.node()}});
  }
  link_.Send(report);
}

}  // namespace mgmt::agent
