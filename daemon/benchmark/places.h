// Nodes by where they are in the network. They are numbered in that order, rack by rack.
#pragma once

#include <array>
#include <string>
#include <vector>

namespace mgmt::benchmark {

inline constexpr const char* kLevelNames[] = {"island", "network block", "rail", "rack"};
// What is unknown is empty.
using Place = std::array<std::string, std::size(kLevelNames)>;

// Ascending.
using Group = std::vector<int>;

// How many levels two places share, from the widest.
int SharedLevels(const Place& one, const Place& other);

// In two, at the widest boundary within it that is nearest to its middle. One node stays whole.
std::vector<Group> Halves(const Group& group, const std::vector<Place>& places);

// `count` neighbours that span the fewest levels, and then the fewest racks.
Group Closest(const Group& group, size_t count, const std::vector<Place>& places);

}  // namespace mgmt::benchmark
