#include "agent/steps/disk.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "base/digest.h"
#include "base/process.h"
#include "base/status.h"

namespace mgmt::agent::steps {
namespace {

constexpr char kSelinuxLabel[] = "security.selinux";
constexpr int kMostLinks = 8;

bool IsTrusted(uid_t owner) { return owner == 0 || owner == geteuid(); }

// Something new gets its folder's label, where the policy may have another for its name.
void LabelByPolicy(const std::string& path) {
  if (access("/sys/fs/selinux/enforce", F_OK) != 0) return;
  Run({.argv = {"restorecon", "--", path}}).IgnoreError();
}

absl::StatusOr<Fd> Descend(const Fd& parent, const std::filesystem::path& path, mode_t mode) {
  const std::string name = path.filename();
  const std::string context = "cannot open the folder " + path.string();
  constexpr int kFlags = O_PATH | O_DIRECTORY | O_CLOEXEC;
  Fd folder(openat(parent.get(), name.c_str(), kFlags | O_NOFOLLOW));
  if (folder.valid()) return folder;
  if (errno == ENOENT && mode != 0) {
    if (mkdirat(parent.get(), name.c_str(), mode) != 0 && errno != EEXIST) {
      return SystemError("cannot create " + path.string());
    }
    LabelByPolicy(path);
    return Descend(parent, path, 0);
  }
  struct stat link{};
  struct stat target{};
  if (fstatat(parent.get(), name.c_str(), &link, AT_SYMLINK_NOFOLLOW) != 0) {
    return SystemError(context);
  }
  folder = Fd(openat(parent.get(), name.c_str(), kFlags));
  if (!folder.valid() || fstat(folder.get(), &target) != 0) return SystemError(context);
  if (S_ISLNK(link.st_mode) && (IsTrusted(link.st_uid) || link.st_uid == target.st_uid)) {
    return folder;
  }
  return absl::PermissionDeniedError(
      absl::StrCat(path.string(), " is a link of user ", link.st_uid, " to another's folder"));
}

absl::Status Fill(const Fd& file, const FileState& state) {
  struct stat made{};
  if (fstat(file.get(), &made) != 0) return SystemError("fstat");
  if ((made.st_uid != state.uid || made.st_gid != state.gid) &&
      fchown(file.get(), state.uid, state.gid) != 0) {
    return SystemError("cannot set its owner");
  }
  // Before, so that a secret is never readable, and after, since writing can clear set-id bits.
  if (fchmod(file.get(), state.mode) != 0) return SystemError("cannot set its mode");
  RETURN_IF_ERROR(WriteAll(file.get(), state.content));
  if (ftruncate(file.get(), std::ssize(state.content)) != 0 ||
      fchmod(file.get(), state.mode) != 0 || fsync(file.get()) != 0) {
    return SystemError("write");
  }
  return absl::OkStatus();
}

absl::Status MakeCandidate(const std::string& path, const FileState& state) {
  if (state.kind == FileState::Kind::kLink) {
    if (symlink(state.content.c_str(), path.c_str()) != 0) return SystemError("symlink");
    if (lchown(path.c_str(), state.uid, state.gid) != 0) return SystemError("cannot set its owner");
    return absl::OkStatus();
  }
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  return file.valid() ? Fill(file, state) : SystemError("open");
}

bool CopyLabel(const std::string& from, const std::string& to) {
  char label[1024];
  const ssize_t size = lgetxattr(from.c_str(), kSelinuxLabel, label, sizeof label);
  return size > 0 && lsetxattr(to.c_str(), kSelinuxLabel, label, size, 0) == 0;
}

absl::Status MoveInto(const std::string& candidate, const std::string& path,
                      const FileState& state) {
  if (rename(candidate.c_str(), path.c_str()) == 0) return absl::OkStatus();
  if (errno != EBUSY || state.kind != FileState::Kind::kRegular) return SystemError("rename");
  // Something is mounted on it, so it can only be written in place.
  const Fd file(open(path.c_str(), O_WRONLY | O_NOFOLLOW | O_CLOEXEC));
  return file.valid() ? Fill(file, state) : SystemError("open");
}

}  // namespace

std::string PathOf(const Fd& fd) { return absl::StrCat("/proc/self/fd/", fd.get()); }

absl::Status CheckAbsolute(const std::string& path) {
  if (path.starts_with("/") && path.find('\0') == std::string::npos) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("'", path, "' is not an absolute path"));
}

