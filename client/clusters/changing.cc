#include "client/clusters/changing.h"

#include "absl/strings/str_join.h"
#include "base/hostlist.h"
#include "client/declared/changes.h"

namespace mgmt::client {

Options GrowingOptions(ChangeFlags& flags) {
  return {DryRunOption(&flags.caution.dry_run), NoWaitOption(flags.wait),
          TimeoutOption(flags.wait)};
}

Options EndingOptions(ChangeFlags& flags) {
  return JoinOptions(
      {CautionOptions(&flags.caution), {NoWaitOption(flags.wait), TimeoutOption(flags.wait)}});
}

Option NodeNamesOption(std::string* names, bool required) {
  return {.names = "--names",
          .help = "One name for each new node, such as a,b or n-[1-4]",
          .target = names,
          .value_name = "NAME,...",
          .required = required,
          .check = CheckHostlist};
}

absl::Status ExpandNames(const std::string& hostlist,
                         google::protobuf::RepeatedPtrField<std::string>& names) {
  ASSIGN_OR_RETURN(const std::vector<std::string> expanded, ExpandHostlist(hostlist));
  names.Add(expanded.begin(), expanded.end());
  return absl::OkStatus();
}

std::string ChosenText(const v1::ChosenNodes& chosen) {
  std::vector<std::string> all;
  std::vector<std::string> busy;
  for (const v1::ChosenNodes::Entry& node : chosen.nodes()) {
    all.push_back(node.hostname());
    if (node.busy()) busy.push_back(node.hostname());
  }
  return absl::StrCat(all.size(), all.size() == 1 ? " node: " : " nodes: ", FoldHostlist(all),
                      busy.empty() ? "" : " (with jobs: " + FoldHostlist(busy) + ")");
}

void PrintChosen(const Invocation& invocation, const v1::ChosenNodes& chosen, bool dry_run,
                 const char* verb, const char* done) {
  if (invocation.json) {
    return PrintJson(Json{{"nodes", ToJson(chosen)["nodes"]}, {"applied", !dry_run}});
  }
  PrintLine(absl::StrCat(dry_run ? "Would " : "", dry_run ? verb : done, " ", ChosenText(chosen)));
}

absl::Status ConfirmChange(const v1::ClusterChange& preview) {
  const v1::ApplyResponse& changes = preview.applied();
  const bool removes = std::ranges::any_of(
      changes.changes(), [](const auto& change) { return change.action() == "remove"; });
  if (!removes && EndedNodes(changes).empty()) return absl::OkStatus();
  PrintError(absl::StrJoin(ChangeLines(changes), "\n"));
  return Confirm("Their instances and disks are destroyed. Go on?", /*yes=*/false);
}

absl::Status FollowChange(const Invocation& invocation, const v1::ClusterChange& change,
                          const ChangeFlags& flags) {
  const bool applied = !flags.caution.dry_run;
  if (invocation.json) {
    Json json = {{"cluster", change.cluster()}};
    json.update(ChangesJson(change.applied(), applied));
    PrintJson(json);
  } else {
    PrintChanges(change.applied(), applied, /*json=*/false);
  }
  return applied ? WaitForClusters(invocation, {change.cluster()}, flags.wait) : absl::OkStatus();
}

}  // namespace mgmt::client
