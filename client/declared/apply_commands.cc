// mgmt apply, mgmt plan, mgmt export
#include <algorithm>
#include <iostream>

#include "client/clusters/waiting.h"
#include "client/command.h"
#include "client/connection.h"
#include "client/declared/applying.h"
#include "client/declared/changes.h"
#include "client/declared/file_json.h"
#include "client/output.h"
#include "client/shared_options.h"
#include "mgmt/v1/declared.grpc.pb.h"

namespace mgmt::client {
namespace {

struct ApplyOptions {
  std::string file;
  bool prune = false;
  bool force = false;
  bool dry_run = false;
  bool yes = false;
  WaitOptions wait;
};

struct FilePreview {
  v1::ApplyResponse response;
  bool needs_prune = false;
};

absl::StatusOr<v1::ApplyRequest> ReadApplyRequest(const ApplyOptions& options) {
  v1::ApplyRequest request;
  RETURN_IF_ERROR(
      ReadClusterText(options.file, *request.mutable_file_name(), *request.mutable_content()));
  request.set_prune(options.prune);
  request.set_force(options.force);
  return request;
}

absl::StatusOr<v1::ApplyResponse> SendFile(const Invocation& invocation,
                                           const v1::ApplyRequest& request) {
  return Call(invocation.socket, &v1::Cluster::Stub::Apply, request,
              ApplyTimeout(request.dry_run()));
}

absl::StatusOr<FilePreview> PreviewFile(const Invocation& invocation, v1::ApplyRequest request) {
  request.set_dry_run(true);
  FilePreview preview;
  ASSIGN_OR_RETURN(preview.response, SendFile(invocation, request));
  const auto any = [&](absl::string_view action) {
    return std::ranges::any_of(preview.response.changes(),
                               [&](const auto& change) { return change.action() == action; });
  };
  preview.needs_prune = any("remove") || !EndedNodes(preview.response).empty();
  if (request.prune() && !preview.needs_prune && any("update")) {
    // An update can remove on-demand nodes too. The daemon knows, and then refuses it without
    // `prune`.
    request.set_prune(false);
    const absl::Status unpruned = SendFile(invocation, request).status();
    preview.needs_prune = absl::IsFailedPrecondition(unpruned);
    if (!preview.needs_prune) RETURN_IF_ERROR(unpruned);
  }
  return preview;
}

void PrintApplyJson(const v1::ApplyResponse& response, const FilePreview& preview, bool applied) {
  Json json = ChangesJson(response, applied);
  json["needs_prune"] = preview.needs_prune;
  PrintJson(json);
}

void ShowFilePreview(const Invocation& invocation, const FilePreview& preview) {
  if (invocation.json) return PrintApplyJson(preview.response, preview, /*applied=*/false);
  PrintChangeLines(preview.response);
  if (preview.needs_prune) PrintLine("This removes something, so `mgmt apply` will need --prune.");
  if (!preview.response.changes().empty()) PrintLine("Nothing was applied.");
}

std::string RemovalQuestion(const FilePreview& preview, bool force) {
  if (!preview.needs_prune) return "";
  if (EndedNodes(preview.response).empty()) return "This removes part of what is declared. Go on?";
  return force ? "This ends nodes at once, with their jobs. Go on?"
               : "This ends nodes once their jobs are done. Go on?";
}

absl::Status ApplyFile(const Invocation& invocation, const ApplyOptions& options) {
  ASSIGN_OR_RETURN(v1::ApplyRequest request, ReadApplyRequest(options));
  ASSIGN_OR_RETURN(const FilePreview preview, PreviewFile(invocation, request));
  if (options.dry_run) {
    ShowFilePreview(invocation, preview);
    return absl::OkStatus();
  }
  const std::string question = RemovalQuestion(preview, options.force);
  // Also without a question, where no node was to end.
  if (WillAsk(options.yes)) *request.mutable_confirmed() = ConfirmationOf(preview.response);
  const auto apply = [&] { return SendFile(invocation, request); };
  ASSIGN_OR_RETURN(const v1::ApplyResponse response,
                   ApplyPreviewed(invocation, preview.response, question, options.yes, apply));
  if (invocation.json) PrintApplyJson(response, preview, /*applied=*/true);
  std::cout.flush();
  std::vector<std::string> growing;
  for (const v1::ApplyResponse::Change& change : response.changes()) {
    if (change.added_nodes() > 0) growing.push_back(change.name());
  }
  return growing.empty() ? absl::OkStatus() : WaitForClusters(invocation, growing, options.wait);
}

absl::Status ExportFile(const Invocation& invocation) {
  ASSIGN_OR_RETURN(const v1::ClusterFile file,
                   Call(invocation.socket, &v1::Declarations::Stub::Export, v1::ExportRequest()));
  // An empty section is printed, since one that is left out would be left alone.
  Json json = {{"queues", Json::array()}, {"login", Json::array()}, {"clusters", Json::array()}};
  json.update(KeysOf(file));
  invocation.json ? PrintJson(json) : PrintYaml(json);
  return absl::OkStatus();
}

}  // namespace

Subcommands ApplyCommands() {
  const auto options = std::make_shared<ApplyOptions>();
  const Option file{.names = "-f,--file",
                    .help = "The cluster file, in YAML or JSON; - is standard input",
                    .target = &options->file,
                    .value_name = "FILE",
                    .required = true,
                    .completion = Completion::kFiles};
  return {
      {.name = "plan",
       .help = "Show what applying a cluster file would change",
       .options = {file},
       .prints_data = true,
       .run =
           [options](const Invocation& call) {
             return ApplyFile(call, {.file = options->file, .prune = true, .dry_run = true});
           }},
      {.name = "apply",
       .help = "Make the cluster match a cluster file",
       .options = {file,
                   {"--prune", "Allow the removal of nodes, and of whatever else is declared",
                    &options->prune},
                   {"--force",
                    "With --prune: wait for no job; remove login nodes and busy users too",
                    &options->force},
                   DryRunOption(&options->dry_run),
                   YesOption(&options->yes),
                   NoWaitOption(options->wait),
                   TimeoutOption(options->wait)},
       .prints_data = true,
       .run = [options](const Invocation& call) { return ApplyFile(call, *options); },
       .details =
           "A section that the file leaves out is left alone. Nodes that are to end take no\n"
           "further job, and go once theirs are done. Pruning a login node needs --force.\n"
           "The command waits for clusters that grow; if it is interrupted, mgmtd goes on\n"
           "and `mgmt wait` waits again."},
      {.name = "export",
       .help = "Print a cluster file that applies as no change",
       .run = ExportFile,
       .formats = {Format::kYaml, Format::kJson}},
  };
}

}  // namespace mgmt::client