absl::StatusOr<Fd> OpenFolder(const std::string& path, mode_t mode) {
  RETURN_IF_ERROR(CheckAbsolute(path));
  std::vector<std::string> names;
  for (const std::filesystem::path& name : std::filesystem::path(path).relative_path()) {
    if (!name.empty()) names.push_back(name);
  }
  std::filesystem::path walked = "/";
  Fd folder(open("/", O_PATH | O_DIRECTORY | O_CLOEXEC));
  for (size_t i = 0; i < names.size(); ++i) {
    walked /= names[i];
    const bool is_parent = i + 1 < names.size();
    ASSIGN_OR_RETURN(folder, Descend(folder, walked, is_parent && mode != 0 ? 0755 : mode));
  }
  return folder;
}

absl::StatusOr<FileState> Inspect(const std::string& path) {
  RETURN_IF_ERROR(CheckAbsolute(path));
  const std::filesystem::path whole(path);
  const absl::StatusOr<Fd> folder = OpenFolder(whole.parent_path());
  if (absl::IsNotFound(folder.status())) return FileState{};
  RETURN_IF_ERROR(folder.status());
  const Fd file(openat(folder->get(), whole.filename().c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  if (!file.valid() && errno == ENOENT && whole.has_filename()) return FileState{};
  struct stat found{};
  if (!file.valid() || fstat(file.get(), &found) != 0) return SystemError("cannot read " + path);
  FileState state{.uid = found.st_uid, .gid = found.st_gid};
  if (S_ISLNK(found.st_mode)) {
    char target[PATH_MAX];
    const ssize_t size = readlinkat(file.get(), "", target, sizeof target);
    if (size < 0) return SystemError("cannot read " + path);
    state.kind = FileState::Kind::kLink;
    state.content.assign(target, size);
    return state;
  }
  if (!S_ISREG(found.st_mode)) {
    return absl::FailedPreconditionError(
        path + (S_ISDIR(found.st_mode) ? " is a folder" : " is not a regular file"));
  }
  absl::StatusOr<std::string> content = ReadFile(PathOf(file));
  RETURN_IF_ERROR(Annotate(content.status(), path));
  state.kind = FileState::Kind::kRegular;
  state.content = *std::move(content);
  state.mode = found.st_mode & 07777;
  return state;
}

absl::StatusOr<std::string> FollowLinks(std::string path) {
  for (int links = 0; links < kMostLinks; ++links) {
    ASSIGN_OR_RETURN(const FileState state, Inspect(path));
    if (state.kind != FileState::Kind::kLink) return path;
    if (!IsTrusted(state.uid)) {
      return absl::PermissionDeniedError(absl::StrCat(path, " is a link of user ", state.uid));
    }
    path = std::filesystem::path(path).parent_path() / state.content;
  }
  return absl::FailedPreconditionError(path + " is reached through too many links");
}

absl::Status Replace(const std::string& path, const FileState& state,
                     const std::function<absl::Status(const std::string&)>& approve) {
  const std::filesystem::path whole(path);
  const std::string context = "cannot write " + path;
  ASSIGN_OR_RETURN(const Fd folder, OpenFolder(whole.parent_path(), 0755));
  const std::string target = PathOf(folder) / whole.filename();
  if (state.kind == FileState::Kind::kMissing) {
    RETURN_IF_ERROR(approve(""));
    if (unlink(target.c_str()) != 0) return SystemError("cannot remove " + path);
  } else {
    // No program that reads a whole folder of settings takes a name like this.
    const std::string name = absl::StrCat(".mgmt-", RandomHex(6), "~");
    const std::string candidate = absl::StrCat(PathOf(folder), "/", name);
    const absl::Cleanup remove_candidate = [&] { unlink(candidate.c_str()); };
    RETURN_IF_ERROR(Annotate(MakeCandidate(candidate, state), context));
    const bool labelled = CopyLabel(target, candidate);
    RETURN_IF_ERROR(approve(whole.parent_path() / name));
    RETURN_IF_ERROR(Annotate(MoveInto(candidate, target, state), context));
    if (!labelled) LabelByPolicy(path);
  }
  const Fd readable(open(PathOf(folder).c_str(), O_RDONLY | O_CLOEXEC));
  if (readable.valid()) fsync(readable.get());
  return absl::OkStatus();
}

}  // namespace mgmt::agent::steps
