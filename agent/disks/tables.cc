#include "agent/disks/tables.h"

#include <sys/sysmacros.h>

#include <cstdio>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/files.h"

namespace mgmt::agent::disks {

std::vector<Mount> ReadMounts(const Host& host) {
  std::vector<Mount> mounts;
  const std::string table = ReadFile(host.proc_dir + "/self/mountinfo").value_or("");
  for (const absl::string_view line : absl::StrSplit(table, '\n')) {
    const std::vector<std::string> words = absl::StrSplit(line, ' ');
    unsigned high = 0;
    unsigned low = 0;
    if (words.size() < 5 || sscanf(words[2].c_str(), "%u:%u", &high, &low) != 2) continue;
    mounts.push_back(
        {makedev(high, low), absl::StrReplaceAll(words[4], {{"\\040", " "}, {"\\134", "\\"}})});
  }
  return mounts;
}

std::vector<Array> ParseMdstat(absl::string_view text) {
  std::vector<Array> arrays;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::vector<std::string> words = absl::StrSplit(line, ' ', absl::SkipEmpty());
    const bool heads = words.size() > 2 && words[0].starts_with("md") && words[1] == ":";
    if (heads) arrays.push_back({.name = words[0], .active = words[2] == "active"});
    if (arrays.empty()) continue;
    Array& array = arrays.back();
    for (const std::string& word : words) {
      const size_t bracket = word.find('[');
      if (bracket == std::string::npos) continue;
      if (heads) array.members.push_back(word.substr(0, bracket));
      array.degraded |= heads ? word.ends_with("(F)") : absl::StrContains(word, '_');
    }
  }
  return arrays;
}

std::vector<Array> ReadArrays(const Host& host) {
  return ParseMdstat(ReadFile(host.proc_dir + "/mdstat").value_or(""));
}

}  // namespace mgmt::agent::disks
