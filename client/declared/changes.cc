#include "client/declared/changes.h"

#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/hostlist.h"

namespace mgmt::client {
namespace {

std::string CountOfNodes(int count) { return absl::StrCat(count, count == 1 ? " node" : " nodes"); }

std::string LineOfChange(const v1::ApplyResponse::Change& change) {
  std::string line = absl::StrCat(change.action(), " ", change.kind(),
                                  change.name().empty() ? "" : " ", change.name());
  if (!change.keys().empty()) absl::StrAppend(&line, ": ", absl::StrJoin(change.keys(), ", "));
  if (change.added_nodes() > 0)
    absl::StrAppend(&line, "; adds ", CountOfNodes(change.added_nodes()));
  if (!change.ended_nodes().empty()) {
    absl::StrAppend(&line, "; ends ", CountOfNodes(change.ended_nodes_size()), ": ",
                    FoldHostlist({change.ended_nodes().begin(), change.ended_nodes().end()}));
  }
  return line;
}

}  // namespace

std::vector<std::string> ChangeLines(const v1::ApplyResponse& response) {
  std::vector<std::string> lines;
  for (const v1::ApplyResponse::Change& change : response.changes()) {
    lines.push_back(LineOfChange(change));
  }
  if (lines.empty() && response.diffs().empty()) lines.push_back("No changes.");
  for (const v1::ApplyResponse::Diff& diff : response.diffs()) {
    for (const absl::string_view line : absl::StrSplit(diff.text(), '\n', absl::SkipEmpty())) {
      lines.emplace_back(line);
    }
  }
  for (const std::string& note : response.notes()) lines.push_back("Note: " + note);
  if (response.slurm_action() == "restart") {
    lines.push_back("slurmctld will be restarted. Running and pending jobs are kept.");
  } else if (response.slurm_action() == "reconfigure") {
    lines.push_back("Slurm will be reconfigured.");
  }
  return lines;
}

void PrintChangeLines(const v1::ApplyResponse& response) {
  for (const std::string& line : ChangeLines(response)) {
    // PrintLine would drop it, and a diff needs it.
    std::cout << line.substr(0, line.find_first_not_of(" \t"));
    PrintLine(line);
  }
}

Json ChangesJson(const v1::ApplyResponse& response, bool applied) {
  Json json = ToJson(response);
  json["applied"] = applied;
  return json;
}

void PrintChanges(const v1::ApplyResponse& response, bool applied, bool json) {
  if (json) {
    PrintJson(ChangesJson(response, applied));
    return;
  }
  PrintChangeLines(response);
  if (!applied && !response.changes().empty()) PrintLine("Nothing was applied.");
}

std::vector<std::string> EndedNodes(const v1::ApplyResponse& response) {
  std::vector<std::string> nodes;
  for (const v1::ApplyResponse::Change& change : response.changes()) {
    nodes.insert(nodes.end(), change.ended_nodes().begin(), change.ended_nodes().end());
  }
  return nodes;
}

v1::ConfirmedNodes ConfirmationOf(const v1::ApplyResponse& preview) {
  v1::ConfirmedNodes confirmed;
  for (const std::string& node : EndedNodes(preview)) confirmed.add_nodes(node);
  for (const v1::ApplyResponse::Change& change : preview.changes()) {
    if (change.action() == "remove") confirmed.add_nodes(change.kind() + " " + change.name());
  }
  return confirmed;
}

}  // namespace mgmt::client
