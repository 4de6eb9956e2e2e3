// Switches and blocks, with no Slurm running.
#include "absl/strings/str_join.h"
#include "providers/slurm/topology/render.h"
#include "tests/private_slurm/models.h"
#include "tests/support/testing.h"

namespace mgmt::slurm {
namespace {

void AddRacks(Population& population, const std::string& cluster, const std::vector<int>& sizes) {
  for (size_t rack = 0; rack < sizes.size(); ++rack) {
    for (int i = 0; i < sizes[rack]; ++i) {
      population.placed.push_back(InRack(absl::StrCat(cluster, "-", population.placed.size() + 1),
                                         cluster, absl::StrCat("r", rack)));
    }
  }
}

TEST_CASE("A shape decides the levels of its tree") {
  const auto [shape, path] = GENERATE(table<std::string, std::string>({
      {"BM.GPU.GB300.4",
       "c network-block::c:netblock rail::c:netblock:12345678 rack::c:netblock:12345678:r1"},
      {"BM.GPU.A100-v2.8", "c network-block::c:netblock rack::c:netblock:r1"},
      {"BM.Optimized3.36", "c network-block::c:netblock rack::c:netblock:r1"},
      {"BM.GPU.H100.8", "c network-block::c:netblock rail::c:netblock:12345678"},
      {"VM.Standard.E5.Flex", "c rack::c:r1"},
  }));
  SlurmModel::PlacedNode node = InRack("a-1", "c", "r1");
  node.shape = shape;
  node.facts.set_rail("ocid1.computelocalblock.oc1..012345678");
  node.facts.set_island("only");
  CHECK(absl::StrJoin(LayOutTree({.placed = {node}}).switches.back().path, " ") == path);
}

TEST_CASE("A tree names gaps, shortens long names, and takes no text of a node's as it is") {
  const std::string cluster(30, 'c');
  Population population{.placed = {InRack("a-10", "a", "x\n#,[ :'"), InRack("a-2", "a", ""),
                                   InRack("a-1", "a", ""), InRack("b-1", cluster, "12345678")},
                        .others = {"n-1", "n-2"}};
  population.placed.back().facts.set_rail("abcdefgh");
  const std::string file = RenderTreeConf(LayOutTree(population)).file;
  for (const char* line :
       {"SwitchName=mgmt:other Nodes=n-[1-2]\n",
        "SwitchName=a Switches=network-block::a:netblock\n",
        "SwitchName=rack::a:netblock:none Nodes=a-[1-2]\n",
        "SwitchName=rack::a:netblock:x------- Nodes=a-10\n",
        "SwitchName=rack::ccccccccccccccc-0d15895a:netblock:abcdefgh:12345678 Nodes=b-1\n"}) {
    CHECK_CONTAINS(file, line);
  }
  std::ranges::reverse(population.placed);
  CHECK(RenderTreeConf(LayOutTree(population)).file == file);
}

TEST_CASE("Short racks do not shrink blocks, and a large leaf of another shape is cut") {
  Population population;
  AddRacks(population, "gb", {17, 18, 17});
  const Blocks racks = LayOutBlocks(population).value();
  CHECK(racks.sizes.front() == 18);
  CHECK(racks.blocks[0].name == "blk::rack:gb:netblock:r0");
  CHECK(racks.note.empty());
  for (int i = 0; i < 40; ++i) {
    population.placed.push_back({.name = absl::StrCat("v-", i), .cluster = "vm"});
  }
  AddRacks(population, "thin", {2, 2});
  const Blocks mixed = LayOutBlocks(population).value();
  CHECK(mixed.sizes.front() == 18);
  for (const Blocks::Block& block : mixed.blocks) CHECK(block.nodes.size() <= 18);
  CHECK_CONTAINS(mixed.note, "cluster thin");
}

TEST_CASE("Past Slurm's limits a tree loses levels, and blocks are given up") {
  Population population;
  AddRacks(population, "wide", std::vector<int>(5000, 1));
  AddRacks(population, "small", {1});
  const Tree tree = LayOutTree(population);
  CHECK(tree.switches.size() == 6);
  CHECK_CONTAINS(tree.note, "levels of wide,");
  CHECK(!LayOutBlocks(population));
}

}  // namespace
}  // namespace mgmt::slurm
