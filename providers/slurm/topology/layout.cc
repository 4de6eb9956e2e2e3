#include "providers/slurm/topology/layout.h"

#include <openssl/sha.h>

#include <algorithm>
#include <bit>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/hostlist.h"

namespace mgmt::slurm {
namespace {

constexpr char kOthers[] = "mgmt:other";
constexpr size_t kLongestName = 64;
constexpr size_t kLongestClusterToken = 24;
constexpr size_t kTokenLength = 8;
// slurmctld stands still for the cube of the one and the square of the other when it loads them.
constexpr size_t kMostSwitches = 1000;
constexpr size_t kMostBlocks = 4096;
constexpr size_t kMostSlotsOfOthers = 256;

struct Level {
  const char* name;
  const std::string& (v1::HostFacts::*fact)() const;
};
constexpr Level kIsland{"island", &v1::HostFacts::island};
constexpr Level kNetworkBlock{"network-block", &v1::HostFacts::network_block};
constexpr Level kRail{"rail", &v1::HostFacts::rail};
constexpr Level kRack{"rack", &v1::HostFacts::rack};

using Tokens = std::vector<std::string>;

struct Cluster {
  std::string name;
  // Whether its racks are NVLink domains.
  bool is_gb = false;
  std::vector<Level> levels;
  std::vector<const SlurmModel::PlacedNode*> members;
};

// Facts come from nodes, so they can be any text.
std::string Plain(std::string text) {
  for (char& letter : text) {
    if (!absl::ascii_isalnum(letter) && letter != '_' && letter != '.') letter = '-';
  }
  return text;
}

std::string Shortened(const std::string& name, size_t limit) {
  if (name.size() <= limit) return name;
  std::string digest(SHA_DIGEST_LENGTH, '\0');
  SHA1(reinterpret_cast<const unsigned char*>(name.data()), name.size(),
       reinterpret_cast<unsigned char*>(digest.data()));
  std::string start = name.substr(0, limit - kTokenLength - 1);
  start.erase(start.find_last_not_of("-_") + 1);
  return absl::StrCat(start, "-", absl::BytesToHexString(digest).substr(0, kTokenLength));
}

std::string TokenOf(const std::string& fact) {
  if (fact.empty()) return "none";
  return Plain(fact.substr(fact.size() - std::min(fact.size(), kTokenLength)));
}

std::string UnitName(const std::string& start, const Cluster& cluster, const Tokens& tokens) {
  std::string name = start + Shortened(cluster.name, kLongestClusterToken);
  for (const std::string& token : tokens) absl::StrAppend(&name, ":", token);
  return Shortened(name, kLongestName);
}

bool IsGb(const std::string& shape) { return absl::StrContains(shape, "GPU.GB"); }

// For a shape in upper case.
std::vector<Level> LevelsOfShape(const std::string& shape) {
  if (IsGb(shape)) return {kNetworkBlock, kRail, kRack};
  if (shape == "BM.GPU4.8" || shape == "BM.GPU.B4.8" || shape == "BM.GPU.A100-V2.8" ||
      absl::StrContains(shape, "HPC") || absl::StrContains(shape, "OPTIMIZED")) {
    return {kNetworkBlock, kRack};
  }
  if (absl::StrContains(shape, "GPU")) return {kNetworkBlock, kRail};
  return {kRack};
}

size_t CountKnown(const Cluster& cluster, const Level& level) {
  std::set<absl::string_view> values;
  for (const SlurmModel::PlacedNode* node : cluster.members) {
    values.insert((node->facts.*level.fact)());
  }
  return values.size() - values.count("");
}

std::vector<Cluster> ClustersOf(const Population& population) {
  std::map<std::string, Cluster> by_name;
  for (const SlurmModel::PlacedNode& node : population.placed) {
    by_name[Plain(node.cluster)].members.push_back(&node);
  }
  std::vector<Cluster> clusters;
  for (auto& [name, cluster] : by_name) {
    cluster.name = name;
    std::ranges::sort(cluster.members, NaturalLess, &SlurmModel::PlacedNode::name);
    const std::string shape = absl::AsciiStrToUpper(cluster.members.front()->shape);
    cluster.is_gb = IsGb(shape);
    if (CountKnown(cluster, kIsland) > 1) cluster.levels.push_back(kIsland);
    for (const Level& level : LevelsOfShape(shape)) {
      if (CountKnown(cluster, level) > 0) cluster.levels.push_back(level);
    }
    clusters.push_back(std::move(cluster));
  }
  return clusters;
}

// The nodes of each leaf. Neighbours in the network are neighbours here.
std::map<Tokens, std::vector<std::string>> LeavesOf(const Cluster& cluster) {
  std::map<Tokens, std::vector<std::string>> leaves;
  for (const SlurmModel::PlacedNode* node : cluster.members) {
    Tokens tokens;
    for (const Level& level : cluster.levels) {
      tokens.push_back(TokenOf((node->facts.*level.fact)()));
    }
    leaves[tokens].push_back(node->name);
  }
  return leaves;
}

std::vector<Tree::Switch> SwitchesOf(const Cluster& cluster) {
  std::map<std::vector<std::string>, Tree::Switch> by_path;
  for (auto& [tokens, nodes] : LeavesOf(cluster)) {
    std::vector<std::string> path = {Shortened(cluster.name, kLongestName)};
    Tokens above;
    for (const std::string& token : tokens) {
      const std::string level = cluster.levels[above.size()].name;
      above.push_back(token);
      std::vector<std::string>& siblings = by_path[path].children;
      path.push_back(UnitName(level + "::", cluster, above));
      if (siblings.empty() || siblings.back() != path.back()) siblings.push_back(path.back());
    }
    by_path[path].nodes = std::move(nodes);
  }
  std::vector<Tree::Switch> switches;
  for (auto& [path, one] : by_path) switches.emplace_back(std::move(one)).path = path;
  return switches;
}

// The largest leaf, so that a short one changes nothing. Where there are NVLink domains, the
// largest of those.
size_t BlockSizeOf(const std::vector<Cluster>& clusters) {
  const bool any_is_gb = std::ranges::any_of(clusters, &Cluster::is_gb);
  size_t size = 1;
  for (const Cluster& cluster : clusters) {
    if (any_is_gb && !cluster.is_gb) continue;
    for (const auto& [tokens, nodes] : LeavesOf(cluster)) size = std::max(size, nodes.size());
  }
  return size;
}

std::vector<Blocks::Block> BlocksOf(const Cluster& cluster, size_t size) {
  const std::string start =
      absl::StrCat("blk::", cluster.levels.empty() ? "cluster" : cluster.levels.back().name, ":");
  std::vector<Blocks::Block> blocks;
  for (const auto& [tokens, nodes] : LeavesOf(cluster)) {
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (i % size == 0) {
        Tokens all = tokens;
        if (i > 0) all.push_back(absl::StrCat(i / size + 1));
        blocks.push_back({.name = UnitName(start, cluster, all)});
      }
      blocks.back().nodes.push_back(nodes[i]);
    }
  }
  return blocks;
}

size_t BlocksFor(size_t nodes, size_t size) { return (nodes + size - 1) / size; }

// Slurm looks for a job in aligned runs of 2^n blocks, of which the job needs more than half. So
// when each cluster starts an aligned run of which it fills at most half, a run that has two
// clusters never has enough nodes.
struct Region {
  std::vector<Blocks::Block> blocks;
  size_t length = 0;
};

}  // namespace

