// Listing a folder without exceptions.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace mgmt::agent {

// Empty when the folder cannot be read, or vanishes meanwhile.
inline std::vector<std::filesystem::path> FolderEntries(const std::string& dir) {
  std::vector<std::filesystem::path> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(dir, error), end; !error && entry != end;
       entry.increment(error)) {
    paths.push_back(entry->path());
  }
  return paths;
}

}  // namespace mgmt::agent
