// mgmt nodes
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/hostlist.h"
#include "client/command.h"
#include "client/connection.h"
#include "client/output.h"
#include "client/shared_options.h"

namespace mgmt::client {
namespace {

// The daemon answers once Slurm has been reconfigured.
constexpr absl::Duration kProtectTimeout = absl::Minutes(5);

struct ProtectOptions {
  std::string hostlist;
  std::string time;
};

Json NodeToJson(const v1::Node& node) {
  Json json = ToJson(node);
  for (Json& value : json) {
    if (value.is_string() && value.get_ref<const std::string&>().empty()) value = nullptr;
  }
  return json;
}

absl::Status ListNodes(const Invocation& invocation) {
  ASSIGN_OR_RETURN(const v1::ListNodesResponse response,
                   Call(invocation.socket, &v1::Cluster::Stub::ListNodes, v1::ListNodesRequest()));
  if (invocation.json) {
    Json nodes = Json::array();
    for (const v1::Node& node : response.nodes()) nodes.push_back(NodeToJson(node));
    PrintJson(nodes);
    return absl::OkStatus();
  }
  std::vector<Row> rows = {
      {"HOSTNAME", "STATUS", "SLURM", "PARTITION", "TYPE", "SHAPE", "ADDRESS", "STARTED", "NOTE"}};
  for (const v1::Node& node : response.nodes()) {
    std::string note = node.protected_() ? "protected" : "";
    absl::StrAppend(&note, note.empty() || node.message().empty() ? "" : "; ", node.message());
    rows.push_back({node.hostname(), node.status(), node.slurm_state(), node.slurm_partition(),
                    node.instance_type(), node.shape(), node.ip_address(),
                    TimeText(node.started_time()), note});
  }
  PrintTable(rows);
  return absl::OkStatus();
}

absl::StatusOr<absl::Duration> ParseProtectionTime(absl::string_view text) {
  absl::Duration time;
  if (int days = 0; absl::ConsumeSuffix(&text, "d")) {
    if (absl::SimpleAtoi(text, &days)) time = absl::Hours(24) * days;
  } else if (!absl::ParseDuration(text, &time)) {
    time = absl::ZeroDuration();
  }
  if (time >= absl::Seconds(1) && time <= absl::Hours(24) * 365) return time;
  return absl::InvalidArgumentError("expected a time from 1s to 365d, such as 90m, 1h30m or 2d");
}

absl::Status SetProtection(const Invocation& invocation, const ProtectOptions& options, bool on) {
  v1::ProtectRequest request;
  request.set_hostlist(options.hostlist);
  request.set_protect(on);
  if (!options.time.empty()) {
    ASSIGN_OR_RETURN(const absl::Duration time, ParseProtectionTime(options.time));
    request.set_seconds(absl::ToInt64Seconds(time));
  }
  RETURN_IF_ERROR(
      Call(invocation.socket, &v1::Cluster::Stub::Protect, request, kProtectTimeout).status());
  PrintLine(absl::StrCat(on ? "Protected " : "No longer protected: ", options.hostlist,
                         options.time.empty() ? "" : " for ", options.time));
  return absl::OkStatus();
}

}  // namespace

Subcommands NodeCommands() {
  const auto options = std::make_shared<ProtectOptions>();
  const Option hostlist{.names = "hostlist",
                        .help = "On-demand nodes, such as gpu-[1-4]",
                        .target = &options->hostlist,
                        .value_name = "HOSTLIST",
                        .required = true,
                        .check = CheckHostlist};
  const Option time{
      .names = "--for",
      .help = "How long, such as 2h or 3d. Default: until `nodes unprotect`",
      .target = &options->time,
      .value_name = "TIME",
      .check = [](const std::string& text) { return ParseProtectionTime(text).status(); }};
  return {
      {.name = "nodes", .help = "List and protect nodes"},
      {.name = "nodes list",
       .help = "List the nodes that have an instance or are getting one",
       .prints_data = true,
       .run = ListNodes},
      {.name = "nodes protect",
       .help = "Keep nodes from being powered down for idling",
       .options = {hostlist, time},
       .run = [options](const Invocation& call) { return SetProtection(call, *options, true); }},
      {.name = "nodes unprotect",
       .help = "Let nodes be powered down again",
       .options = {hostlist},
       .run = [options](const Invocation& call) { return SetProtection(call, *options, false); }},
  };
}

}  // namespace mgmt::client
