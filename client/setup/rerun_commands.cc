// mgmt nodes reconfigure and mgmt setup rerun
#include "base/hostlist.h"
#include "base/status.h"
#include "client/connection.h"
#include "client/output.h"
#include "client/remote/node_call.h"
#include "client/shared_options.h"
#include "mgmt/v1/steps.grpc.pb.h"

namespace mgmt::client {
namespace {

constexpr char kReconfigureDetails[] =
    R"(Steps run on one node first, and then on ever larger groups, each drained
meanwhile. After a failure no further group begins, and the node stays drained
until its step succeeds. Nodes with jobs are refused without --force.

Actions:
  all, compute  Every step, or those of --step.
  custom        The scripts and playbooks of `setup`.
  ansible       The playbook step that --playbook names, or whose file it names.
  install-lfs   The step of that name.
  localdisk-raid0, localdisk-raid10
                Wipes the local NVMe drives and makes new scratch space. Asks
                first, and refuses nodes with jobs even with --force.
  localdisk-recover
                The same for the scratch space alone, if it cannot be made to work.
                A step of `setup` with one of these three names runs instead.
These three drain no node:
  command       Runs --command through sh -c, as `mgmt nodes exec` would.
  metadata, controller
                Reads the host's serial, rack and place in the network again,
                from which Slurm's topology follows.
  slurm-reinit  Writes Slurm's files and restarts slurmd, which registers the
                node again. Jobs, drains and reservations stay as they are.

  mgmt nodes reconfigure --fields cluster_name=train --step drivers)";

struct RerunOptions {
  NodeTaskOptions task;
  std::vector<std::string> steps;
  std::string action = "all";
  std::string command;
  std::string playbook;
  int max_failures = 0;
  bool force = false;
  bool yes = false;
};

absl::Status RerunChosenSteps(const Invocation& invocation, const RerunOptions& options,
                              v1::RerunStepsRequest request) {
  request.mutable_steps()->Add(options.steps.begin(), options.steps.end());
  ASSIGN_OR_RETURN(const absl::Duration timeout, ParseTaskTimeout(options.task.timeout));
  request.set_timeout_ms(absl::ToInt64Milliseconds(timeout));
  request.set_fanout(options.task.fanout);
  request.set_max_failures(options.max_failures);
  request.set_force(options.force);
  request.set_dry_run(options.task.dry_run);
  return CallOnNodes(invocation, request.dry_run(), absl::InfiniteDuration(),
                     [&](const auto& channel, grpc::ClientContext* context) {
                       return v1::Steps::Stub(channel).RerunSteps(context, request);
                     });
}

// Asks about the nodes that a dry run names, and leaves the request for just those.
absl::Status ConfirmWiping(const Invocation& invocation, v1::RerunStepsRequest& request) {
  v1::RerunStepsRequest preview = request;
  preview.set_dry_run(true);
  std::vector<std::string> names;
  RETURN_IF_ERROR(CallStream(invocation.socket, &v1::Steps::Stub::RerunSteps, preview, kCallTimeout,
                             [&](const v1::RunOnNodesResponse& response) {
                               names.insert(names.end(), response.nodes().begin(),
                                            response.nodes().end());
                               return true;
                             }));
  const std::string nodes = FoldHostlist(names);
  request.clear_selector();
  request.mutable_selector()->set_nodes(nodes);
  return Confirm(absl::StrCat(request.steps(0), " can erase all that is on the local drives of ",
                              nodes, ". Go on?"),
                 /*yes=*/false);
}

absl::Status ReconfigureNodes(const Invocation& invocation, const RerunOptions& options) {
  const std::string& action = options.action;
  const bool all = action == "all" || action == "compute";
  if ((action == "command") == options.command.empty()) {
    return UsageError("--action command and --command go together");
  }
  if ((action == "ansible") == options.playbook.empty()) {
    return UsageError("--action ansible and --playbook go together");
  }
  if (!all && !options.steps.empty()) return UsageError("--step cannot go with --action " + action);
  if (action == "command") {
    return RunNodeTask(invocation, options.task, v1::NodeTask::RUN, {"sh", "-c", options.command});
  }
  if (action == "metadata" || action == "controller") {
    return RunNodeTask(invocation, options.task, v1::NodeTask::READ_FACTS, {});
  }
  if (action == "slurm-reinit") {
    return RunNodeTask(invocation, options.task, v1::NodeTask::RESTART_SLURMD, {});
  }
  v1::RerunStepsRequest request;
  *request.mutable_selector() = options.task.selector;
  request.set_custom(action == "custom");
  request.set_playbook(options.playbook);
  if (!all && action != "custom" && action != "ansible") request.add_steps(action);
  request.set_local_disk(action.starts_with("localdisk-"));
  if (request.local_disk() && !options.task.dry_run && WillAsk(options.yes)) {
    RETURN_IF_ERROR(ConfirmWiping(invocation, request));
  }
  return RerunChosenSteps(invocation, options, request);
}

}  // namespace

Subcommands RerunCommands() {
  const auto options = std::make_shared<RerunOptions>();
  const Option step = {"--step", "Only these steps. Default: all", &options->steps, "NAME,..."};
  const Options reconfigure = {
      step,
      {.names = "--action",
       .help = "What to do. Default: all",
       .target = &options->action,
       .value_name = "ACTION",
       .choices = {"all", "compute", "custom", "ansible", "command", "metadata", "controller",
                   "slurm-reinit", "install-lfs", "localdisk-recover", "localdisk-raid0",
                   "localdisk-raid10"}},
      {"--command", "A shell command, for --action command", &options->command, "TEXT"},
      {"--playbook", "A declared playbook, for --action ansible", &options->playbook, "NAME"},
      {"--max-failures", "Go on until more nodes than this have failed a step. Default: 0",
       &options->max_failures, "N"},
      {"--force", "Also run steps on nodes with jobs", &options->force},
      YesOption(&options->yes)};
  const Options shared = SharedTaskOptions(options->task, "the steps' own limits, or 60s",
                                           "for steps a fifth and at least 8, or all");
  return {
      {.name = "nodes reconfigure",
       .help = "Run steps on nodes again, read their facts again, or restart slurmd",
       .options = JoinOptions({shared, reconfigure}),
       .prints_data = true,
       .run = [options](const Invocation& call) { return ReconfigureNodes(call, *options); },
       .details = kReconfigureDetails},
      {.name = "setup rerun",
       .help = "Run steps on the controller again",
       .options = {step, DryRunOption(&options->task.dry_run)},
       .prints_data = true,
       .run = [options](const Invocation& call) { return RerunChosenSteps(call, *options, {}); },
       .details = "For nodes, see `mgmt nodes reconfigure`."}};
}

}  // namespace mgmt::client
