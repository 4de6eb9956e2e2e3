#include "client/clusters/groups.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/output.h"

namespace mgmt::client {

absl::Status CheckNotEmpty(const std::string& value) {
  return value.empty() ? absl::InvalidArgumentError("the value is empty") : absl::OkStatus();
}

Option ClusterNameOption(std::string* cluster, bool required) {
  return {.names = "--cluster",
          .help = required ? "The cluster's name" : "The cluster's name. Default: the only one",
          .target = cluster,
          .value_name = "NAME",
          .required = required,
          .check = CheckNotEmpty,
          .completion = Completion::kClusters};
}

Option TypeNameOption(std::string* instance_type, bool required) {
  return {.names = "--instancetype",
          .help = "An instance type, as in `mgmt configurations list`",
          .target = instance_type,
          .value_name = "TYPE",
          .required = required,
          .completion = Completion::kConfigurations,
          .aliases = "--instance-type"};
}

void PrintAvailable(const Invocation& invocation, const std::string& title,
                    const std::vector<std::string>& names) {
  if (invocation.json) return PrintJson(names, 4);
  PrintLine(absl::StrCat(title, " Available: ", absl::StrJoin(names, ", ")));
}

Subcommands ClusterCommands() {
  Subcommands all;
  for (const auto part :
       {ClusterListCommands, ClusterChangeCommands, LoginNodeCommands, NodeActionCommands,
        ImageCommands, CapacityCommands, ConvergenceCommands}) {
    for (Subcommand& command : part()) all.push_back(std::move(command));
  }
  return all;
}

}  // namespace mgmt::client
