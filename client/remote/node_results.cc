#include "client/remote/node_results.h"

#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/digest.h"
#include "base/hostlist.h"
#include "client/output.h"

namespace mgmt::client {
namespace {

bool TaskSucceeded(const v1::NodeTaskResult& result) {
  return result.outcome() == v1::NodeTaskResult::EXITED && result.exit_code() == 0;
}

std::string OutcomeText(const v1::NodeTaskResult& result) {
  if (TaskSucceeded(result)) return "ok";
  if (result.outcome() == v1::NodeTaskResult::EXITED) {
    return absl::StrCat("exit ", result.exit_code());
  }
  const std::string name = v1::NodeTaskResult::Outcome_Name(result.outcome());
  return absl::StrCat(absl::StrReplaceAll(absl::AsciiStrToLower(name), {{"_", " "}}),
                      result.error().empty() ? "" : ": ", result.error());
}

// Tabs, indentation and UTF-8 stay. Control characters, of one byte or two, become question marks.
std::string WithoutControls(absl::string_view line) {
  std::string text(absl::StripSuffix(line, "\r"));
  for (size_t i = 0; i < text.size(); ++i) {
    if (absl::ascii_iscntrl(text[i]) && text[i] != '\t') text[i] = '?';
    if (text[i] == '\xc2' && static_cast<unsigned char>(text[i + 1]) < 0xa0) {
      text.replace(i, text[i + 1] & 0x80 ? 2 : 1, "?");
    }
  }
  return text;
}

void PrintNodeOutput(absl::string_view output, absl::string_view prefix) {
  if (output.empty()) return;
  for (const absl::string_view line : absl::StrSplit(absl::StripSuffix(output, "\n"), '\n')) {
    std::cout << prefix << WithoutControls(line) << '\n';
  }
}

}  // namespace

void NodeResults::Add(const v1::RunOnNodesResponse& response) {
  total_ += response.nodes_size();
  awaited_.insert(response.nodes().begin(), response.nodes().end());
  for (const auto& entry : response.results()) Add(entry.node(), entry.result());
}

void NodeResults::Add(const std::string& node, v1::NodeTaskResult result) {
  if (const auto found = awaited_.find(node); found != awaited_.end()) awaited_.erase(found);
  result.clear_id();
  Group& group = groups_[Sha256Hex(result.SerializeAsString())];
  group.result = std::move(result);
  group.nodes.push_back(node);
}

void NodeResults::GiveUp(const std::string& why) {
  v1::NodeTaskResult result;
  result.set_outcome(v1::NodeTaskResult::NO_ANSWER);
  result.set_error(why);
  for (const std::string& node : awaited()) Add(node, result);
}

std::vector<NodeResults::Group> NodeResults::Ordered() const {
  std::vector<Group> groups;
  for (const auto& [digest, group] : groups_) {
    std::ranges::sort(groups.emplace_back(group).nodes, NaturalLess);
  }
  std::ranges::sort(groups, [](const Group& left, const Group& right) {
    const bool succeeded = TaskSucceeded(left.result);
    if (succeeded != TaskSucceeded(right.result)) return succeeded;
    return NaturalLess(left.nodes.front(), right.nodes.front());
  });
  return groups;
}

void NodeResults::Print(bool json) const {
  Json all = Json::array();
  for (const auto& [result, nodes] : Ordered()) {
    if (json) {
      const bool exited = result.outcome() == v1::NodeTaskResult::EXITED;
      all.push_back({{"nodeset", FoldHostlist(nodes)},
                     {"nodes", nodes},
                     {"outcome", v1::NodeTaskResult::Outcome_Name(result.outcome())},
                     {"exit_code", exited ? Json(result.exit_code()) : Json()},
                     {"error", result.error()},
                     {"stdout", result.out()},
                     {"stderr", result.err()},
                     {"cut_bytes", result.cut_bytes()}});
      continue;
    }
    PrintLine(
        absl::StrCat("--- ", FoldHostlist(nodes), " (", nodes.size(), "): ", OutcomeText(result)));
    PrintNodeOutput(result.out(), "");
    PrintNodeOutput(result.err(), "stderr: ");
    if (result.cut_bytes() > 0) {
      PrintLine(absl::StrCat("[output cut: ", result.cut_bytes(), " more bytes]"));
    }
  }
  if (json) PrintJson(all);
}

absl::Status NodeResults::Verdict() const {
  std::vector<std::string> failed;
  for (const auto& [digest, group] : groups_) {
    if (TaskSucceeded(group.result)) continue;
    failed.insert(failed.end(), group.nodes.begin(), group.nodes.end());
  }
  if (failed.empty()) return absl::OkStatus();
  return absl::UnknownError(
      absl::StrCat("did not succeed on ", failed.size(), " of ", total_,
                   total_ == 1 ? " node: " : " nodes: ", FoldHostlist(failed)));
}

}  // namespace mgmt::client
