// mgmt breaker
#include "absl/strings/str_split.h"
#include "client/command.h"
#include "client/connection.h"
#include "client/output.h"

namespace mgmt::client {
namespace {

absl::Status ShowBreaker(const Invocation& invocation, const v1::BreakerRequest& request) {
  ASSIGN_OR_RETURN(const v1::Breaker breaker,
                   Call(invocation.socket, &v1::Cluster::Stub::GetBreaker, request));
  if (invocation.json) {
    Json json = {{"instance_type", request.instance_type()}, {"open", breaker.has_probe_at()}};
    json.update(ToJson(breaker));
    PrintJson(json);
    return absl::OkStatus();
  }
  PrintTable({{"TYPE", "STATE", "FAILURES", "TRIPS", "NEXT PROBE", "LAST FAILURE"},
              {request.instance_type(), breaker.has_probe_at() ? "open" : "closed",
               absl::StrCat(breaker.failures()), absl::StrCat(breaker.trips()),
               TimeText(breaker.probe_at()), breaker.last_failure()}});
  PrintSection("Console of the last failed boot:",
               absl::StrSplit(breaker.console(), '\n', absl::SkipWhitespace()));
  return absl::OkStatus();
}

absl::Status ResetBreaker(const Invocation& invocation, const v1::BreakerRequest& request) {
  RETURN_IF_ERROR(Call(invocation.socket, &v1::Cluster::Stub::ResetBreaker, request).status());
  PrintLine(absl::StrCat("The breaker of ", request.instance_type(), " is closed."));
  return absl::OkStatus();
}

}  // namespace

Subcommands BreakerCommands() {
  const auto request = std::make_shared<v1::BreakerRequest>();
  const Option type{.names = "type",
                    .help = "An instance type",
                    .target = request->mutable_instance_type(),
                    .value_name = "TYPE",
                    .required = true,
                    .completion = Completion::kConfigurations};
  return {
      {.name = "breaker", .help = "Deal with a type whose machines start but never join"},
      {.name = "breaker show",
       .help = "Show a type's failed boots, and the last one's console",
       .options = {type},
       .prints_data = true,
       .run = [request](const Invocation& call) { return ShowBreaker(call, *request); }},
      {.name = "breaker reset",
       .help = "Close a type's breaker and forget its shortages",
       .options = {type},
       .run = [request](const Invocation& call) { return ResetBreaker(call, *request); }},
  };
}

}  // namespace mgmt::client
