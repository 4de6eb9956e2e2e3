// Changing the calling thread's mounts.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/files.h"

namespace mgmt::sandbox {

absl::Status Mount(const std::string& source, const std::string& target, const char* type,
                   unsigned long flags, const char* options = nullptr);

// Shows `image` at `target`, and keeps all changes in the folder `changes`. What is mounted below
// `image` is not shown.
absl::Status MountOverlay(const std::string& image, const std::string& changes,
                          const std::string& target);

// An overlay does not notice that its image has changed under a name that it has looked up. This
// makes it look again.
void RefreshOverlay(const std::string& target);

enum class Copy { kAlone, kWithSubmounts, kReadOnly };

// A bind mount that is attached nowhere yet, so that it can be taken to another root or namespace.
absl::StatusOr<Fd> CopyMount(const std::string& path, Copy how);
absl::Status AttachMount(const Fd& copy, const std::string& target);
absl::Status BindMount(const std::string& path, const std::string& target, Copy how);

// Sorted, so parents come first. Those that would mount something when entered are left out.
absl::StatusOr<std::vector<std::string>> MountPoints();

// Whether `path` is `folder` or lies in it. Both are absolute and normal.
bool IsWithin(const std::string& path, const std::string& folder);

}  // namespace mgmt::sandbox
