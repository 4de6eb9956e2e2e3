// Folders, mounts and services.
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "agent/steps/actions.h"
#include "agent/steps/disk.h"
#include "base/files.h"
#include "base/status.h"

namespace mgmt::agent::steps {
namespace {

// The source of the topmost mount on `path` that passes findmnt's `filter`. Empty if there is none.
absl::StatusOr<std::string> MountedOn(const std::string& path, std::vector<std::string> filter,
                                      const Attempt& attempt) {
  filter.insert(filter.begin(),
                {"findmnt", "--noheadings", "--list", "--output=SOURCE", "--mountpoint=" + path});
  ASSIGN_OR_RETURN(const Output found, attempt.Ask(std::move(filter)));
  const std::vector<std::string> lines = absl::StrSplit(found.out, '\n', absl::SkipWhitespace());
  return lines.empty() ? "" : std::string(absl::StripAsciiWhitespace(lines.back()));
}

// The kernel names a bound folder or a loop's image by its device.
bool IsBoundOrLooped(const v1::HostAction::Mount& mount, const std::string& source) {
  if (!mount.device().starts_with("/")) return false;
  std::string file = mount.path();
  if (source.starts_with("/dev/loop")) {
    const auto image = ReadFile("/sys/block/" + source.substr(5) + "/loop/backing_file");
    if (image.ok()) file = std::string(absl::StripTrailingAsciiWhitespace(*image));
  }
  std::error_code missing;
  return std::filesystem::equivalent(mount.device(), file, missing);
}

}  // namespace

absl::StatusOr<bool> MakeFolder(const v1::HostAction::Folder& folder, Attempt& attempt) {
  ASSIGN_OR_RETURN(const uid_t owner, attempt.FindUid(folder.owner()));
  ASSIGN_OR_RETURN(const gid_t group, attempt.FindGid(folder.group()));
  const mode_t given_mode = folder.mode() != 0 ? folder.mode() & 07777 : 0755;
  const bool is_new = absl::IsNotFound(OpenFolder(folder.path()).status());
  ASSIGN_OR_RETURN(const Fd opened, OpenFolder(folder.path(), given_mode));
  struct stat found{};
  if (fstat(opened.get(), &found) != 0) return SystemError("cannot read " + folder.path());
  const uid_t uid = folder.owner().empty() ? found.st_uid : owner;
  const gid_t gid = folder.group().empty() ? found.st_gid : group;
  const mode_t mode = is_new || folder.mode() != 0 ? given_mode : found.st_mode & 07777;
  const bool same_owner = uid == found.st_uid && gid == found.st_gid;
  const bool same_mode = mode == (found.st_mode & 07777);
  if (!is_new && same_owner && same_mode) return false;
  const std::string path = PathOf(opened);
  if ((!same_owner && chown(path.c_str(), uid, gid) != 0) ||
      (!same_mode && chmod(path.c_str(), mode) != 0)) {
    return SystemError("cannot set the owner and mode of " + folder.path());
  }
  attempt.output().Note((is_new ? "made " : "changed the owner or mode of ") + folder.path());
  return true;
}

absl::StatusOr<bool> EnsureMount(const v1::HostAction::Mount& mount, Attempt& attempt) {
  const std::string& path = mount.path();
  RETURN_IF_ERROR(CheckAbsolute(path));
  ASSIGN_OR_RETURN(const std::string source, MountedOn(path, {}, attempt));
  if (!source.empty()) {
    ASSIGN_OR_RETURN(const std::string ours,
                     MountedOn(path, {"--source=" + mount.device()}, attempt));
    if (ours != source && !IsBoundOrLooped(mount, source)) {
      return absl::FailedPreconditionError(
          absl::StrCat(path, " has ", source, " mounted, not ", mount.device()));
    }
    attempt.output().Note(path + " is mounted already, and keeps its options");
    return false;
  }
  RETURN_IF_ERROR(OpenFolder(path, 0755).status());
  Command command{.argv = {"mount", "--source=" + mount.device(), "--target=" + path}};
  if (!mount.type().empty()) command.argv.push_back("--types=" + mount.type());
  if (!mount.options().empty()) command.argv.push_back("--options=" + mount.options());
  RETURN_IF_ERROR(attempt.Execute(command, "mount on " + path));
  return true;
}

absl::StatusOr<bool> ControlService(const v1::HostAction::Service& service, Attempt& attempt) {
  const std::string& verb = service.verb();
  const std::string& name = service.name();
  const std::vector<std::string> changing = {"restart", "try-restart", "reload"};
  const std::vector<std::string> others = {"start", "stop", "enable", "disable", "daemon-reload"};
  const bool changes = std::ranges::count(changing, verb) > 0;
  if ((!changes && std::ranges::count(others, verb) == 0) || name.starts_with("-")) {
    return absl::InvalidArgumentError(absl::StrCat("cannot ", verb, " the service '", name, "'"));
  }
  Command command{.argv = attempt.surroundings().service_command};
  if (command.argv.empty()) return absl::FailedPreconditionError("--service-command is empty");
  command.argv.push_back(verb);
  if (!name.empty()) command.argv.push_back(name);
  RETURN_IF_ERROR(attempt.Execute(command, name.empty() ? verb : verb + " of " + name));
  return changes;
}

}  // namespace mgmt::agent::steps
