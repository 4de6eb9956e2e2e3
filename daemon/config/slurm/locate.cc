#include "daemon/config/slurm/locate.h"

#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "daemon/config/place.h"
#include "providers/slurm/site/parameters.h"

namespace mgmt::config {
namespace {

bool StartsWithKey(absl::string_view path, absl::string_view key) {
  return absl::StartsWith(path, key) &&
         (path.size() == key.size() || absl::StrContains(".:,; ", path[key.size()]));
}

// A name may have dots of its own, so the longest that fits is taken.
std::string LocationOfPath(const Place& map, absl::string_view key, absl::string_view rest) {
  const Place inner = map.At(key);
  const std::string* best = nullptr;
  if (absl::ConsumePrefix(&rest, ".")) {
    for (const Yaml::Entry& entry : inner.node().entries) {
      if (entry.key.empty() || !StartsWithKey(rest, entry.key)) continue;
      if (best == nullptr || entry.key.size() > best->size()) best = &entry.key;
    }
  }
  return best != nullptr ? LocationOfPath(inner, *best, rest.substr(best->size()))
                         : map.Locate(key);
}

}  // namespace

absl::Status LocateSlurmKeys(const absl::Status& refusal, const std::string& file_name,
                             absl::string_view content) {
  constexpr absl::string_view kSection = "slurm";
  if (!absl::StrContains(refusal.message(), "slurm.")) return refusal;
  const absl::StatusOr<Yaml::Entry> tree = ParseYaml(file_name, content);
  if (!tree.ok()) return refusal;
  Problems unused(OneLine(file_name, 200));
  const Place root(*tree, unused);
  if (!root.Has(kSection)) return refusal;
  std::vector<std::string> lines = absl::StrSplit(refusal.message(), '\n');
  for (std::string& line : lines) {
    for (size_t at = line.find("slurm."); at != line.npos; at = line.find("slurm.", at + 1)) {
      const std::string rest = line.substr(at + kSection.size());
      const std::string parameter = rest.substr(1, rest.find_first_of(".:,; ", 1) - 1);
      if ((at > 0 && line[at - 1] != ' ') || slurm::Parameter(parameter) == nullptr) continue;
      line = absl::StrCat(LocationOfPath(root, kSection, rest), ": ", line);
      break;
    }
  }
  return {refusal.code(), absl::StrJoin(lines, "\n")};
}

}  // namespace mgmt::config
