// Arranges nodes in switches and blocks, with oci-hpc's levels and names. Nothing joins two
// clusters, so no job spans them. All other nodes together count as one more cluster.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reconcilers/effects.h"

namespace mgmt::slurm {

struct Population {
  std::vector<SlurmModel::PlacedNode> placed;
  std::vector<std::string> others;
};

struct Tree {
  struct Switch {
    // The names from its root down to itself.
    std::vector<std::string> path;
    // It has one or the other. Only the leaf of the other nodes can be empty.
    std::vector<std::string> children;
    std::vector<std::string> nodes;
  };
  // Parents come first.
  std::vector<Switch> switches;
  // Why it has fewer levels than the nodes' facts would give.
  std::string note;
};

struct Blocks {
  struct Block {
    std::string name;
    std::vector<std::string> nodes;
    // It stays empty, and keeps clusters apart.
    bool is_spacer = false;
  };
  std::vector<Block> blocks;
  // The first is that of one block.
  std::vector<size_t> sizes;
  // Which cluster no job can use in full.
  std::string note;
};

// The most nodes that the blocks which are not spacers have room for.
inline constexpr size_t kMostBlockPlaces = 20000;

// Both need a placed node. The result does not depend on the order of nodes.
Tree LayOutTree(const Population& population);
// Unset when it would take more blocks than Slurm handles well.
std::optional<Blocks> LayOutBlocks(const Population& population);

}  // namespace mgmt::slurm
