// The lines of Slurm's Key=Value files, each with the key of the section `slurm` that it comes
// from. Checking, rendering and importing all work on these.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "providers/slurm/conf_file.h"
#include "providers/slurm/site/keys.h"

namespace mgmt::slurm {

// As a value, leaves its key out.
inline constexpr char kUnset[] = "UNSET";

struct Origin {
  // The keys that lead to it within the section, such as {"partitions", "batch", "max_time"}.
  std::vector<std::string> path;
  // FILE:LINE, for what was read from a file.
  std::string source_line;

  // "slurm.partitions.batch.max_time", and then any source line.
  std::string Text() const;
};

struct SpecFault {
  Origin origin;
  std::string cause;

  absl::Status ToStatus() const;
};

struct ConfPair {
  // Null for an unknown name.
  const SlurmKey* key = nullptr;
  std::string name;
  // Without quotes or escapes.
  std::string value;
  Origin origin;
};

// One setting, or a definition with its attributes.
struct DeclaredLine {
  KeyTable table;
  std::vector<ConfPair> pairs;
  Origin origin;

  // By the key's own spelling. Null or empty when it is not there.
  const ConfPair* Find(absl::string_view name) const;
  std::string Value(absl::string_view name) const;
  // Adds a pair whose value is the items, unless there is none.
  void Add(const std::string& name, const std::vector<std::string>& items, const Origin& from);
  // As Slurm's file has it.
  std::string Text() const;
};

struct DeclaredLines {
  // The file's, without a folder.
  std::string name;
  // That of its settings, or of all its lines.
  KeyTable table;
  std::vector<DeclaredLine> lines;

  // One for each line of this setting.
  std::vector<const ConfPair*> Find(absl::string_view key) const;
  std::vector<std::string> Values(absl::string_view key) const;
  std::string Value(absl::string_view key) const;
  // Replaces the setting's lines. Items are joined by commas unless the key repeats.
  void Set(const std::string& key, const std::vector<std::string>& items, const Origin& origin);
  // Adds an item to a list that lacks it.
  void AddItem(const std::string& key, const std::string& item, const Origin& origin);
  // Adds what a file says. A later setting replaces an earlier one that cannot repeat.
  void Read(const std::vector<Statement>& statements, const std::vector<std::string>& path = {});
};

// Whether a file of this table has one setting a line.
bool HoldsSettings(KeyTable table);

// What must follow "Key=" for Slurm to read `value`, which has no line break.
std::string ConfSpelling(absl::string_view value);

}  // namespace mgmt::slurm
