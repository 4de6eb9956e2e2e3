// mgmt login
#include "client/clusters/changing.h"

namespace mgmt::client {
namespace {

struct LoginArguments {
  std::string instance_type;
  std::optional<int> count;
  std::string names;
  std::string hostname;
  ChangeFlags flags;
};

absl::Status ListLoginNodes(const Invocation& invocation) {
  ASSIGN_OR_RETURN(const v1::ListClusterNamesResponse response,
                   Call(invocation.socket, &v1::Clusters::Stub::ListClusterNames,
                        v1::ListClusterNamesRequest()));
  PrintAvailable(invocation, "Logins",
                 {response.login_nodes().begin(), response.login_nodes().end()});
  return absl::OkStatus();
}

absl::Status CreateLoginNodes(const Invocation& invocation, const LoginArguments& given) {
  v1::AddLoginNodesRequest request;
  request.set_instance_type(given.instance_type);
  RETURN_IF_ERROR(ExpandNames(given.names, *request.mutable_names()));
  if (given.count && *given.count != request.names_size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("--count is ", *given.count, ", but --names has ", request.names_size()));
  }
  return MakeChange(invocation, &v1::Clusters::Stub::AddLoginNodes, request, given.flags);
}

absl::Status EndLoginNode(const Invocation& invocation, const LoginArguments& given) {
  v1::DeleteLoginNodeRequest request;
  request.set_node(given.hostname);
  return MakeEndingChange(invocation, &v1::Clusters::Stub::DeleteLoginNode, request, given.flags);
}

}  // namespace

Subcommands LoginNodeCommands() {
  const auto given = std::make_shared<LoginArguments>();
  Option type = TypeNameOption(&given->instance_type, /*required=*/true);
  type.names = "--configuration";
  type.help = "A type of the cluster file's section `login`";
  const Option count{.names = "--count",
                     .help = "How many. It must be the number of names",
                     .target = &given->count,
                     .value_name = "N",
                     .least = 1};
  const Option hostname{.names = "--hostname",
                        .help = "The login node",
                        .target = &given->hostname,
                        .value_name = "NAME",
                        .required = true,
                        .check = CheckNotEmpty,
                        .completion = Completion::kNodes};
  const Option force{"--force", "Not needed: this command is only for login nodes",
                     &given->flags.caution.force};
  return {
      {.name = "login", .help = "List, make and delete login nodes"},
      {.name = "login list",
       .help = "Name the login nodes",
       .prints_data = true,
       .run = ListLoginNodes},
      {.name = "login create",
       .help = "Make login nodes, unless they exist",
       .options = JoinOptions(
           {{type, NodeNamesOption(&given->names, true), count}, GrowingOptions(given->flags)}),
       .prints_data = true,
       .run = [given](const Invocation& call) { return CreateLoginNodes(call, *given); }},
      {.name = "login delete",
       .help = "End a login node, and the sessions on it",
       .options = JoinOptions(
           {{hostname, YesOption(&given->flags.caution.yes), force}, GrowingOptions(given->flags)}),
       .prints_data = true,
       .run = [given](const Invocation& call) { return EndLoginNode(call, *given); }},
  };
}

}  // namespace mgmt::client
