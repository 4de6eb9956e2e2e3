// Writes a layout in the two forms that Slurm takes.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "providers/slurm/topology/layout.h"

namespace mgmt::slurm {

// The start of the names of nodes that never exist, and only make up the numbers in a block.
inline constexpr char kFillerPrefix[] = "mgmt-filler-";

struct Place {
  // The switches from the root down, joined by colons. Either is empty where there is no such
  // topology.
  std::string switches;
  std::string block;

  // As a node's Topology= has it.
  std::string Text() const;
};

struct RenderedTopology {
  // For mgmt.conf.
  std::string settings;
  // The text of the topology file.
  std::string file;
  // What of the file only a reconfigure can change.
  std::string frame;
  // By node, where Slurm can move nodes while it runs.
  std::map<std::string, Place> places;
};

// topology.conf.
RenderedTopology RenderTreeConf(const Tree& tree);
RenderedTopology RenderBlockConf(const Blocks& blocks);

// topology.yaml, with the topologies `tree` and `block`. One that is unset is flat.
RenderedTopology RenderYaml(const std::optional<Tree>& tree, const std::optional<Blocks>& blocks,
                            bool block_is_default);

}  // namespace mgmt::slurm
