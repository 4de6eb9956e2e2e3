// One user's home. All that is in it is touched with the user's own rights.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "agent/users/as_user.h"

namespace mgmt::agent::users {

// What a new home gets. A folder comes before its content.
struct SkeletonEntry {
  // Within the home.
  std::string path;
  // With the type, as in stat(2).
  mode_t mode = 0;
  // A file's content or a link's target.
  std::string content;
};
using Skeleton = std::vector<SkeletonEntry>;

// Empty for a folder that is missing.
absl::StatusOr<Skeleton> ReadSkeleton(const std::string& folder);

// NOT_FOUND for a home that is missing, and FAILED_PRECONDITION for one that is not the user's.
absl::Status CheckHome(const std::string& home, const FileRights& user);

// The home appears whole or not at all, also where several hosts make it at once.
absl::Status MakeHome(const std::string& home, const FileRights& user, const Skeleton& skeleton);

// Makes `keys` our lines of authorized_keys, and leaves the user's own. True if that was a change.
absl::StatusOr<bool> SetKeys(const std::string& home, const FileRights& user,
                             const std::vector<std::string>& keys);

}  // namespace mgmt::agent::users
