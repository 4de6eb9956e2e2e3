// mgmt-agent check DIR ROOT_DIR job|serve ...
#include <signal.h>
#include <sys/resource.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <iterator>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/time/clock.h"
#include "agent/active/active.h"
#include "agent/active/channel.h"
#include "agent/active/collective.h"
#include "agent/active/pair.h"
#include "agent/active/single.h"
#include "agent/names.h"
#include "agent/waiting.h"
#include "base/status.h"

namespace mgmt::agent::active {
namespace {

constexpr absl::Duration kAgentPatience = absl::Minutes(1);
// For ending a tool and handing in, before Slurm ends the job.
constexpr absl::Duration kClosingTime = absl::Seconds(15);

std::string Variable(const char* name) {
  const char* value = getenv(name);
  return value == nullptr ? "" : value;
}

// Tools have sessions of their own, which not every ProctrackType follows, so we end them.
std::stop_token StopOnCancel() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::stop_source cancelled;
  std::thread([signals, cancelled]() mutable {
    int number = 0;
    sigwait(&signals, &number);
    cancelled.request_stop();
  }).detach();
  return cancelled.get_token();
}

// Takes on the agent's PATH, and gets its order.
absl::StatusOr<v1::HealthOrder> MeetAgent(const std::string& dir, const std::stop_token& stop) {
  ASSIGN_OR_RETURN(const std::string path, AskAgent(dir, Request::kPath, "", kAgentPatience, stop));
  // A site's own Slurm has its programs beside its configuration's folder.
  const std::string prefix =
      std::filesystem::path(Variable("SLURM_CONF")).parent_path().parent_path();
  setenv("PATH", absl::StrCat(path, ":", prefix, "/bin:/usr/local/bin:/usr/bin:/bin").c_str(), 1);
  // RDMA pins memory.
  rlimit pinned{};
  getrlimit(RLIMIT_MEMLOCK, &pinned);
  pinned.rlim_cur = pinned.rlim_max;
  setrlimit(RLIMIT_MEMLOCK, &pinned);
  ASSIGN_OR_RETURN(const std::string bytes,
                   AskAgent(dir, Request::kOrder, "", kAgentPatience, stop));
  v1::HealthOrder order;
  if (!order.ParseFromString(bytes)) return absl::DataLossError("the agent's order is garbled");
  return order;
}

absl::StatusOr<v1::CheckSpec> ReadSpec() {
  const std::string text(std::istreambuf_iterator<char>(std::cin), {});
  std::string bytes;
  v1::CheckSpec spec;
  if (!absl::Base64Unescape(absl::StripAsciiWhitespace(text), &bytes) ||
      !spec.ParseFromString(bytes) || spec.run().empty() ||
      !std::ranges::all_of(spec.nodes(), IsPlainName)) {
    return absl::InvalidArgumentError("standard input is not what a check job gives");
  }
  return spec;
}

void HaveDrivesChecked(Trial& trial) {
  if (!trial.Wants("nvme_io")) return;
  const absl::StatusOr<std::string> reply =
      AskAgent(trial.host().dir, Request::kCheckDrives, "", kAgentPatience, trial.stop());
  v1::CheckResult result;
  if (reply.ok() && result.ParseFromString(*reply)) return trial.Merge(result);
  trial.CannotRun("nvme_io", reply.status().message());
}

void RunSpec(Trial& trial, const v1::CheckSpec& spec) {
  if (spec.kind() == v1::CheckSpec::SINGLE && spec.nodes_size() <= 1) {
    CheckGpus(trial, spec);
    HaveDrivesChecked(trial);
  } else if (spec.kind() == v1::CheckSpec::PAIR && spec.nodes_size() == 2) {
    // Slurm runs the script on the first node in its own order.
    CheckPair(trial, spec, spec.nodes(spec.nodes(0) == Variable("SLURMD_NODENAME") ? 1 : 0));
  } else if (spec.kind() == v1::CheckSpec::COLLECTIVE) {
    MeasureCollective(trial, spec);
  } else {
    trial.CannotRun("collective", "this agent knows no such job");
  }
}

// Slurm's signal may reach a tool before it reaches us.
bool MayBeCancelled(const v1::Finding& finding) {
  return finding.code() == "crash" || finding.code() == "cannot_run";
}

absl::Status RunJob(const Host& host, const std::stop_token& stop) {
  const absl::Time start = absl::Now();
  ASSIGN_OR_RETURN(const v1::CheckSpec spec, ReadSpec());
  ASSIGN_OR_RETURN(v1::HealthOrder order, MeetAgent(host.dir, stop));
  const absl::Duration limit = absl::Seconds(spec.limit_seconds() > 0 ? spec.limit_seconds() : 900);
  Trial trial(host, std::move(order),
              {.deadline = start + std::max(limit / 2, limit - kClosingTime)}, stop);
  RunSpec(trial, spec);
  v1::CheckResult result = trial.result();
  result.set_run(spec.run());
  const absl::Duration doubt =
      absl::Seconds(std::ranges::any_of(result.findings(), MayBeCancelled) ? 1 : 0);
  if (PollUntil(absl::Now() + doubt, [&] { return stop.stop_requested(); })) {
    return absl::CancelledError("the job was cancelled");
  }
  return AskAgent(host.dir, Request::kHandIn, result.SerializeAsString(), kAgentPatience, stop)
      .status();
}

absl::Status RunServers(const Host& host, const std::vector<std::string>& servers,
                        const std::stop_token& stop) {
  ASSIGN_OR_RETURN(v1::HealthOrder order, MeetAgent(host.dir, stop));
  Trial trial(host, std::move(order), {}, stop);
  return ServePerftests(trial, servers);
}

}  // namespace

int CheckMain(const std::vector<std::string>& arguments) {
  if (arguments.size() < 3 || (arguments[2] != "job" && arguments[2] != "serve")) {
    std::cerr << "mgmt-agent check is for the daemon's jobs. Use `mgmt nodes healthchecks`.\n";
    return 2;
  }
  const Host host{.dir = arguments[0], .root_dir = arguments[1]};
  const std::stop_token stop = StopOnCancel();
  const absl::Status status =
      arguments[2] == "job" ? RunJob(host, stop)
                            : RunServers(host, {arguments.begin() + 3, arguments.end()}, stop);
  if (!status.ok()) std::cerr << "mgmt-agent: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}

}  // namespace mgmt::agent::active
