// mgmt wait, mgmt diff
#include "client/clusters/groups.h"
#include "client/clusters/progress.h"
#include "client/connection.h"
#include "client/output.h"
#include "mgmt/v1/clusters.grpc.pb.h"

namespace mgmt::client {
namespace {

struct WaitArguments {
  std::vector<std::string> clusters;
  WaitOptions wait;
};

absl::Status RunWait(const Invocation& invocation, const WaitArguments& given) {
  v1::WatchProgressRequest request;
  request.mutable_clusters()->Add(given.clusters.begin(), given.clusters.end());
  request.set_check_names(true);
  return WaitFor(invocation, request, given.wait);
}

absl::Status ShowDifferences(const Invocation& invocation) {
  PrintProgress("Reading the cloud and Slurm...");
  ASSIGN_OR_RETURN(
      const v1::DiffResponse response,
      Call(invocation.socket, &v1::Clusters::Stub::Diff, v1::DiffRequest(), kSlowCallTimeout));
  const bool agree = response.differences().empty();
  std::vector<Row> rows = {{"KIND", "SUBJECT", "FIELD", "DECLARED", "ACTUAL", "NOTE"}};
  for (const v1::DiffResponse::Difference& each : response.differences()) {
    rows.push_back(
        {each.kind(), each.subject(), each.field(), each.declared(), each.actual(), each.note()});
  }
  if (agree && !invocation.json) {
    PrintLine("No differences.");
  } else {
    PrintData(invocation, ToJson(response)["differences"], rows);
  }
  return agree ? absl::OkStatus() : ExitWith(1);
}

}  // namespace

Subcommands ConvergenceCommands() {
  const auto given = std::make_shared<WaitArguments>();
  const Option clusters{.names = "--cluster",
                        .help = "Default: every cluster",
                        .target = &given->clusters,
                        .value_name = "NAME,...",
                        .check = CheckNotEmpty,
                        .completion = Completion::kClusters};
  return {
      {.name = "wait",
       .help = "Wait until clusters have their sizes with every node ready, or are gone",
       .options = {clusters, TimeoutOption(given->wait)},
       .run = [given](const Invocation& call) { return RunWait(call, *given); },
       .details = "What holds a cluster up goes to standard error at once. The exit code is 1 "
                  "after the\ntime-out, or when the cloud refuses the configuration. mgmtd goes "
                  "on either way."},
      {.name = "diff",
       .help = "Compare what is declared with the cloud and with Slurm",
       .prints_data = true,
       .run = ShowDifferences,
       .details = "Both are read afresh, and nothing is changed. The exit code is 0 only when all "
                  "three\nagree."},
  };
}

}  // namespace mgmt::client
