#include "providers/slurm/fresh_nodes.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/hostlist.h"
#include "base/status.h"
#include "providers/slurm/listings.h"
#include "providers/slurm/updates.h"

namespace mgmt::slurm {
namespace {

constexpr absl::Duration kRoundingMargin = absl::Milliseconds(1200);
constexpr absl::Duration kResponseLimit = absl::Seconds(5);

bool InService(const SlurmNode* node) {
  return node != nullptr && node->power == SlurmNode::Power::kUp && !node->drain &&
         node->base != SlurmNode::Base::kDown && !node->not_responding &&
         !node->invalid_registration && !node->power_down_requested;
}

// Where Slurm does not say, it is the present.
absl::StatusOr<std::map<std::string, absl::Time>> SlurmdStarts(
    const Commands& commands, const std::vector<std::string>& names) {
  ASSIGN_OR_RETURN(const std::string text,
                   commands.Run({.argv = {"scontrol", "--all", "--local", "--oneliner", "show",
                                          "nodes", FoldHostlist(names)},
                                 .env = {{"SLURM_TIME_FORMAT", "%s"}}}));
  std::map<std::string, absl::Time> starts;
  for (const std::string& name : names) starts[name] = absl::Now();
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    if (!absl::ConsumePrefix(&line, "NodeName=")) continue;
    const auto node = starts.find(std::string(line.substr(0, line.find(' '))));
    const std::pair<std::string, std::string> halves = absl::StrSplit(line, " SlurmdStartTime=");
    int64_t seconds = 0;
    if (node != starts.end() &&
        absl::SimpleAtoi(halves.second.substr(0, halves.second.find(' ')), &seconds)) {
      node->second = absl::FromUnixSeconds(seconds);
    }
  }
  return starts;
}

}  // namespace

absl::Status FreshNodes::Refresh(const Commands& commands, absl::Duration slurmd_timeout,
                                 const std::function<bool(const std::string&)>& is_ours) {
  ASSIGN_OR_RETURN(std::vector<SlurmNode> nodes, ListNodes(commands));
  std::vector<std::string> names;
  for (const SlurmNode& node : nodes) {
    if (InService(&node) && is_ours(node.name)) names.push_back(node.name);
  }
  if (names.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto starts, SlurmdStarts(commands, names));
  std::erase_if(names, [&](const std::string& name) {
    const auto done = refreshed_.find(name);
    return absl::Now() - starts.at(name) > slurmd_timeout ||
           (done != refreshed_.end() && done->second == starts.at(name));
  });
  if (names.empty()) return absl::OkStatus();
  absl::Time latest = absl::InfinitePast();
  for (const std::string& name : names) latest = std::max(latest, starts.at(name));
  // The start is rounded down, and by the node's clock.
  commands.Sleep(std::clamp(latest + 2 * kRoundingMargin - absl::Now(), absl::ZeroDuration(),
                            kRoundingMargin));
  ASSIGN_OR_RETURN(nodes, ListNodes(commands));
  std::erase_if(names, [&](const std::string& name) { return !InService(FindNode(nodes, name)); });
  RETURN_IF_ERROR(AskToRegister(commands, names));
  const absl::Time deadline = absl::Now() + kResponseLimit;
  while (!names.empty() && absl::Now() < deadline) {
    commands.Sleep(absl::Milliseconds(100));
    ASSIGN_OR_RETURN(nodes, ListNodes(commands));
    std::erase_if(names, [&](const std::string& name) {
      const SlurmNode* node = FindNode(nodes, name);
      if (node != nullptr && node->not_responding) return false;
      refreshed_[name] = starts.at(name);
      return true;
    });
  }
  return absl::OkStatus();
}

}  // namespace mgmt::slurm
