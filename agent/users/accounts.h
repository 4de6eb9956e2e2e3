// The host's passwd, shadow, group and gshadow files.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "mgmt/v1/host.pb.h"

namespace mgmt::agent::users {

// Ids below this belong to the system.
inline constexpr uint32_t kFirstUserId = 1000;

struct Accounts {
  // What the host has of the wanted users and groups. A user that it had by itself has the home and
  // the group of its own entry.
  v1::HostUsers present;
  std::vector<std::string> problems;
  bool changed = false;
};

// Adds and updates the wanted entries, and removes those that it once added. It rewrites each file
// at most once, under the lock that useradd takes.
absl::StatusOr<Accounts> WriteAccounts(const std::string& root, const v1::HostUsers& wanted);

// Keeps the one file that gives sudo to those of `present` who have it.
absl::Status WriteSudoers(const std::string& root, const v1::HostUsers& present);

}  // namespace mgmt::agent::users
