// mgmt setup status and mgmt setup output
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "client/connection.h"
#include "client/output.h"
#include "client/remote/node_call.h"
#include "client/shared_options.h"
#include "mgmt/v1/steps.grpc.pb.h"

namespace mgmt::client {
namespace {

constexpr char kSetupStatusDetails[] =
    R"(A step shows as drift on a host that was in service when the step was added or
changed. `mgmt nodes reconfigure` runs it there, and `mgmt setup rerun` on the
controller. `mgmt setup output` shows administrators why a step has failed.)";

constexpr char kSetupOutputDetails[] =
    R"(Secrets are blanked. For a node that failed the step and is gone, mgmtd has the
last 4 KiB until it restarts.

  mgmt setup output drivers --nodes gpu-3)";

absl::Status ShowSetupStatus(const Invocation& invocation) {
  ASSIGN_OR_RETURN(
      const v1::SetupStatus status,
      Call(invocation.socket, &v1::Steps::Stub::GetSetupStatus, v1::GetSetupStatusRequest()));
  if (invocation.json) {
    PrintJson(ToJson(status));
    return absl::OkStatus();
  }
  std::vector<Row> rows = {{"STEP", "STATE", "COUNT", "HOSTS", "ERROR"}};
  for (const v1::SetupStatus::Outcome& step : status.steps()) {
    rows.push_back(
        {step.step(), step.state(), absl::StrCat(step.count()), step.nodeset(), step.error()});
  }
  rows.size() > 1 ? PrintTable(rows) : PrintLine("No host has a step.");
  std::vector<std::string> edits;
  for (const v1::SetupStatus::HandEdit& edit : status.hand_edits()) {
    edits.push_back(absl::StrCat(edit.node(), ", step ", edit.step(), ": ", edit.kept_as()));
  }
  PrintSection("Edited by hand, and kept aside", edits);
  std::vector<std::string> failures;
  for (const v1::SetupStatus::Failure& failure : status.past_failures()) {
    failures.push_back(absl::StrCat(TimeText(failure.time()), " ", failure.node(), ", step ",
                                    failure.step(), ": ", failure.error()));
  }
  PrintSection("Earlier failures", failures);
  for (const auto& [title, nodes] :
       {std::pair("Agents that do not manage their host", status.unmanaged()),
        std::pair("Agents that are not connected", status.unreachable()),
        std::pair("Agents that have yet to answer the last change", status.behind())}) {
    if (!nodes.empty()) PrintSection(title, {nodes});
  }
  const auto has_failed = [](const auto& step) { return step.state() == "failed"; };
  if (!failures.empty() || std::ranges::any_of(status.steps(), has_failed)) {
    PrintLine("");
    PrintLine("For the cause, see `mgmt setup output STEP` with --nodes or --controller.");
  }
  return absl::OkStatus();
}

struct StepOutputOptions {
  std::string step;
  v1::NodeSelector selector;
  bool controller = false;
};

absl::Status ShowStepOutput(const Invocation& invocation, const StepOutputOptions& options) {
  v1::ReadStepOutputRequest request;
  request.set_step(options.step);
  if (!options.controller) *request.mutable_selector() = options.selector;
  return CallOnNodes(invocation, /*dry_run=*/false, kCallTimeout,
                     [&](const auto& channel, grpc::ClientContext* context) {
                       return v1::Steps::Stub(channel).ReadStepOutput(context, request);
                     });
}

}  // namespace

Subcommands SetupCommands() {
  const auto options = std::make_shared<StepOutputOptions>();
  const Options output = {{.names = "--controller",
                           .help = "The controller, in place of nodes",
                           .target = &options->controller,
                           .required = true,
                           .one_of = "selector"},
                          {.names = "step",
                           .help = "As `mgmt setup status` names it",
                           .target = &options->step,
                           .value_name = "STEP",
                           .required = true}};
  return {{.name = "setup", .help = "The steps that set hosts up"},
          {.name = "setup status",
           .help = "Show where each step is done, has failed or has yet to run",
           .prints_data = true,
           .run = ShowSetupStatus,
           .details = kSetupStatusDetails},
          {.name = "setup output",
           .help = "Show what a step printed when it last ran",
           .options = JoinOptions({SelectorOptions(&options->selector), output}),
           .prints_data = true,
           .run = [options](const Invocation& call) { return ShowStepOutput(call, *options); },
           .details = kSetupOutputDetails}};
}

}  // namespace mgmt::client
