#include "providers/slurm/topology/move_nodes.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "base/hostlist.h"
#include "base/status.h"
#include "providers/slurm/listings.h"
#include "providers/slurm/updates.h"

namespace mgmt::slurm {
namespace {

using UnitByNode = std::map<std::string, std::string>;

// The leaf switch or the block that each node is in.
absl::StatusOr<UnitByNode> ShownUnits(const Commands& commands, const std::string& topology) {
  ASSIGN_OR_RETURN(const std::string text,
                   commands.Run({.argv = {"scontrol", "show", "topology", topology}}));
  UnitByNode units;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    std::map<absl::string_view, absl::string_view> fields;
    for (const absl::string_view field : absl::StrSplit(line, ' ')) {
      const std::pair<absl::string_view, absl::string_view> halves = absl::StrSplit(field, '=');
      fields.insert(halves);
    }
    const absl::string_view unit = fields[fields["Level"] == "0" ? "SwitchName" : "BlockName"];
    if (unit.empty() || fields["Nodes"].empty()) continue;
    ASSIGN_OR_RETURN(const std::vector<std::string> nodes, ExpandHostlist(fields["Nodes"]));
    for (const std::string& node : nodes) units[node] = std::string(unit);
  }
  return units;
}

}  // namespace

absl::Status MoveNodes(const Commands& commands, const std::map<std::string, Place>& places) {
  if (places.empty()) return absl::OkStatus();
  UnitByNode leaves;
  UnitByNode blocks;
  if (!places.begin()->second.switches.empty()) {
    ASSIGN_OR_RETURN(leaves, ShownUnits(commands, "tree"));
  }
  if (!places.begin()->second.block.empty()) {
    ASSIGN_OR_RETURN(blocks, ShownUnits(commands, "block"));
  }
  std::map<std::string, std::vector<std::string>> moves;
  for (const auto& [node, place] : places) {
    const std::string leaf = place.switches.substr(place.switches.rfind(':') + 1);
    if (leaves[node] != leaf || blocks[node] != place.block) moves[place.Text()].push_back(node);
  }
  if (moves.empty()) return absl::OkStatus();
  // A node may have gone meanwhile, or be in a file that Slurm has not read yet.
  ASSIGN_OR_RETURN(const std::vector<SlurmNode> listed, ListNodes(commands));
  absl::Status status;
  for (auto& [text, nodes] : moves) {
    std::erase_if(nodes, [&](const auto& name) { return FindNode(listed, name) == nullptr; });
    status.Update(SetOnNodes(commands, nodes, "Topology=" + text));
  }
  return status;
}

absl::Status ForgetOtherPlaces(const Commands& commands,
                               const std::map<std::string, Place>& places) {
  ASSIGN_OR_RETURN(const auto saved, ListNodeTopologies(commands));
  std::vector<std::string> nodes;
  for (const auto& [node, text] : saved) {
    const auto place = places.find(node);
    if (place == places.end() || place->second.Text() != text) nodes.push_back(node);
  }
  return SetOnNodes(commands, nodes, "Topology=");
}

}  // namespace mgmt::slurm
