// mgmt nodes hold, release, admit, tag and tag-and-terminate, and mgmt health resume
#include <map>

#include "absl/strings/str_join.h"
#include "base/hostlist.h"
#include "client/clusters/changing.h"
#include "client/clusters/progress.h"
#include "client/health/printing.h"
#include "client/nodes/span.h"
#include "mgmt/v1/healing.grpc.pb.h"

namespace mgmt::client {
namespace {

constexpr int kMostDaysHeld = 30;

constexpr char kAdmitDetails[] =
    R"(The node takes jobs without passing its gate. The faults that it has now are still
shown, and stop no job for as long as they last. Any new one drains it again.)";

constexpr char kTagAndTerminateDetails[] =
    R"(Like `nodes terminate`, it lowers the size of each node's cluster, so no node takes
its place until `mgmt clusters add node`. If any tag fails, no node is ended.)";

struct InterventionArguments {
  v1::NodeSelector selector;
  std::string span;
  std::string reason;
  std::string ward;
  ChangeFlags flags;
};

// How the outcome is told, as in "Would hold" and "Held". The third is for no change.
struct Wording {
  const char* would;
  const char* done;
  const char* needless;
};
constexpr Wording kWordings[] = {
    {"Would hold", "Held", ""},
    {"Would release", "Released, to pass the gate again:", "Not held:"},
    {"Would admit", "Admitted", "No gate or fault keeps from jobs:"},
    {"Would tag as unhealthy:", "Tagged as unhealthy:", ""},
    {"Would resume the repairs of", "Resumed the repairs of", ""}};

absl::StatusOr<v1::Intervened> SendIntervention(const Invocation& invocation,
                                                v1::Intervention request, bool dry_run) {
  request.set_dry_run(dry_run);
  return Call(invocation.socket, &v1::Healing::Stub::Intervene, request, kSlowCallTimeout);
}

std::vector<std::string> InterventionLines(const v1::Intervention& request,
                                           const v1::Intervened& reply, bool dry_run) {
  const Wording& wording = kWordings[request.kind()];
  const bool overrules =
      request.kind() == v1::Intervention::ADMIT || request.kind() == v1::Intervention::RESUME;
  std::map<std::string, std::vector<std::string>> changed;
  std::vector<std::string> needless;
  for (const v1::Intervened::Entry& entry : reply.entries()) {
    if (!entry.error().empty()) continue;
    const std::string despite = overrules ? ", despite: " + entry.note() : "";
    (entry.note().empty() ? needless : changed[despite]).push_back(entry.name());
  }
  std::vector<std::string> lines;
  for (const auto& [despite, names] : changed) {
    lines.push_back(
        absl::StrCat(dry_run ? wording.would : wording.done, " ", FoldHostlist(names), despite));
  }
  if (!needless.empty())
    lines.push_back(absl::StrCat(wording.needless, " ", FoldHostlist(needless)));
  if (reply.entries().empty()) lines.emplace_back("Repair has not stopped.");
  return lines;
}

absl::Status TagErrors(const v1::Intervened& reply) {
  std::vector<std::string> errors;
  for (const v1::Intervened::Entry& entry : reply.entries()) {
    if (!entry.error().empty())
      errors.push_back("cannot tag " + entry.name() + ": " + entry.error());
  }
  return errors.empty() ? absl::OkStatus() : absl::AbortedError(absl::StrJoin(errors, "\n"));
}

absl::Status Intervene(const Invocation& invocation, const InterventionArguments& given,
                       v1::Intervention::Kind kind) {
  const Caution& caution = given.flags.caution;
  v1::Intervention request;
  request.set_kind(kind);
  *request.mutable_selector() = given.selector;
  request.set_reason(given.reason);
  request.set_ward(given.ward);
  if (kind == v1::Intervention::HOLD) {
    ASSIGN_OR_RETURN(const absl::Duration span, ParseSpan(given.span, kMostDaysHeld));
    request.set_hold_seconds(absl::ToInt64Seconds(span));
  }
  // The others let jobs onto a faulty node, let many nodes be rebooted, or cannot be taken back.
  const bool is_risky = kind != v1::Intervention::HOLD && kind != v1::Intervention::RELEASE;
  if (is_risky && !caution.dry_run && WillAsk(caution.yes)) {
    ASSIGN_OR_RETURN(const v1::Intervened preview, SendIntervention(invocation, request, true));
    if (!preview.entries().empty()) {
      RETURN_IF_ERROR(
          Confirm(absl::StrJoin(InterventionLines(request, preview, true), "\n") + "\nGo on?",
                  caution.yes));
    }
    for (const auto& entry : preview.entries()) request.add_machines(entry.machine());
  }
  ASSIGN_OR_RETURN(const v1::Intervened reply,
                   SendIntervention(invocation, request, caution.dry_run));
  if (invocation.json) {
    PrintJson({{"entries", ToJson(reply)["entries"]}, {"applied", !caution.dry_run}});
  } else {
    for (const auto& line : InterventionLines(request, reply, caution.dry_run)) PrintLine(line);
  }
  return TagErrors(reply);
}

