// The keys of Slurm's files and what they take, from Slurm 22.05 to 25.11.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "providers/slurm/commands.h"

namespace mgmt::slurm {

// The settings of a file, or the attributes of a kind of line.
enum class KeyTable {
  kSlurm,
  kDbd,
  kCgroup,
  kOci,
  kNode,
  kNodeSet,
  kPartition,
  kDownNodes,
  kTopology,
  kGres,
  kJobContainer,
};

// Slurm ignores case in all of these.
struct ValueRule {
  enum Kind { kWord, kText, kNumber, kHosts, kOneOf, kListOf, kPattern };
  Kind kind = kWord;
  // The choices, with spaces between them, or a regular expression in lower case.
  const char* allowed = "";
  // For a pattern. Completes "is not ...".
  const char* description = "";
  uint64_t most = 0;
};

struct SlurmKey {
  std::string name;
  ValueRule rule;
  Version since;
  // The first version without it.
  Version until{99};
  // From this version on, a further line adds to the earlier ones instead of replacing them.
  Version repeats_since{99};

  bool may_repeat() const { return repeats_since < Version{99}; }
};

const std::vector<SlurmKey>& KeysIn(KeyTable table);

// Null for an unknown name. Case and underscores are ignored, so that a field's name finds its key.
const SlurmKey* FindKey(KeyTable table, absl::string_view name);

// The key of today for a name that Slurm still reads as such, or null.
const SlurmKey* FindRenamedKey(KeyTable table, absl::string_view name);

// Why FindKey knows no such name, with what to write instead.
std::string WhyNoKey(KeyTable table, absl::string_view name);

}  // namespace mgmt::slurm
