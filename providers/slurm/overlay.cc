#include "providers/slurm/overlay.h"

#include <filesystem>

#include "base/files.h"

namespace mgmt::slurm {
namespace {

constexpr int kMostLinks = 16;

std::filesystem::path InCanonicalFolder(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::weakly_canonical(path.parent_path(), error);
  return error ? path : folder / path.filename();
}

}  // namespace

void Overlay::Put(const std::string& path, std::optional<std::string> content) {
  files_[InCanonicalFolder(path)] = std::move(content);
}

void Overlay::Link(const std::string& path, const std::string& target) {
  links_[InCanonicalFolder(path)] = target;
}

std::string Overlay::Resolve(const std::string& path) const {
  std::filesystem::path at = InCanonicalFolder(path);
  for (int i = 0; i < kMostLinks && !files_.contains(at); ++i) {
    std::error_code error;
    const auto link = links_.find(at);
    const std::filesystem::path target = link != links_.end()
                                             ? std::filesystem::path(link->second)
                                             : std::filesystem::read_symlink(at, error);
    if (error) break;
    at = InCanonicalFolder(at.parent_path() / target);
  }
  return at;
}

absl::StatusOr<std::string> Overlay::Read(const std::string& path, size_t limit) const {
  const std::string resolved = Resolve(path);
  const auto file = files_.find(resolved);
  if (file == files_.end()) {
    return ReadFile(links_.contains(InCanonicalFolder(path)) ? resolved : path, limit);
  }
  if (!file->second) return absl::NotFoundError("cannot read " + path + ": it would be removed");
  return *file->second;
}

bool Overlay::Exists(const std::string& path) const {
  const std::string at = InCanonicalFolder(path);
  if (const auto file = files_.find(at); file != files_.end()) return file->second.has_value();
  std::error_code error;
  return links_.contains(at) || std::filesystem::exists(std::filesystem::symlink_status(at, error));
}

}  // namespace mgmt::slurm
