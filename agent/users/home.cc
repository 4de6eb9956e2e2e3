#include "agent/users/home.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "agent/users/accounts.h"
#include "base/digest.h"
#include "base/files.h"
#include "base/status.h"

namespace mgmt::agent::users {
namespace {

// A mark on each line, unlike a block, survives whatever else the user does to the file.
constexpr char kKeyMark[] = " (managed by mgmt)";
constexpr char kKeysFile[] = "authorized_keys";
constexpr off_t kLargestKeysFile = 4 << 20;
constexpr int kFolderFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;

absl::Status CreateIn(int folder, const std::string& name, const std::string& content, mode_t mode,
                      bool durably) {
  const Fd file(openat(folder, name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file.valid()) return SystemError("cannot create " + name);
  RETURN_IF_ERROR(WriteAll(file.get(), content));
  if (fchmod(file.get(), mode) == 0 && (!durably || fsync(file.get()) == 0))
    return absl::OkStatus();
  return SystemError("cannot write " + name);
}

absl::Status FillHome(int folder, const Skeleton& skeleton) {
  for (const SkeletonEntry& entry : skeleton) {
    const char* path = entry.path.c_str();
    const mode_t mode = entry.mode & 0777;
    if (S_ISREG(entry.mode)) {
      RETURN_IF_ERROR(CreateIn(folder, entry.path, entry.content, mode, /*durably=*/false));
    } else if (S_ISLNK(entry.mode) ? symlinkat(entry.content.c_str(), folder, path) != 0
                                   : mkdirat(folder, path, mode | 0700) != 0) {
      return SystemError("cannot create " + entry.path);
    }
  }
  return absl::OkStatus();
}

// Whether some user could put a link on the way to the folder.
bool PassesUsersFolder(const std::filesystem::path& folder) {
  constexpr uid_t kNobody = 65534;
  for (std::filesystem::path above = folder; above.has_relative_path();) {
    above = above.parent_path();
    struct stat found{};
    if (stat(above.c_str(), &found) == 0 && found.st_uid >= kFirstUserId &&
        found.st_uid != kNobody) {
      return true;
    }
  }
  return false;
}

using Actor = std::function<absl::Status(const std::function<absl::Status()>&)>;

// `outside` has the rights with which the folder above the home is touched.
absl::Status BuildHome(const std::filesystem::path& home, const FileRights& user,
                       const Skeleton& skeleton, const Actor& outside) {
  const std::string draft = home.parent_path() / (".mgmt-new-" + RandomHex(8));
  absl::Status status = outside([&] {
    RETURN_IF_ERROR(MakeDirectories(home.parent_path()));
    if (mkdir(draft.c_str(), 0700) == 0 && lchown(draft.c_str(), user.uid, user.gid) == 0) {
      return absl::OkStatus();
    }
    return SystemError("cannot create a folder of the user's");
  });
  if (status.ok()) {
    status = AsUser(user, [&] {
      const Fd folder(open(draft.c_str(), kFolderFlags));
      return folder.valid() ? FillHome(folder.get(), skeleton) : SystemError("cannot enter it");
    });
  }
  if (status.ok()) {
    status = outside([&] {
      return rename(draft.c_str(), home.c_str()) == 0 ? absl::OkStatus() : SystemError("rename");
    });
  }
  if (status.ok()) return status;
  AsUser(user, [&] {
    std::error_code ignored;
    std::filesystem::remove_all(draft, ignored);
    return absl::OkStatus();
  }).IgnoreError();
  outside([&] {
    rmdir(draft.c_str());
    return absl::OkStatus();
  }).IgnoreError();
  return status;
}

// Empty for a file that is missing.
absl::StatusOr<std::string> ReadKeysIn(int folder) {
  const Fd file(openat(folder, kKeysFile, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!file.valid() && errno == ENOENT) return std::string();
  if (!file.valid() && errno == ELOOP) return absl::FailedPreconditionError("it is a link");
  struct stat found{};
  if (!file.valid() || fstat(file.get(), &found) != 0) return SystemError("cannot read it");
  if (!S_ISREG(found.st_mode) || found.st_size > kLargestKeysFile) {
    return absl::FailedPreconditionError("it is no plain file of at most 4 MiB");
  }
  std::string content(found.st_size, '\0');
  if (read(file.get(), content.data(), content.size()) == found.st_size) return content;
  return absl::UnavailableError("cannot read all of it");
}

// Ours come first, since sshd takes the options of the first line that has the key.
std::string WithKeys(const std::string& old, const std::vector<std::string>& keys) {
  if (keys.empty() && !absl::StrContains(old, kKeyMark)) return old;
  std::string content;
  for (const std::string& key : keys) absl::StrAppend(&content, key, kKeyMark, "\n");
  if (old.empty()) return content;
  for (const absl::string_view line : absl::StrSplit(absl::StripSuffix(old, "\n"), '\n')) {
    if (absl::EndsWith(absl::StripTrailingAsciiWhitespace(line), kKeyMark)) continue;
    absl::StrAppend(&content, line, "\n");
  }
  return content;
}

absl::Status RewriteKeys(const std::string& ssh, const std::vector<std::string>& keys,
                         bool& changed) {
  if (!keys.empty()) mkdir(ssh.c_str(), 0700);
  const Fd folder(open(ssh.c_str(), kFolderFlags));
  if (!folder.valid()) {
    if (errno == ENOENT && keys.empty()) return absl::OkStatus();
    if (errno != ENOTDIR && errno != ELOOP) return SystemError("cannot open its folder");
    return absl::FailedPreconditionError(".ssh is a link, or no folder");
  }
  ASSIGN_OR_RETURN(const std::string old, ReadKeysIn(folder.get()));
  const std::string content = WithKeys(old, keys);
  if (content == old) return absl::OkStatus();
  const std::string draft = ".mgmt-new-" + RandomHex(8);
  const absl::Cleanup remove_draft = [&] { unlinkat(folder.get(), draft.c_str(), 0); };
  // Only the user's own lines could not be written again after a crash.
  const bool has_own = !WithKeys(old, {}).empty();
  RETURN_IF_ERROR(CreateIn(folder.get(), draft, content, 0600, has_own));
  changed = renameat(folder.get(), draft.c_str(), folder.get(), kKeysFile) == 0;
  return changed ? absl::OkStatus() : SystemError("cannot replace it");
}

}  // namespace

absl::StatusOr<Skeleton> ReadSkeleton(const std::string& folder) {
  Skeleton skeleton;
  if (access(folder.c_str(), F_OK) != 0) return skeleton;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator next(folder, error), end;
       !error && next != end; next.increment(error)) {
    struct stat found{};
    if (lstat(next->path().c_str(), &found) != 0) return SystemError("cannot read " + folder);
    SkeletonEntry entry{next->path().lexically_relative(folder), found.st_mode, ""};
    if (S_ISREG(entry.mode)) {
      ASSIGN_OR_RETURN(entry.content, ReadFile(next->path()));
    } else if (S_ISLNK(entry.mode)) {
      entry.content = std::filesystem::read_symlink(next->path(), error);
    } else if (!S_ISDIR(entry.mode)) {
      continue;
    }
    skeleton.push_back(std::move(entry));
  }
  if (error) return absl::ErrnoToStatus(error.value(), "cannot read " + folder);
  return skeleton;
}

absl::Status CheckHome(const std::string& home, const FileRights& user) {
  return AsUser(user, [&] {
    struct stat found{};
    if (stat(home.c_str(), &found) != 0) return SystemError("cannot reach the home " + home);
    if (S_ISDIR(found.st_mode) && found.st_uid == user.uid) return absl::OkStatus();
    return absl::FailedPreconditionError(absl::StrCat("the home ", home, " is not a folder of uid ",
                                                      user.uid, ", so it is left as it is"));
  });
}

absl::Status MakeHome(const std::string& home, const FileRights& user, const Skeleton& skeleton) {
  const Actor as_root = [](const auto& work) { return work(); };
  const Actor as_user = [&](const auto& work) { return AsUser(user, work); };
  const bool root_may = !PassesUsersFolder(std::filesystem::path(home).parent_path());
  if (root_may && BuildHome(home, user, skeleton, as_root).ok()) return absl::OkStatus();
  // A file server that squashes root may let the user.
  const absl::Status status = BuildHome(home, user, skeleton, as_user);
  // Another host may have been first.
  if (status.ok() || CheckHome(home, user).ok()) return absl::OkStatus();
  return Annotate(status, "neither root nor the user can make the home " + home);
}

absl::StatusOr<bool> SetKeys(const std::string& home, const FileRights& user,
                             const std::vector<std::string>& keys) {
  bool changed = false;
  RETURN_IF_ERROR(Annotate(AsUser(user, [&] { return RewriteKeys(home + "/.ssh", keys, changed); }),
                           absl::StrCat(home, "/.ssh/", kKeysFile)));
  return changed;
}

}  // namespace mgmt::agent::users
