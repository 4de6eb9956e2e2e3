#include "daemon/benchmark/places.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace mgmt::benchmark {

int SharedLevels(const Place& one, const Place& other) {
  return static_cast<int>(std::ranges::mismatch(one, other).in1 - one.begin());
}

std::vector<Group> Halves(const Group& group, const std::vector<Place>& places) {
  const int size = static_cast<int>(group.size());
  if (size < 2) return {group};
  const auto cost = [&](int at) {
    return std::pair(SharedLevels(places[group[at - 1]], places[group[at]]),
                     std::abs(size - 2 * at));
  };
  int cut = 1;
  for (int at = 2; at < size; ++at) {
    if (cost(at) < cost(cut)) cut = at;
  }
  return {Group(group.begin(), group.begin() + cut), Group(group.begin() + cut, group.end())};
}

Group Closest(const Group& group, size_t count, const std::vector<Place>& places) {
  std::vector<int> rack(group.size());
  for (size_t i = 1; i < group.size(); ++i) {
    rack[i] = rack[i - 1] + (places[group[i]] != places[group[i - 1]]);
  }
  const auto cost = [&](size_t first) {
    const size_t last = first + count - 1;
    return std::pair(-SharedLevels(places[group[first]], places[group[last]]),
                     rack[last] - rack[first]);
  };
  size_t best = 0;
  for (size_t first = 1; first + count <= group.size(); ++first) {
    if (cost(first) < cost(best)) best = first;
  }
  return {group.data() + best, group.data() + best + count};
}

}  // namespace mgmt::benchmark
