// mgmt nodes exec and mgmt nodes reconfigure
#include <signal.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "base/hostlist.h"
#include "client/connection.h"
#include "client/output.h"
#include "client/remote/node_results.h"
#include "client/shared_options.h"
#include "mgmt/v1/remote.grpc.pb.h"

namespace mgmt::client {
namespace {

constexpr char kExecDetails[] = R"(The command runs as root, once, with no input and no shell.
Nodes with the same output and exit status are shown together. mgmt exits 1
unless it succeeded on every node. An interrupt ends the commands that still
run. An event names the program, and mgmtd's log has the whole command line.

  mgmt nodes exec --nodes 'gpu-[1-8]' -- nvidia-smi -L
  mgmt nodes exec --fields cluster_name=train -- sh -c 'dmesg | grep Xid')";

constexpr char kReconfigureDetails[] = R"(Actions:
  command       Runs --command through sh -c, as `mgmt nodes exec` would.
  metadata      Reads the host's serial, rack and place in the network again.
  slurm-reinit  Writes Slurm's files and restarts slurmd, which registers the
                node again. Jobs, drains and reservations stay as they are.
The other actions set nodes up, which mgmt does not do.)";

struct NodeTaskOptions {
  v1::NodeSelector selector;
  std::string timeout = "60";
  int fanout = 0;
  bool dry_run = false;
  // For exec.
  std::vector<std::string> argv;
  // For reconfigure.
  std::string action = "all";
  std::string command;
  std::string playbook;
};

absl::StatusOr<absl::Duration> ParseTaskTimeout(const std::string& text) {
  absl::Duration time;
  if ((absl::ParseDuration(text, &time) || absl::ParseDuration(text + "s", &time)) &&
      time >= absl::Milliseconds(1) && time <= absl::Hours(24)) {
    return time;
  }
  return absl::InvalidArgumentError("expected a time of at most 24h, such as 90, 90s or 10m");
}

// A call that an interrupt cancels, so that what has come can still be shown.
struct InterruptibleCall {
  grpc::ClientContext context;
  std::atomic<bool> interrupted = false;
};

// Before any other thread exists, since each must block the signals.
std::shared_ptr<InterruptibleCall> CancelOnInterrupt() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  auto call = std::make_shared<InterruptibleCall>();
  std::thread([signals, call] {
    int number = 0;
    sigwait(&signals, &number);
    call->interrupted = true;
    call->context.TryCancel();
    // A second one ends the program at once.
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    while (true) pause();
  }).detach();
  return call;
}

absl::Status RunNodeTask(const Invocation& invocation, const NodeTaskOptions& options,
                         v1::NodeTask::Kind kind, const std::vector<std::string>& argv) {
  v1::RunOnNodesRequest request;
  *request.mutable_selector() = options.selector;
  request.set_kind(kind);
  request.mutable_argv()->Add(argv.begin(), argv.end());
  ASSIGN_OR_RETURN(const absl::Duration timeout, ParseTaskTimeout(options.timeout));
  request.set_timeout_ms(absl::ToInt64Milliseconds(timeout));
  request.set_fanout(options.fanout);
  request.set_dry_run(options.dry_run);

  const std::shared_ptr<InterruptibleCall> call = CancelOnInterrupt();
  // With a fan-out the time depends on how many nodes there are.
  if (options.fanout == 0) {
    call->context.set_deadline(absl::ToChronoTime(absl::Now() + timeout + kCallTimeout));
  }
  ASSIGN_OR_RETURN(const auto channel, Connect(invocation.socket, kCallTimeout));
  v1::Remote::Stub stub(channel);
  const auto stream = stub.RunOnNodes(&call->context, request);
  NodeResults results;
  for (v1::RunOnNodesResponse response; stream->Read(&response);) results.Add(response);
  absl::Status status = Explain(stream->Finish(), invocation.socket);
  if (call->interrupted && !status.ok()) status = absl::CancelledError("interrupted");
  if (!results.begun()) return status;
  if (options.dry_run) {
    std::vector<std::string> nodes = results.awaited();
    std::ranges::sort(nodes, NaturalLess);
    invocation.json ? PrintJson({{"nodeset", FoldHostlist(nodes)}, {"nodes", nodes}})
                    : PrintLine("Would run on " + FoldHostlist(nodes));
    return status;
  }
  results.GiveUp("the call ended first; it may have run");
  results.Print(invocation.json);
  return status.ok() ? results.Verdict() : status;
}

absl::Status ReconfigureNodes(const Invocation& invocation, const NodeTaskOptions& options) {
  const std::string& action = options.action;
  if ((action == "command") == options.command.empty()) {
    return UsageError("--action command and --command go together");
  }
  if (action != "ansible" && !options.playbook.empty()) {
    return UsageError("--playbook goes with --action ansible");
  }
  if (action == "command") {
    return RunNodeTask(invocation, options, v1::NodeTask::RUN, {"sh", "-c", options.command});
  }
  if (action == "metadata") return RunNodeTask(invocation, options, v1::NodeTask::READ_FACTS, {});
  if (action == "slurm-reinit") {
    return RunNodeTask(invocation, options, v1::NodeTask::RESTART_SLURMD, {});
  }
  return absl::UnimplementedError(
      absl::StrCat("the action ", action, " is not available, because mgmt does not set nodes up\n",
                   "Use --action command, metadata or slurm-reinit."));
}

Options SharedTaskOptions(NodeTaskOptions& options) {
  return JoinOptions(
      {SelectorOptions(&options.selector),
       {{.names = "--timeout",
         .help = "How long each node may take, such as 90s or 10m. Default: 60s",
         .target = &options.timeout,
         .value_name = "TIME",
         .check = [](const std::string& text) { return ParseTaskTimeout(text).status(); }},
        {.names = "--fanout",
         .help = "How many nodes work at once. Default: all",
         .target = &options.fanout,
         .value_name = "N",
         .least = 1},
        DryRunOption(&options.dry_run)}});
}

}  // namespace

Subcommands ExecCommands() {
  const auto options = std::make_shared<NodeTaskOptions>();
  const Options exec = {{.names = "command",
                         .help = "The program and its arguments, after --",
                         .target = &options->argv,
                         .value_name = "WORD",
                         .required = true}};
  const Options reconfigure = {
      {.names = "--action",
       .help = "What to do: command, metadata or slurm-reinit",
       .target = &options->action,
       .value_name = "ACTION",
       .choices = {"command", "metadata", "slurm-reinit", "all", "compute", "controller", "custom",
                   "ansible", "install-lfs", "localdisk-recover", "localdisk-raid0",
                   "localdisk-raid10"}},
      {"--command", "A shell command, for --action command", &options->command, "TEXT"},
      {"--playbook", "For --action ansible, which is not available", &options->playbook, "NAME"}};
  return {{.name = "nodes exec",
           .help = "Run a command on nodes, as root",
           .options = JoinOptions({SharedTaskOptions(*options), exec}),
           .prints_data = true,
           .run =
               [options](const Invocation& call) {
                 return RunNodeTask(call, *options, v1::NodeTask::RUN, options->argv);
               },
           .details = kExecDetails},
          {.name = "nodes reconfigure",
           .help = "Run a shell command on nodes, read their facts again, or restart slurmd",
           .options = JoinOptions({SharedTaskOptions(*options), reconfigure}),
           .prints_data = true,
           .run = [options](const Invocation& call) { return ReconfigureNodes(call, *options); },
           .details = kReconfigureDetails}};
}

}  // namespace mgmt::client
