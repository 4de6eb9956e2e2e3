// mgmt health, and mgmt nodes healthchecks
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "base/hostlist.h"
#include "client/clusters/groups.h"
#include "client/clusters/progress.h"
#include "client/connection.h"
#include "client/health/printing.h"
#include "client/shared_options.h"
#include "client/watch.h"
#include "mgmt/v1/healing.grpc.pb.h"

namespace mgmt::client {
namespace {

constexpr char kHealthDetails[] =
    R"(It shows every compute node that is not plainly in service: why, since when, what
comes next and what that waits for. With --nodes or --fields it shows those nodes,
whatever their state, with the last result of each type of check.)";

constexpr char kChecksDetails[] =
    R"(Passive checks run at once, also beside jobs. The others are Slurm jobs that begin
when the node is idle. A failure is a fault like any other, so the node is drained.
The exit code is 1 unless every check has passed. Checks go on after an interrupt.

  mgmt nodes healthchecks --fields cluster_name=train --type all)";

struct HealthArguments {
  v1::NodeSelector selector;
  bool logs = false;
  Watching watching;
  std::string type = "passive";
  std::vector<std::string> excluded;
  std::string reservation;
  WaitOptions wait;
};

// "HOSTLIST: text" for each text.
std::vector<std::string> LinesByText(const std::map<std::string, std::vector<std::string>>& nodes) {
  std::vector<std::string> lines;
  for (const auto& [text, names] : nodes) lines.push_back(FoldHostlist(names) + ": " + text);
  return lines;
}

void PrintHealthSummary(const v1::HealthView& view) {
  std::vector<std::string> counts;
  for (const v1::GetStatusResponse::HealthState& state : view.states()) {
    counts.push_back(absl::StrCat(state.nodes(), " ", state.name()));
  }
  if (const std::string gpus = GpusLine(view.states()); !gpus.empty()) PrintLine(gpus);
  PrintLine(counts.empty() ? "No compute nodes." : "Nodes: " + absl::StrJoin(counts, ", ") + ".");
  PrintStoppedLadders(view.stopped_ladders());
}

void PrintHealth(const v1::HealthView& view, bool chosen, bool logs) {
  PrintHealthSummary(view);
  std::vector<Row> rows = {
      {"HOSTNAME", "CLUSTER", "STATE", "GATE", "FOR", "CAUSE", "NEXT", "MEANWHILE"}};
  std::map<std::string, std::map<std::string, std::vector<std::string>>> folded;
  std::vector<const v1::NodeHealth*> detailed;
  for (const v1::NodeHealth& node : view.nodes()) {
    if (chosen || logs || node.state() == "admission") detailed.push_back(&node);
    if (!chosen && (node.state() == "warning" || node.state() == "unchecked")) {
      folded[node.state()][node.cause()].push_back(node.hostname());
      continue;
    }
    rows.push_back({node.hostname(), node.cluster_name(), node.state(), node.gate(),
                    AgeText(node.since()), node.cause(), node.action(), node.waits_for()});
  }
  PrintTitledTable(chosen ? "" : "Out of service:", rows);
  PrintResults(chosen || logs ? "Last checks:" : "At the gate:", detailed);
  PrintSection("In service, with warnings:", LinesByText(folded["warning"]));
  PrintSection("In service, unchecked:", LinesByText(folded["unchecked"]));
}

absl::Status ShowHealth(const Invocation& invocation, const HealthArguments& given) {
  v1::HealthQuery query;
  *query.mutable_selector() = given.selector;
  query.set_logs(given.logs);
  return Watch(given.watching, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const v1::HealthView view,
                     Call(invocation.socket, &v1::Healing::Stub::GetHealth, query));
    if (invocation.json) {
      PrintJson(ToJson(view), given.watching.on ? -1 : 2);
    } else {
      PrintHealth(view, given.selector.ByteSizeLong() > 0, given.logs);
    }
    return absl::OkStatus();
  });
}

void TellPending(const v1::HealthView& view) {
  std::map<std::string, std::vector<std::string>> waiting;
  for (const v1::NodeHealth& node : view.nodes()) {
    for (const v1::NodeHealth::Result& result : node.results()) {
      if (result.verdict() != "pending") continue;
      waiting[result.type() + ": " + result.note()].push_back(node.hostname());
    }
  }
  if (!waiting.empty()) PrintProgress(absl::StrJoin(LinesByText(waiting), "; "));
}

