#include "daemon/config/site_check.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/sources.h"

namespace mgmt::config {
namespace {

constexpr int kMostSources = 2000;

absl::StatusOr<struct stat> StatOfSource(const std::string& path) {
  if (!path.starts_with('/') || path.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quote(path), " is not an absolute path on the controller"));
  }
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) return SystemError("mgmtd cannot read " + path);
  return file;
}

absl::Status AddSource(const std::string& section, const std::string& path, bool secret,
                       v1::Site& site) {
  size_t bytes = 0;
  for (const v1::Site::Source& source : site.sources()) {
    bytes += source.content().size();
    if (source.path() != path) continue;
    if (source.secret_stamp().empty() == secret) {
      return absl::InvalidArgumentError(path + " is named both as a secret and as a plain file");
    }
    if (source.section() == section) return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const struct stat file, StatOfSource(path));
  if (!S_ISREG(file.st_mode)) return absl::InvalidArgumentError(path + " is not a regular file");
  absl::StatusOr<std::string> content = secret ? ReadSecret(path) : ReadFile(path, kLargestSource);
  RETURN_IF_ERROR(Annotate(content.status(), "mgmtd"));
  if (secret && content->empty()) return absl::InvalidArgumentError(path + " is empty");
  if (site.sources_size() == kMostSources || bytes + content->size() > kLargestSourcesInAll) {
    return absl::InvalidArgumentError(
        "the cluster file may name at most 2,000 files, of 8 MiB in all");
  }
  v1::Site::Source& source = *site.add_sources();
  source.set_section(section);
  source.set_path(path);
  if (secret) {
    // A digest would let a reader of the database test guesses.
    source.set_secret_stamp(absl::StrCat(file.st_mtim.tv_sec, ".", file.st_mtim.tv_nsec));
  } else {
    source.set_content(*std::move(content));
  }
  return absl::OkStatus();
}

absl::Status AddSourceTree(const std::string& section, const std::string& path, v1::Site& site) {
  ASSIGN_OR_RETURN(const struct stat file, StatOfSource(path));
  if (!S_ISDIR(file.st_mode)) return AddSource(section, path, false, site);
  std::error_code error;
  std::set<std::string> files;
  std::filesystem::recursive_directory_iterator walk(path, error);
  for (; !error && walk != end(walk) && files.size() <= kMostSources; walk.increment(error)) {
    std::error_code ignored;
    if (walk->path().filename() == ".git") {
      walk.disable_recursion_pending();
    } else if (walk->is_symlink(ignored) || !walk->is_directory(ignored)) {
      files.insert(walk->path());
    }
  }
  if (error) {
    return absl::InvalidArgumentError(
        absl::StrCat("mgmtd cannot read all of ", path, ": ", error.message()));
  }
  for (const std::string& each : files) RETURN_IF_ERROR(AddSource(section, each, false, site));
  return absl::OkStatus();
}

void RefuseSource(const Place& map, absl::string_view key, const absl::Status& status) {
  if (!status.ok()) map.Refuse(key, status.message());
}

}  // namespace

void SiteCheck::TakeSource(const std::string& section, const Place& map, absl::string_view key,
                           const std::string& path) const {
  if (path.empty() || !given.contains(section)) return;
  RefuseSource(map, key, AddSource(section, path, false, site));
}

void SiteCheck::TakeSources(const std::string& section, const Place& map, absl::string_view key,
                            const std::string& path) const {
  if (path.empty() || !given.contains(section)) return;
  RefuseSource(map, key, AddSourceTree(section, path, site));
}

void SiteCheck::TakeSecret(const std::string& section, const Place& map, absl::string_view key,
                           const std::string& path) const {
  if (path.empty() || !given.contains(section)) return;
  RefuseSource(map, key, AddSource(section, path, true, site));
}

}  // namespace mgmt::config
