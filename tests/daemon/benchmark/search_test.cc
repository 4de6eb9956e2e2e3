// The search for slow nodes and links, against made-up networks.
#include "daemon/benchmark/search.h"

#include <bit>
#include <cmath>
#include <random>
#include <set>

#include "tests/support/testing.h"

namespace mgmt::benchmark {
namespace {

class Network {
 public:
  // Racks hold one to `largest_rack` nodes, and each wider level one to four of the next.
  Network(unsigned seed, int count, int largest_rack) : random_(seed) {
    std::array<int, 4> at{};
    for (int node = 0, room = 0; node < count; ++node, --room) {
      if (room == 0) {
        room = 1 + Pick(largest_rack);
        for (int level = 3; level == 3 || (level >= 0 && Pick(4) == 0); --level) ++at[level];
      }
      Place& place = places.emplace_back();
      for (size_t level = 0; level < at.size(); ++level)
        place[level] = absl::StrCat(1000 + at[level]);
    }
    if (seed % 2 == 0) options = {.node_figure = 440, .pair_figure = 440};
    if (seed % 3 == 0) penalty_ = 0;
  }

  int Pick(int choices) { return static_cast<int>(random_() % choices); }

  Group RackOf(int node) const {
    Group rack;
    for (int other = 0; other < std::ssize(places); ++other) {
      if (places[other] == places[node]) rack.push_back(other);
    }
    return rack;
  }

  Search::Verdict Run() {
    Search search(places, options);
    for (rounds = 0; !search.round().empty(); ++rounds) {
      std::set<int> used;
      size_t count = 0;
      std::vector<double> figures;
      for (const Group& group : search.round()) {
        used.insert(group.begin(), group.end());
        count += group.size();
        figures.push_back(Measure(group));
      }
      REQUIRE((used.size() == count && rounds < 200));
      search.Take(figures);
    }
    return search.verdict();
  }

  std::vector<Place> places;
  Search::Options options;
  // They slow any group of two or more, or with `shows_alone` of one too.
  Group slow_nodes;
  bool shows_alone = false;
  std::pair<Group, Group> slow_link;
  // The measurement with this number is low for no reason.
  int fluke = -1;
  int rounds = 0;

 private:
  double Measure(const Group& group) {
    const auto touches = [&](const Group& some) {
      return std::ranges::find_first_of(group, some) != group.end();
    };
    const bool is_slow = (touches(slow_nodes) && (shows_alone || group.size() > 1)) ||
                         (touches(slow_link.first) && touches(slow_link.second));
    // Larger groups reach less, as real ones do, and every figure varies by 3 %.
    const double healthy = group.size() <= 2 ? 470 : 400 - 6 * std::log2(group.size());
    return healthy * (0.97 + Pick(61) / 1000.0) * (is_slow || fluke-- == 0 ? penalty_ : 1);
  }

  std::mt19937 random_;
  // Zero is a crash.
  double penalty_ = 0.7;
};

bool BlamesOnly(const Search::Verdict& verdict, const Group& nodes) {
  return verdict.nodes == nodes && verdict.links.empty() && verdict.unexplained.empty();
}

TEST_CASE("One slow node among 64 is named in at most 7 rounds, wherever it is") {
  for (unsigned seed = 0; seed < 192; ++seed) {
    CAPTURE(seed);
    Network network(seed, 64, seed < 64 ? 1 : seed < 128 ? 4 : 18);
    network.slow_nodes = {static_cast<int>(seed % 64)};
    CHECK(BlamesOnly(network.Run(), network.slow_nodes));
    CHECK(network.rounds <= 7);
  }
}

TEST_CASE("Exactly the slow nodes are named at any size, despite a figure that is low by chance") {
  for (unsigned seed = 0; seed < 600; ++seed) {
    const int count = 3 + static_cast<int>(seed % 70);
    Network network(seed, count, 1 + static_cast<int>(seed % 7));
    std::set<int> slow;
    for (int i = std::min(network.Pick(4), count / 3); i > 0; --i) slow.insert(network.Pick(count));
    network.slow_nodes = {slow.begin(), slow.end()};
    if (count > 8) network.fluke = network.Pick(count);
    CAPTURE(seed, count, network.slow_nodes, network.fluke);
    CHECK(BlamesOnly(network.Run(), network.slow_nodes));
    CHECK(network.rounds <= 12);
  }
}

TEST_CASE("A slow link between two racks or two nodes is named, and no node is blamed") {
  for (unsigned seed = 0; seed < 400; ++seed) {
    const int count = 16 + static_cast<int>(seed % 90);
    Network network(seed, count, 1 + static_cast<int>(seed % 5));
    const int one = network.Pick(count - 1);
    const int other = one + 1 + network.Pick(count - one - 1);
    network.slow_link = {{one}, {other}};
    if (seed % 4 < 2 && network.places[one] != network.places[other]) {
      network.slow_link = {network.RackOf(one), network.RackOf(other)};
    }
    CAPTURE(seed, count, one, other);
    const Search::Verdict verdict = network.Run();
    CHECK((verdict.nodes.empty() && verdict.unexplained.empty()));
    CHECK(verdict.links == std::vector{network.slow_link});
    CHECK(network.rounds <= 4 + 3 * static_cast<int>(std::bit_width(network.places.size())));
  }
}

TEST_CASE("Where no pair is fine, only a node that is slow alone is blamed") {
  Network two(2, 2, 1);
  CHECK(BlamesOnly(two.Run(), {}));
  two.slow_nodes = {1};
  CHECK(two.Run().unexplained == Group{0, 1});
  two.shows_alone = true;
  CHECK(BlamesOnly(two.Run(), {1}));

  Network all(2, 6, 2);
  all.slow_nodes = {0, 1, 2, 3, 4, 5};
  all.shows_alone = GENERATE(false, true);
  const Search::Verdict verdict = all.Run();
  CHECK((verdict.nodes.empty() && verdict.unexplained == all.slow_nodes));
}

template <typename Measure>
Search::Verdict RunOn(Search& search, const Measure& measure) {
  while (!search.round().empty()) {
    std::vector<double> figures;
    for (const Group& group : search.round()) figures.push_back(measure(group));
    search.Take(figures);
  }
  return search.verdict();
}

TEST_CASE("A rack that shares GPU memory is no measure for a group across racks") {
  std::vector<Place> places;
  for (const char* rack : {"a", "a", "b", "b", "b", "c"}) places.push_back({"", "", "", rack});
  Search search(places, {.pair_figure = 440, .racks_share_memory = true});
  const auto healthy = [&](const Group& group) {
    return places[group.front()] == places[group.back()] || group.size() > 3 ? 850 : 380;
  };
  CHECK(BlamesOnly(RunOn(search, healthy), {}));
  CHECK(!search.IsSlow({0, 1, 2}, 380));
  CHECK(search.IsSlow({0, 1, 2}, 200));
  CHECK(Closest({0, 1, 2, 3, 4}, 3, places) == Group{2, 3, 4});
}

TEST_CASE("No link is blamed because an all-to-all falls with the number of nodes") {
  Search search(std::vector<Place>(12), {.pair_figure = 80, .scales = false});
  const auto healthy = [](const Group& group) {
    return 45 / (1 - 1 / static_cast<double>(group.size()));
  };
  CHECK(BlamesOnly(RunOn(search, healthy), {}));
}

}  // namespace
}  // namespace mgmt::benchmark
