// The part of search.h that looks for slow links among nodes that are fine in pairs.
#include <algorithm>
#include <iterator>

#include "daemon/benchmark/search.h"

namespace mgmt::benchmark {
namespace {

// A figure that was low by chance can lead one search astray.
constexpr int kMostDescents = 2;

Group Joined(const Group& one, const Group& other) {
  Group both;
  std::ranges::set_union(one, other, std::back_inserter(both));
  return both;
}

Group Common(const Group& one, const Group& other) {
  Group both;
  std::ranges::set_intersection(one, other, std::back_inserter(both));
  return both;
}

}  // namespace

void Search::PlanWhole() {
  if (rest_.size() <= 2) return;
  stage_ = Stage::kWhole;
  purpose_ = rest_.size() == places_.size() ? "all together" : "the others together";
  round_ = {rest_};
}

void Search::AfterWhole(bool slow) {
  if (!slow) return;
  if (++rounds_[Stage::kWhole] > kMostDescents) {
    verdict_.unexplained = Joined(verdict_.unexplained, rest_);
    return;
  }
  const std::vector<Group> halves = Halves(rest_, places_);
  trails_ = {{halves[0], halves[1]}};
  PlanLinks();
}

std::vector<Group> Search::GroupsOf(const Trail& trail) const {
  if (trail.step == Trail::Step::kConfirm) return {Joined(trail.left, trail.right)};
  std::vector<Group> groups;
  if (trail.step == Trail::Step::kApart) {
    for (const Group* side : {&trail.left, &trail.right}) {
      if (side->size() > 1) groups.push_back(*side);
    }
    return groups;
  }
  const std::vector<Group> lefts = Halves(trail.left, places_);
  const std::vector<Group> rights = Halves(trail.right, places_);
  for (size_t i = 0; i < lefts.size(); ++i) {
    const size_t j = trail.step == Trail::Step::kStraight ? i : 1 - i;
    if (j < rights.size()) groups.push_back(Joined(lefts[i], rights[j]));
  }
  return groups;
}

// `slow` has those of its groups that were.
void Search::Follow(Trail trail, const std::vector<Group>& slow) {
  using Step = Trail::Step;
  if (trail.step == Step::kConfirm) {
    if (!slow.empty()) verdict_.links.emplace_back(trail.left, trail.right);
    return;
  }
  if (trail.step == Step::kApart) {
    for (const Group& side : slow) {
      const std::vector<Group> halves = Halves(side, places_);
      trails_.push_back({halves[0], halves[1]});
    }
    if (slow.empty()) trails_.push_back({trail.left, trail.right, Step::kStraight});
    return;
  }
  for (const Group& group : slow) trail.implicated = Joined(trail.implicated, group);
  if (trail.step == Step::kStraight) {
    trail.step = Step::kCrossed;
    trails_.push_back(std::move(trail));
  } else if (trail.implicated.empty()) {
    trails_.push_back({trail.left, trail.right, Step::kConfirm});
  } else if (trail.implicated.size() == trail.left.size() + trail.right.size()) {
    verdict_.links.emplace_back(trail.left, trail.right);
  } else {
    trails_.push_back({Common(trail.left, trail.implicated), Common(trail.right, trail.implicated),
                       Step::kStraight});
  }
}

void Search::AfterLinks(const std::vector<Group>& slow) {
  for (const Trail& trail : std::exchange(trails_, {})) {
    std::vector<Group> own = GroupsOf(trail);
    std::erase_if(own, [&](const Group& group) { return std::ranges::count(slow, group) == 0; });
    Follow(trail, own);
  }
  if (!trails_.empty()) return PlanLinks();
  if (verdict_.links.empty()) PlanWhole();
}

void Search::PlanLinks() {
  stage_ = Stage::kLinks;
  purpose_ = "across the halves";
  for (Trail& trail : trails_) {
    if (trail.left.size() + trail.right.size() == 2) trail.step = Trail::Step::kConfirm;
    if (trail.step == Trail::Step::kApart) purpose_ = "halves";
    for (Group& group : GroupsOf(trail)) round_.push_back(std::move(group));
  }
}

}  // namespace mgmt::benchmark
