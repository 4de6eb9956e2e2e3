// The homes of all users, and the SSH keys in them.
#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "mgmt/v1/host.pb.h"

namespace mgmt::agent::users {

class Homes {
 public:
  explicit Homes(std::string root) : root_(std::move(root)) {}

  // Makes the homes that are missing and sets their keys, and takes our keys out of the homes of
  // users who have gone. Returns the problems.
  std::vector<std::string> Keep(const v1::HostUsers& present, bool makes_keys);

  // Keep passes over a user for whom it has succeeded before, until this is called.
  void Forget() { done_.clear(); }

 private:
  const std::string root_;
  std::set<std::string> done_;
};

}  // namespace mgmt::agent::users
