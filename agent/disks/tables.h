// The kernel's tables of mounts and of arrays.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "agent/disks/scratch.h"

namespace mgmt::agent::disks {

struct Mount {
  dev_t device = 0;
  std::string point;
};

// In the order in which they were made.
std::vector<Mount> ReadMounts(const Host& host);

struct Array {
  std::string name;
  bool active = false;
  // It lacks a member, or has one that has failed.
  bool degraded = false;
  std::vector<std::string> members;
};

std::vector<Array> ParseMdstat(absl::string_view text);
std::vector<Array> ReadArrays(const Host& host);

}  // namespace mgmt::agent::disks