void TellOfLoweredSizes(const v1::ChosenNodes& chosen, bool dry_run) {
  std::map<std::string, int> ended;
  for (const v1::ChosenNodes::Entry& node : chosen.nodes()) ++ended[node.cluster()];
  ended.erase("");
  for (const auto& [cluster, count] : ended) {
    PrintLine(absl::StrCat("The size of ", cluster, dry_run ? " would be" : " is",
                           " lowered. To get it back: mgmt clusters add node --cluster ", cluster,
                           " --count ", count));
  }
}

absl::Status TagAndTerminate(const Invocation& invocation, const InterventionArguments& given) {
  const Caution& caution = given.flags.caution;
  v1::InterruptNodesRequest ending;
  *ending.mutable_selector() = given.selector;
  ending.set_if_busy(caution.if_busy());
  const auto end = [&](bool dry_run) {
    ending.set_dry_run(dry_run);
    return Call(invocation.socket, &v1::Clusters::Stub::EndNodes, ending, kSlowCallTimeout);
  };
  // What may not be ended is not tagged either.
  ASSIGN_OR_RETURN(v1::ChosenNodes chosen, end(true));
  v1::Intervention tagging;
  tagging.set_kind(v1::Intervention::TAG);
  for (const v1::ChosenNodes::Entry& node : chosen.nodes()) tagging.add_machines(node.machine());
  if (!caution.dry_run) {
    RETURN_IF_ERROR(Confirm(
        absl::StrCat("Tag as unhealthy and terminate ", ChosenText(chosen), "?"), caution.yes));
  }
  ASSIGN_OR_RETURN(const v1::Intervened tagged,
                   SendIntervention(invocation, tagging, caution.dry_run));
  RETURN_IF_ERROR(Annotate(TagErrors(tagged), "no node was ended"));
  if (!caution.dry_run) {
    *ending.mutable_machines() = tagging.machines();
    ASSIGN_OR_RETURN(chosen, end(false));
  }
  PrintChosen(invocation, chosen, caution.dry_run, "tag and terminate", "Tagged, and terminating");
  if (!invocation.json) TellOfLoweredSizes(chosen, caution.dry_run);
  if (caution.dry_run) return absl::OkStatus();
  v1::WatchProgressRequest watch;
  watch.set_after_event(chosen.after_event());
  *watch.mutable_ending() = tagging.machines();
  return WaitFor(invocation, watch, given.flags.wait);
}

}  // namespace

Subcommands InterventionCommands() {
  const auto given = std::make_shared<InterventionArguments>();
  const Options selector = SelectorOptions(&given->selector);
  const Option dry_run = DryRunOption(&given->flags.caution.dry_run);
  const Option yes = YesOption(&given->flags.caution.yes);
  const Option span{
      .names = "--for",
      .help = "How long, such as 4h or 2d. At most 30d",
      .target = &given->span,
      .value_name = "TIME",
      .required = true,
      .check = [](const std::string& text) { return ParseSpan(text, kMostDaysHeld).status(); }};
  const Option reason{"--reason", "What `mgmt health` and `sinfo -R` show", &given->reason, "TEXT"};
  const Option ward{.names = "--cluster",
                    .help = "Only this cluster, or type:NAME for an on-demand type",
                    .target = &given->ward,
                    .value_name = "NAME",
                    .check = CheckNotEmpty,
                    .completion = Completion::kClusters};
  const auto command = [&](const char* name, const char* help, Options options,
                           v1::Intervention::Kind kind, const char* details = "") {
    return Subcommand{
        .name = name,
        .help = help,
        .options = std::move(options),
        .prints_data = true,
        .run = [given, kind](const Invocation& call) { return Intervene(call, *given, kind); },
        .details = details};
  };
  return {
      command("nodes hold", "Drain nodes, and keep repairs off them for a time",
              JoinOptions({selector, {span, reason, dry_run}}), v1::Intervention::HOLD),
      command("nodes release", "End a hold before its time", JoinOptions({selector, {dry_run}}),
              v1::Intervention::RELEASE),
      command("nodes admit", "Let nodes take jobs despite their gate and their faults",
              JoinOptions({selector, {dry_run, yes}}), v1::Intervention::ADMIT, kAdmitDetails),
      command("nodes tag", "Tell the cloud that the nodes' hosts are unhealthy",
              JoinOptions({selector, {dry_run, yes}}), v1::Intervention::TAG),
      command("health resume", "Let repairs go on that stopped because many nodes had one fault",
              {ward, dry_run, yes}, v1::Intervention::RESUME),
      {.name = "nodes tag-and-terminate",
       .help = "Tag nodes as unhealthy, end them, and lower their clusters' sizes",
       .options = JoinOptions({selector, EndingOptions(given->flags)}),
       .prints_data = true,
       .run = [given](const Invocation& call) { return TagAndTerminate(call, *given); },
       .details = kTagAndTerminateDetails}};
}

}  // namespace mgmt::client
