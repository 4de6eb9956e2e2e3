#include "sandbox/mounts.h"

#include <fcntl.h>
#include <mntent.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"

namespace mgmt::sandbox {
namespace {

std::string AsOverlayOption(const std::string& path) {
  return absl::StrReplaceAll(path, {{"\\", "\\\\"}, {",", "\\,"}, {":", "\\:"}});
}

}  // namespace

absl::Status Mount(const std::string& source, const std::string& target, const char* type,
                   unsigned long flags, const char* options) {
  if (mount(source.c_str(), target.c_str(), type, flags, options) == 0) return absl::OkStatus();
  return SystemError("cannot mount " + target);
}

absl::Status MountOverlay(const std::string& image, const std::string& changes,
                          const std::string& target) {
  const std::string upper = changes + "/upper";
  RETURN_IF_ERROR(MakeDirectories(changes + "/work"));
  // The overlay's top folder has the owner and mode of this one.
  if (struct stat top{}; mkdir(upper.c_str(), 0) == 0) {
    if (stat(image.c_str(), &top) != 0 || chown(upper.c_str(), top.st_uid, top.st_gid) != 0 ||
        chmod(upper.c_str(), top.st_mode) != 0) {
      return SystemError("cannot make an overlay of " + image);
    }
  }
  const std::string options = absl::StrCat("index=off,lowerdir=", AsOverlayOption(image),
                                           ",upperdir=", upper, ",workdir=", changes, "/work");
  return Annotate(Mount("overlay", target, "overlay", 0, options.c_str()), "no overlay");
}

void RefreshOverlay(const std::string& target) {
  // Even a change of no option empties the file system's cache of names.
  const Fd options(fspick(AT_FDCWD, target.c_str(), FSPICK_CLOEXEC));
  fsconfig(options.get(), FSCONFIG_CMD_RECONFIGURE, nullptr, nullptr, 0);
}

absl::StatusOr<Fd> CopyMount(const std::string& path, Copy how) {
  const unsigned int depth = how == Copy::kAlone ? 0 : AT_RECURSIVE;
  Fd copy(open_tree(AT_FDCWD, path.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | depth));
  if (!copy.valid()) return SystemError("cannot bind " + path);
  mount_attr read_only{.attr_set = MOUNT_ATTR_RDONLY};
  if (how == Copy::kReadOnly &&
      mount_setattr(copy.get(), "", AT_EMPTY_PATH | depth, &read_only, sizeof read_only) != 0) {
    return SystemError("cannot protect " + path);
  }
  return copy;
}

absl::Status AttachMount(const Fd& copy, const std::string& target) {
  if (move_mount(copy.get(), "", AT_FDCWD, target.c_str(),
                 MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS) != 0) {
    return SystemError("cannot mount " + target);
  }
  return absl::OkStatus();
}

absl::Status BindMount(const std::string& path, const std::string& target, Copy how) {
  ASSIGN_OR_RETURN(const Fd copy, CopyMount(path, how));
  return AttachMount(copy, target);
}

absl::StatusOr<std::vector<std::string>> MountPoints() {
  FILE* table = setmntent("/proc/thread-self/mounts", "re");
  if (table == nullptr) return SystemError("cannot list the mounts");
  std::set<std::string> points;
  while (const mntent* entry = getmntent(table)) {
    if (absl::string_view(entry->mnt_type) != "autofs") points.insert(entry->mnt_dir);
  }
  endmntent(table);
  return std::vector<std::string>(points.begin(), points.end());
}

bool IsWithin(const std::string& path, const std::string& folder) {
  return folder == "/" || absl::StartsWith(path + "/", folder + "/");
}

}  // namespace mgmt::sandbox
