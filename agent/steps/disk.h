// Reading and replacing files as root, also in folders that others can write to.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "base/files.h"

namespace mgmt::agent::steps {

struct FileState {
  enum class Kind { kMissing, kRegular, kLink };
  Kind kind = Kind::kMissing;
  // For a link, its target.
  std::string content;
  // Zero for a link.
  mode_t mode = 0;
  uid_t uid = 0;
  gid_t gid = 0;

  bool operator==(const FileState&) const = default;
};

// The path by which a call that takes no descriptor reaches what `fd` is open on.
std::string PathOf(const Fd& fd);

absl::Status CheckAbsolute(const std::string& path);

// Follows a symbolic link on the way only if it is root's, the agent's, or leads to a folder of
// its own owner. With a `mode`, makes the folder if it is missing, and its parents with 0755.
absl::StatusOr<Fd> OpenFolder(const std::string& path, mode_t mode = 0);

// Does not follow a link. Anything but a regular file or a link is an error.
absl::StatusOr<FileState> Inspect(const std::string& path);

// Where the links of root or the agent at `path` lead, which may be nowhere.
absl::StatusOr<std::string> FollowLinks(std::string path);

// Makes `path` as `state` says in one move, and its missing folders. `approve` comes just before
// that, and gets the path of the finished candidate unless the file is to be removed.
absl::Status Replace(const std::string& path, const FileState& state,
                     const std::function<absl::Status(const std::string&)>& approve);

}  // namespace mgmt::agent::steps
