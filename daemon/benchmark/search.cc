// The part of search.h that judges, and that looks for slow nodes.
#include "daemon/benchmark/search.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <tuple>

namespace mgmt::benchmark {
namespace {

constexpr size_t kAccusersNeeded = 3;
// So many ways of pairing try all pairs among four nodes.
constexpr int kMostPairings = 3;

// The share of a pair's bus bandwidth that a healthy group keeps at least. Between two nodes, NCCL
// does more of the work over NVLink.
double ShareAtSize(size_t nodes) {
  return nodes <= 2 ? 1 : 0.8 * std::pow(0.97, std::log2(static_cast<double>(nodes) / 3));
}

}  // namespace

Search::Search(std::vector<Place> places, Options options)
    : places_(std::move(places)), options_(options) {
  PlanPairs();
}

bool Search::IsInOneMemory(const Group& group) const {
  return group.size() == 1 ||
         (options_.racks_share_memory && places_[group.front()] == places_[group.back()]);
}

bool Search::IsSlow(const Group& group, double figure) const {
  const size_t size = group.size();
  const bool spans_memories = options_.racks_share_memory && !IsInOneMemory(group);
  // The figure of a pair is that within a rack. Two racks' NICs may well carry less.
  const size_t counts_as = spans_memories ? std::max<size_t>(size, 3) : size;
  double like = 0;
  if (counts_as > 2 && options_.scales) like = options_.pair_figure * ShareAtSize(counts_as);
  for (const auto& [kind, best] : best_) {
    const auto& [is_in_one, its_size] = kind;
    if (is_in_one != IsInOneMemory(group) || (its_size == 1) != (size == 1)) continue;
    if (its_size < size && !options_.scales) continue;
    // The more nodes a group has in each such rack, the more NICs it has between them.
    if (spans_memories && its_size > 2) continue;
    like = std::max(like, best * std::min(1.0, ShareAtSize(size) / ShareAtSize(its_size)));
  }
  const double least = size == 1 ? options_.node_figure : counts_as == 2 ? options_.pair_figure : 0;
  return figure <= 0 || figure < least || figure < like * (1 - options_.tolerance);
}

void Search::Take(const std::vector<double>& figures) {
  const std::vector<Group> measured = std::exchange(round_, {});
  for (size_t i = 0; i < measured.size(); ++i) {
    double& best = best_[{IsInOneMemory(measured[i]), measured[i].size()}];
    best = std::max(best, figures[i]);
    if (stage_ <= Stage::kPartners) pairs_.emplace_back(measured[i], figures[i]);
  }
  std::vector<Group> slow;
  for (size_t i = 0; i < measured.size(); ++i) {
    if (IsSlow(measured[i], figures[i])) slow.push_back(measured[i]);
  }
  if (stage_ <= Stage::kPartners) return AfterPairs();
  if (stage_ == Stage::kAlone) return AfterAlone(slow);
  stage_ == Stage::kWhole ? AfterWhole(!slow.empty()) : AfterLinks(slow);
}

std::vector<Search::Standing> Search::Standings() const {
  std::vector<Standing> standings(places_.size());
  for (const auto& [pair, figure] : pairs_) {
    if (!IsSlow(pair, figure)) standings[pair[0]].fine = standings[pair[1]].fine = true;
  }
  for (const auto& [pair, figure] : pairs_) {
    for (const int side : {0, 1}) {
      Standing& standing = standings[pair[side]];
      const int partner = standing.last_partner = pair[1 - side];
      if (!standing.fine && standings[partner].fine) standing.accusers.push_back(partner);
    }
  }
  return standings;
}

void Search::PlanPairs() {
  const int count = static_cast<int>(places_.size());
  const int pairing = ++rounds_[Stage::kPairs];
  purpose_ = pairing == 1 ? "pairs" : "other pairs";
  if (pairing > 1 || count <= 4) {
    for (int node = 0; node < count; ++node) {
      const int partner = count == 2 ? 1 : node ^ pairing;
      if (node < partner && partner < count) round_.push_back({node, partner});
    }
    return;
  }
  const auto is_alone = [&](int node) {
    return (node == 0 || places_[node - 1] != places_[node]) &&
           (node + 1 == count || places_[node + 1] != places_[node]);
  };
  // A rack's odd node waits for a partner from its own rack.
  for (int node = 0; node + 1 < count; ++node) {
    if (places_[node] != places_[node + 1] && !(is_alone(node) && is_alone(node + 1))) continue;
    round_.push_back({node, node + 1});
    ++node;
  }
}

void Search::AfterPairs() {
  const std::vector<Standing> standings = Standings();
  const int count = static_cast<int>(places_.size());
  rest_.clear();
  for (int node = 0; node < count; ++node) {
    if (standings[node].fine) rest_.push_back(node);
  }
  // Among so few, one pairing may have a slow node in every pair, with nothing to show it.
  const bool lacks_measure = options_.pair_figure == 0 && count > 2 && count <= 4;
  if (stage_ == Stage::kPairs && rounds_[stage_] < kMostPairings &&
      (rest_.empty() || lacks_measure)) {
    return PlanPairs();
  }
  if (rest_.empty()) {
    stage_ = Stage::kAlone;
    purpose_ = "each node alone";
    for (int node = 0; node < count; ++node) round_.push_back({node});
    return;
  }
  stage_ = Stage::kPartners;
  Group suspects;
  verdict_.nodes.clear();
  for (int node = 0; node < count; ++node) {
    if (standings[node].fine) continue;
    (standings[node].accusers.size() < kAccusersNeeded ? suspects : verdict_.nodes).push_back(node);
  }
  // Each suspect that is cleared becomes a partner, so only a fleet of slow nodes takes more.
  const int most_rounds = 4 + 2 * static_cast<int>(std::bit_width(places_.size()));
  if (!suspects.empty() && ++rounds_[stage_] <= most_rounds) {
    return PlanPartners(suspects, rest_, standings);
  }
  verdict_.unexplained = suspects;
  PlanWhole();
}

void Search::PlanPartners(const Group& suspects, Group partners,
                          const std::vector<Standing>& standings) {
  purpose_ = "suspects with good partners";
  for (const int suspect : suspects) {
    if (partners.empty()) return;
    const Standing& standing = standings[suspect];
    // Near the suspect and far from its last partner, so that no link takes the blame twice.
    const auto merit = [&](int partner) {
      const int near = SharedLevels(places_[suspect], places_[partner]);
      const int last = standing.last_partner < 0 ? suspect : standing.last_partner;
      return std::tuple(-std::ranges::count(standing.accusers, partner),
                        near - SharedLevels(places_[last], places_[partner]), near,
                        -std::abs(suspect - partner));
    };
    const auto partner = std::ranges::max_element(partners, {}, merit);
    round_.push_back({std::min(suspect, *partner), std::max(suspect, *partner)});
    partners.erase(partner);
  }
}

// No pair is fine, so there is no partner to go by.
void Search::AfterAlone(const std::vector<Group>& slow) {
  if (!slow.empty() && ++rounds_[stage_] == 1) {
    purpose_ = "those again";
    round_ = slow;
    return;
  }
  // What all have in common, such as a missing tool, is no node's fault.
  if (slow.size() < places_.size()) {
    for (const Group& alone : slow) verdict_.nodes.push_back(alone[0]);
  }
  Group others(places_.size());
  std::iota(others.begin(), others.end(), 0);
  std::erase_if(others, [&](int node) { return std::ranges::binary_search(verdict_.nodes, node); });
  if (others.size() > 1) verdict_.unexplained = others;
}

}  // namespace mgmt::benchmark
