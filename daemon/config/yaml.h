// YAML (and so JSON) as a tree that remembers its lines, with aliases and merge keys resolved.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace mgmt::config {

inline constexpr size_t kMaxFileBytes = 1 << 20;
inline constexpr size_t kMaxDepth = 32;
// Once aliases are expanded. A long text counts as one value for every 64 bytes.
inline constexpr size_t kMaxValues = 250'000;

struct Yaml {
  enum class Kind { kNull, kText, kList, kMap };
  struct Entry {
    // Empty in a list.
    std::string key;
    // Zero in a tree that comes from no file.
    int line = 1;
    std::shared_ptr<const Yaml> value;
  };

  Kind kind = Kind::kNull;
  std::string text;
  // A map's own keys, repeats included, and then those that it takes from `<<`.
  std::vector<Entry> entries;
  // What stands for the line where there is none, such as "cluster train". Inner values inherit it.
  std::string label;
};

// The file's one document, which is null for an empty file. Errors read "file:line: cause".
absl::StatusOr<Yaml::Entry> ParseYaml(const std::string& file_name, absl::string_view content);

// Text from the file for a message: in quotes, short, and with invisible letters spelled out.
std::string Quote(absl::string_view text);

}  // namespace mgmt::config
