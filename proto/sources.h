// The files that a Site names.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "mgmt/v1/cluster_file.pb.h"

namespace mgmt {

inline constexpr size_t kLargestSecret = 64 << 10;

// The content that `apply` read for the section. Empty for a path that it did not read.
inline const std::string& SourceOf(const v1::Site& site, const std::string& section,
                                   const std::string& path) {
  for (const v1::Site::Source& source : site.sources()) {
    if (source.section() == section && source.path() == path) return source.content();
  }
  return v1::Site::Source::default_instance().content();
}

// The files that it read for a path that may be a folder, in the order of their paths.
inline std::vector<const v1::Site::Source*> SourcesUnder(const v1::Site& site,
                                                         const std::string& section,
                                                         const std::string& path) {
  const std::string folder = path.ends_with('/') ? path : path + "/";
  std::vector<const v1::Site::Source*> found;
  for (const v1::Site::Source& source : site.sources()) {
    if (source.section() != section) continue;
    if (source.path() == path || source.path().starts_with(folder)) found.push_back(&source);
  }
  return found;
}

// The bytes of the file as it is now.
inline absl::StatusOr<std::string> ReadSecret(const std::string& path) {
  return ReadFile(path, kLargestSecret);
}

}  // namespace mgmt
