#include "providers/slurm/topology/render.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/hostlist.h"
#include "providers/slurm/include_file.h"

namespace mgmt::slurm {
namespace {

// A colon ends a switch's name in a node's Topology=.
std::string WithoutColons(absl::string_view name) {
  return absl::StrReplaceAll(name, {{":", "/"}});
}

std::string Fillers(size_t first, size_t count) {
  return absl::StrCat(kFillerPrefix, "[", first, "-", first + count - 1, "]");
}

void AppendTreeYaml(const Tree& tree, RenderedTopology& out) {
  out.file += "  tree:\n    switches:\n";
  // Slurm adds a switch by itself below a root that it has, but not below a leaf with nodes.
  std::set<std::string> roots;
  for (const Tree::Switch& one : tree.switches) {
    absl::StrAppend(&out.file, "      - switch: '", WithoutColons(one.path.back()), "'\n");
    if (!one.children.empty()) {
      absl::StrAppend(&out.file, "        children: '",
                      WithoutColons(absl::StrJoin(one.children, ",")), "'\n");
      continue;
    }
    roots.insert(absl::StrCat(one.path.front(), " ", one.path.size(), "\n"));
    if (one.nodes.empty()) continue;
    absl::StrAppend(&out.file, "        nodes: '", FoldHostlist(one.nodes), "'\n");
    const std::string path = absl::StrJoin(
        one.path, ":", [](std::string* text, const auto& name) { *text += WithoutColons(name); });
    for (const std::string& node : one.nodes) out.places[node].switches = path;
  }
  out.frame += absl::StrJoin(roots, "");
}

void AppendBlockYaml(const Blocks& blocks, RenderedTopology& out) {
  const std::string sizes = absl::StrJoin(blocks.sizes, ", ");
  absl::StrAppend(&out.file, "  block:\n    block_sizes: [", sizes, "]\n    blocks:\n");
  absl::StrAppend(&out.frame, sizes, "\n");
  for (const Blocks::Block& block : blocks.blocks) {
    absl::StrAppend(&out.file, "      - block: '", block.name, "'\n");
    absl::StrAppend(&out.frame, block.name, "\n");
    if (block.nodes.empty()) continue;
    absl::StrAppend(&out.file, "        nodes: '", FoldHostlist(block.nodes), "'\n");
    for (const std::string& node : block.nodes) out.places[node].block = block.name;
  }
}

}  // namespace

std::string Place::Text() const {
  std::vector<std::string> parts;
  if (!switches.empty()) parts.push_back("tree:" + switches);
  if (!block.empty()) parts.push_back("block:" + block);
  return absl::StrJoin(parts, ",");
}

RenderedTopology RenderTreeConf(const Tree& tree) {
  RenderedTopology out{.settings = "TopologyPlugin=topology/tree\n", .file = kIncludeHeader};
  for (const Tree::Switch& one : tree.switches) {
    if (one.children.empty() && one.nodes.empty()) continue;
    absl::StrAppend(&out.file, "SwitchName=", one.path.back(),
                    one.nodes.empty() ? " Switches=" + absl::StrJoin(one.children, ",")
                                      : " Nodes=" + FoldHostlist(one.nodes),
                    "\n");
  }
  out.frame = out.file;
  return out;
}

// Every daemon that reads this file dies of a block with fewer known nodes than the block size,
// and a slurmd knows no dynamic node but its own. So each block has that many fillers. Only spacers
// share theirs, since --exclusive=topo takes every block that overlaps a job's.
RenderedTopology RenderBlockConf(const Blocks& blocks) {
  const size_t size = blocks.sizes.front();
  RenderedTopology out{.file = kIncludeHeader};
  size_t used = size;
  for (const Blocks::Block& block : blocks.blocks) {
    absl::StrAppend(&out.file, "BlockName=", block.name, " Nodes=", FoldHostlist(block.nodes),
                    block.nodes.empty() ? "" : ",", Fillers(block.is_spacer ? 1 : used + 1, size),
                    "\n");
    if (!block.is_spacer) used += size;
  }
  absl::StrAppend(&out.file, "BlockSizes=", absl::StrJoin(blocks.sizes, ","), "\n");
  out.settings =
      absl::StrCat("TopologyPlugin=topology/block\nNodeName=", Fillers(1, used), " State=FUTURE\n");
  out.frame = out.file;
  return out;
}

RenderedTopology RenderYaml(const std::optional<Tree>& tree, const std::optional<Blocks>& blocks,
                            bool block_is_default) {
  RenderedTopology out{.file = kIncludeHeader};
  const auto begin = [&](const char* name, bool is_default, bool is_flat) {
    const std::string lines =
        absl::StrCat("- topology: ", name, "\n  cluster_default: ", is_default ? "true" : "false",
                     "\n", is_flat ? "  flat: true\n" : "");
    out.file += lines;
    out.frame += lines;
  };
  begin("tree", !block_is_default, !tree);
  if (tree) AppendTreeYaml(*tree, out);
  begin("block", block_is_default, !blocks);
  if (blocks) AppendBlockYaml(*blocks, out);
  return out;
}

}  // namespace mgmt::slurm
