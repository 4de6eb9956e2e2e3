// Making, mounting and taking down the scratch space.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "agent/disks/drives.h"
#include "agent/disks/scratch.h"

namespace mgmt::agent::disks {

// The spec's path on this host, without links.
std::string MountPointOf(const Host& host, const v1::LocalDiskSpec& spec);

// Whether a probed device is marked as scratch space, or a member of it: ours or oci-hpc's.
bool IsScratch(const Device& device);

struct Laid {
  // The folders at which scratch space is mounted.
  std::vector<std::string> points;
  // Those of them that were mounted just now, and those that have a new file system.
  std::vector<std::string> mounted;
  std::vector<std::string> fresh;
  // Drives that were left alone for what they hold.
  std::vector<std::string> foreign;
};

// Mounts what the drives hold of ours or of oci-hpc's, or else lays out the blank ones. Wipes
// nothing, and can be repeated. NOT_FOUND says that a program is missing, and DATA_LOSS that the
// drives do not give back what they held.
absl::Status LayOut(const Host& host, const v1::LocalDiskSpec& spec, Laid& laid);

enum class Reach { kScratch, kAllDrives };

// Unmounts the scratch space at `points`, stops its arrays, and leaves blank each drive that may be
// wiped. Returns those that may not, with the reason. If the scratch space is on one of them, or
// `spec` could not be laid out for want of a program, nothing is changed.
absl::StatusOr<std::vector<std::string>> Wipe(const Host& host, const v1::LocalDiskSpec& spec,
                                              const std::vector<std::string>& points, Reach reach);

// NOT_FOUND unless the programs that lay out so many drives are installed.
absl::Status FindLayoutTools(const v1::LocalDiskSpec& spec, size_t drives);

}  // namespace mgmt::agent::disks
