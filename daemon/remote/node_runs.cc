#include "daemon/remote/node_runs.h"

#include "absl/strings/str_join.h"
#include "base/hostlist.h"
#include "base/log.h"
#include "base/shell.h"
#include "base/status.h"
#include "base/text.h"
#include "daemon/nodes/selector.h"
#include "daemon/remote/fan_out.h"
#include "reconcilers/cluster/roster.h"

namespace mgmt {
namespace {

constexpr size_t kLongestCommand = 64 << 10;
// For each of as many nodes as a support bundle takes.
constexpr int kDiagnosticsLimit = 1 << 20;
constexpr size_t kMostDiagnosed = 64;
constexpr absl::Duration kDefaultTaskTimeout = absl::Minutes(1);
constexpr absl::Duration kLongestTaskTimeout = absl::Hours(24);

absl::Status CheckRunRequest(const v1::RunOnNodesRequest& request) {
  if (request.kind() != v1::NodeTask::RUN && request.kind() != v1::NodeTask::READ_FACTS &&
      request.kind() != v1::NodeTask::COLLECT_DIAGNOSTICS &&
      request.kind() != v1::NodeTask::RESTART_SLURMD) {
    return absl::InvalidArgumentError("this daemon knows no such task");
  }
  if (request.kind() == v1::NodeTask::RUN && (request.argv().empty() || request.argv(0).empty())) {
    return absl::InvalidArgumentError("no command is given");
  }
  const std::string command = absl::StrJoin(request.argv(), " ");
  if (command.size() > kLongestCommand || command.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError("a command has at most 64 KiB, and no zero byte");
  }
  if (request.timeout_ms() < 0 || absl::Milliseconds(request.timeout_ms()) > kLongestTaskTimeout) {
    return absl::InvalidArgumentError("the timeout must be positive, and at most 24h");
  }
  if (request.fanout() < 0) return absl::InvalidArgumentError("the fan-out must not be negative");
  return absl::OkStatus();
}

absl::StatusOr<std::vector<FanOutTarget>> TargetsOf(const v1::RunOnNodesRequest& request,
                                                    const View& view, const std::string& tenancy) {
  ASSIGN_OR_RETURN(const auto machines, SelectNodes(request.selector(), view, tenancy));
  std::vector<FanOutTarget> targets;
  std::vector<std::string> without_slurmd;
  for (const v1::Machine* machine : machines) {
    targets.push_back({machine->meta().name(), LabelOf(*machine)});
    if (!IsReady(*machine) || machine->spec().login() || machine->spec().adopted()) {
      without_slurmd.push_back(LabelOf(*machine));
    }
  }
  if (request.kind() == v1::NodeTask::RESTART_SLURMD && !without_slurmd.empty()) {
    return absl::FailedPreconditionError(
        "slurmd is not restarted on login, adopted, starting or ending nodes: " +
        OneLine(FoldHostlist(without_slurmd)));
  }
  return targets;
}

// For events, which every user can read. The first word may be a whole line, or set a variable.
std::string TaskText(const v1::NodeTask& task) {
  if (task.kind() == v1::NodeTask::READ_FACTS) return "read the host's facts";
  if (task.kind() == v1::NodeTask::RESTART_SLURMD) return "restart slurmd";
  if (task.kind() == v1::NodeTask::COLLECT_DIAGNOSTICS) return "collect logs for a support bundle";
  const std::string& program = task.argv(0);
  return "run " + OneLine(program.substr(0, program.find_first_of(" \t\n=")), 200);
}

std::string CommandLineOf(const v1::NodeTask& task) {
  return absl::StrJoin(task.argv(), " ", [](std::string* line, const std::string& word) {
    const bool plain = !word.empty() && word.find_first_of(" \t\n'\"") == std::string::npos;
    line->append(plain ? word : ShellQuoted(word));
  });
}

}  // namespace

absl::Status RunOnSelectedNodes(const Parts& parts, const v1::RunOnNodesRequest& request,
                                const std::string& actor, const grpc::ServerContext& call,
                                grpc::ServerWriter<v1::RunOnNodesResponse>& stream) {
  RETURN_IF_ERROR(CheckRunRequest(request));
  ASSIGN_OR_RETURN(const auto targets,
                   TargetsOf(request, parts.loop.engine().snapshot()->view, parts.tenancy()));
  v1::RunOnNodesResponse first;
  for (const FanOutTarget& target : targets) first.add_nodes(target.node);
  if (request.dry_run()) {
    stream.Write(first);
    return absl::OkStatus();
  }

  v1::NodeTask task;
  task.set_kind(request.kind());
  *task.mutable_argv() = request.argv();
  task.set_timeout_ms(request.timeout_ms() > 0 ? request.timeout_ms()
                                               : absl::ToInt64Milliseconds(kDefaultTaskTimeout));
  const bool for_bundle =
      task.kind() == v1::NodeTask::COLLECT_DIAGNOSTICS && targets.size() <= kMostDiagnosed;
  task.set_output_limit(for_bundle ? kDiagnosticsLimit : OutputLimitFor(targets.size()));
  const std::string nodes = FoldHostlist({first.nodes().begin(), first.nodes().end()});
  const auto record = [&](const std::string& reason, const std::string& message) {
    return parts.loop.Execute(actor, [&](Context& context) {
      context.Note(reason, message).set_node(nodes);
      return absl::OkStatus();
    });
  };
  RETURN_IF_ERROR(record("TaskStarted", TaskText(task)));
  if (task.kind() == v1::NodeTask::RUN) {
    log::Info("running a command on nodes",
              {{"node", nodes}, {"actor", actor}, {"command", CommandLineOf(task)}});
  }

  size_t succeeded = 0;
  const auto deliver = [&](const v1::RunOnNodesResponse& response) {
    for (const auto& entry : response.results()) {
      succeeded +=
          entry.result().outcome() == v1::NodeTaskResult::EXITED && entry.result().exit_code() == 0;
    }
    return !call.IsCancelled() && (response.results().empty() || stream.Write(response));
  };
  if (stream.Write(first)) FanOut(parts.agents, targets, task, request.fanout(), deliver);
  // The caller has the results, whatever becomes of this event.
  record("TaskEnded", absl::StrCat(call.IsCancelled() ? "cancelled; " : "", "succeeded on ",
                                   succeeded, " of ", targets.size(), ": ", TaskText(task)))
      .IgnoreError();
  return absl::OkStatus();
}

}  // namespace mgmt