Tree LayOutTree(const Population& population) {
  std::vector<Cluster> clusters = ClustersOf(population);
  std::vector<std::vector<Tree::Switch>> parts;
  size_t total = 0;
  for (const Cluster& cluster : clusters) total += parts.emplace_back(SwitchesOf(cluster)).size();
  std::set<std::string> coarse;
  while (total > std::max(kMostSwitches, clusters.size())) {
    const auto largest = std::ranges::max_element(parts, {}, std::ranges::size);
    Cluster& cluster = clusters[largest - parts.begin()];
    cluster.levels.pop_back();
    coarse.insert(cluster.name);
    total -= largest->size();
    *largest = SwitchesOf(cluster);
    total += largest->size();
  }
  // Of two switches that suit a job equally, Slurm takes the later.
  Tree tree{.switches = {{.path = {kOthers}, .nodes = population.others}}};
  for (std::vector<Tree::Switch>& part : parts) {
    std::ranges::move(part, std::back_inserter(tree.switches));
  }
  if (!coarse.empty()) {
    tree.note = absl::StrCat("the tree lacks the lowest levels of ", absl::StrJoin(coarse, ", "),
                             ", since more than ", kMostSwitches, " switches would stall Slurm");
  }
  return tree;
}

std::optional<Blocks> LayOutBlocks(const Population& population) {
  const std::vector<Cluster> clusters = ClustersOf(population);
  const size_t size = BlockSizeOf(clusters);
  Blocks result;
  // One block of any size lets a job have any of these nodes together.
  const size_t slots = std::min(BlocksFor(population.others.size(), size), kMostSlotsOfOthers);
  std::vector<Region> regions = {{.blocks = {{.name = kOthers, .nodes = population.others}},
                                  .length = 2 * std::bit_ceil(slots)}};
  size_t places = size;
  for (const Cluster& cluster : clusters) {
    Region& region = regions.emplace_back(Region{.blocks = BlocksOf(cluster, size)});
    region.length = 2 * std::bit_ceil(region.blocks.size());
    places += region.blocks.size() * size;
    if (region.blocks.size() > BlocksFor(cluster.members.size(), size)) {
      result.note =
          absl::StrCat("cluster ", cluster.name, " has blocks well short of ", size,
                       " nodes, so a job on all of it needs --segment, or topology: tree");
    }
  }
  std::ranges::stable_sort(regions, std::greater(), &Region::length);
  size_t start = 0;
  for (Region& region : regions) {
    if (start + region.blocks.size() > kMostBlocks) return std::nullopt;
    while (result.blocks.size() < start) {
      result.blocks.push_back(
          {.name = absl::StrCat("mgmt:spacer-", result.blocks.size()), .is_spacer = true});
    }
    std::ranges::move(region.blocks, std::back_inserter(result.blocks));
    start += region.length;
  }
  if (places > kMostBlockPlaces) return std::nullopt;
  // A job above the last size could have any nodes at all.
  for (size_t run = 1; run <= std::bit_ceil(result.blocks.size()); run *= 2) {
    result.sizes.push_back(run * size);
  }
  return result;
}

}  // namespace mgmt::slurm