absl::Status OutcomeOfChecks(const v1::HealthView& view, bool waited) {
  std::map<std::string, std::set<std::string>> by_verdict;
  for (const v1::NodeHealth& node : view.nodes()) {
    for (const v1::NodeHealth::Result& result : node.results()) {
      const std::string& verdict = result.verdict();
      if (verdict == "passed" || verdict == "skipped" || (verdict == "pending" && !waited))
        continue;
      by_verdict[verdict == "pending" ? "timed out, and still to run" : verdict].insert(
          node.hostname());
    }
  }
  std::vector<std::string> parts;
  for (const auto& [verdict, names] : by_verdict) {
    parts.push_back(verdict + ": " + FoldHostlist({names.begin(), names.end()}));
  }
  return parts.empty() ? absl::OkStatus() : ExitWith(1, absl::StrJoin(parts, "; "));
}

absl::Status RunHealthChecks(const Invocation& invocation, const HealthArguments& given) {
  if (!given.excluded.empty() && given.type != "multi-node" && given.type != "all") {
    return UsageError("--exclude-node goes with --type multi-node or all");
  }
  if (!given.reservation.empty() && given.type == "passive") {
    return UsageError("--reservation does not go with --type passive, which runs no job");
  }
  const absl::Duration wait = given.wait.no_wait ? absl::ZeroDuration() : TimeoutOf(given.wait);
  v1::RunChecksRequest request;
  *request.mutable_selector() = given.selector;
  request.set_type(given.type);
  request.set_excluded(absl::StrJoin(given.excluded, ","));
  request.set_reservation(given.reservation);
  request.set_wait_seconds(absl::ToInt64Seconds(wait));
  request.set_logs(given.logs);
  v1::HealthView view;
  RETURN_IF_ERROR(CallStream(invocation.socket, &v1::Healing::Stub::RunChecks, request,
                             wait + kSlowCallTimeout, [&](const v1::HealthView& news) {
                               TellPending(view = news);
                               return true;
                             }));
  if (invocation.json) {
    Json nodes = Json::array();
    for (const v1::NodeHealth& node : view.nodes()) {
      nodes.push_back({{"hostname", node.hostname()}, {"results", ToJson(node)["results"]}});
    }
    PrintJson(nodes);
  } else {
    std::vector<const v1::NodeHealth*> nodes;
    for (const v1::NodeHealth& node : view.nodes()) nodes.push_back(&node);
    PrintResults("", nodes);
  }
  return OutcomeOfChecks(view, !given.wait.no_wait);
}

}  // namespace

Subcommands HealthCommands() {
  const auto given = std::make_shared<HealthArguments>();
  const Option logs{"--logs", "With the output of the active checks' tools", &given->logs};
  const Options checks = {
      {.names = "--type",
       .help = "Which checks. Default: passive",
       .target = &given->type,
       .value_name = "TYPE",
       .choices = {"passive", "active", "multi-node", "all"}},
      {.names = "--exclude-node",
       .help = "Nodes that are no partners in a multi-node check",
       .target = &given->excluded,
       .value_name = "SET",
       .completion = Completion::kNodes},
      {"--reservation", "The Slurm reservation that the nodes are in", &given->reservation, "NAME"},
      logs,
      NoWaitOption(given->wait),
      TimeoutOption(given->wait)};
  Subcommands commands = {
      {.name = "health",
       .help = "Show which nodes are out of service, why, and what happens next",
       .options = JoinOptions(
           {OptionalSelector(&given->selector), {logs}, WatchingOptions(&given->watching)}),
       .prints_data = true,
       .run = [given](const Invocation& call) { return ShowHealth(call, *given); },
       .details = kHealthDetails},
      {.name = "nodes healthchecks",
       .help = "Run health checks now, and print their results",
       .options = JoinOptions({SelectorOptions(&given->selector), checks}),
       .prints_data = true,
       .run = [given](const Invocation& call) { return RunHealthChecks(call, *given); },
       .details = kChecksDetails}};
  for (const auto part :
       {FigureCommands, RecommendationCommands, InterventionCommands, HistoryCommands}) {
    for (Subcommand& command : part()) commands.push_back(std::move(command));
  }
  return commands;
}

}  // namespace mgmt::client
