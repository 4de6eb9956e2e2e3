// Finds slow nodes and links from the bandwidth of groups. It does no I/O.
//
// The groups of a round run side by side, so it begins with pairs: they show any number of slow
// nodes at once. A node is blamed when it is slow with three partners that are fine with others.
// Then the rest run together. If that is slow, they are halved along the network until both halves
// are fine, and those are crossed with each other until neither side can be narrowed.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "daemon/benchmark/places.h"

namespace mgmt::benchmark {

class Search {
 public:
  struct Options {
    // The least bus bandwidth of one node and of two. Zero is unknown.
    double node_figure = 0;
    double pair_figure = 0;
    // The share by which a group may fall short of its like.
    double tolerance = 0.1;
    // Groups within a rack are then no measure for those across racks.
    bool racks_share_memory = false;
    // Only of a large all-reduce is it known how its figure falls with more nodes. In any other
    // test, a group is no measure for a larger one.
    bool scales = true;
  };
  struct Verdict {
    Group nodes;
    std::vector<std::pair<Group, Group>> links;
    // Slow together, for no cause that could be singled out.
    Group unexplained;
  };

  // `places` is sorted, and has at least two.
  Search(std::vector<Place> places, Options options);

  // What to measure next. No two share a node. None when the verdict is final.
  const std::vector<Group>& round() const { return round_; }
  const char* purpose() const { return purpose_; }
  // One figure for each group of the round, and zero for a crash or a hang.
  void Take(const std::vector<double>& figures);

  // By all that has been measured so far.
  bool IsSlow(const Group& group, double figure) const;
  const Verdict& verdict() const { return verdict_; }

 private:
  enum class Stage { kPairs, kPartners, kAlone, kWhole, kLinks };
  // Two sides that are slow together.
  struct Trail {
    enum class Step { kApart, kStraight, kCrossed, kConfirm };
    Group left;
    Group right;
    Step step = Step::kApart;
    // The nodes of the crossings that were slow.
    Group implicated;
  };
  // What the pairs say of a node.
  struct Standing {
    bool fine = false;
    // Those with which it was slow, and which are fine.
    Group accusers;
    int last_partner = -1;
  };

  // search.cc
  bool IsInOneMemory(const Group& group) const;
  std::vector<Standing> Standings() const;
  void PlanPairs();
  void AfterPairs();
  void PlanPartners(const Group& suspects, Group partners, const std::vector<Standing>& standings);
  void AfterAlone(const std::vector<Group>& slow);
  // links.cc
  void PlanWhole();
  void AfterWhole(bool slow);
  std::vector<Group> GroupsOf(const Trail& trail) const;
  void Follow(Trail trail, const std::vector<Group>& slow);
  void AfterLinks(const std::vector<Group>& slow);
  void PlanLinks();

  const std::vector<Place> places_;
  const Options options_;
  Stage stage_ = Stage::kPairs;
  std::vector<Group> round_;
  const char* purpose_ = "";
  // How many rounds of each stage have been planned.
  std::map<Stage, int> rounds_;
  // The best figure by IsInOneMemory and size.
  std::map<std::pair<bool, size_t>, double> best_;
  std::vector<std::pair<Group, double>> pairs_;
  // Those that pairs have shown to be fine.
  Group rest_;
  std::vector<Trail> trails_;
  Verdict verdict_;
};

}  // namespace mgmt::benchmark
