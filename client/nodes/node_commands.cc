// The group `mgmt nodes`, and mgmt nodes protect
#include "client/command.h"
#include "client/connection.h"
#include "client/nodes/listing.h"
#include "client/nodes/span.h"
#include "client/output.h"
#include "client/shared_options.h"

namespace mgmt::client {
namespace {

// The daemon answers once Slurm has been reconfigured.
constexpr absl::Duration kProtectTimeout = absl::Minutes(5);
constexpr int kMostDaysProtected = 365;

struct ProtectOptions {
  std::string hostlist;
  std::string time;
};

absl::Status SetProtection(const Invocation& invocation, const ProtectOptions& options, bool on) {
  v1::ProtectRequest request;
  request.set_hostlist(options.hostlist);
  request.set_protect(on);
  if (!options.time.empty()) {
    ASSIGN_OR_RETURN(const absl::Duration time, ParseSpan(options.time, kMostDaysProtected));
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
                        .check = CheckHostlist,
                        .completion = Completion::kNodes};
  const Option time{.names = "--for",
                    .help = "How long, such as 2h or 3d. Default: until `nodes unprotect`",
                    .target = &options->time,
                    .value_name = "TIME",
                    .check = [](const std::string& text) {
                      return ParseSpan(text, kMostDaysProtected).status();
                    }};
  Subcommands commands = ListingCommands();
  commands.insert(
      commands.end(),
      {
          {.name = "nodes", .help = "Look at nodes, and act on them"},
          {.name = "nodes protect",
           .help = "Keep nodes from being powered down for idling",
           .options = {hostlist, time},
           .run =
               [options](const Invocation& call) { return SetProtection(call, *options, true); }},
          {.name = "nodes unprotect",
           .help = "Let nodes be powered down again",
           .options = {hostlist},
           .run =
               [options](const Invocation& call) { return SetProtection(call, *options, false); }},
      });
  return commands;
}

}  // namespace mgmt::client
