// Touching files with a user's rights in place of root's.
#pragma once

#include <sys/types.h>

#include <functional>
#include <vector>

#include "absl/status/status.h"

namespace mgmt::agent::users {

struct FileRights {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
};

// Other threads keep their rights. Whatever the user has put in a home cannot lead `work` to a file
// that is not theirs, and a file server that squashes root lets it in. It must start no program.
absl::Status AsUser(const FileRights& user, const std::function<absl::Status()>& work);

}  // namespace mgmt::agent::users
