#include "providers/slurm/accounting/lineages.h"

#include <algorithm>

#include "absl/strings/str_split.h"

namespace mgmt::slurm::accounting {

void Lineages::Add(const Id& id, const std::string& path) {
  for (const absl::string_view part : absl::StrSplit(path, '/', absl::SkipEmpty())) {
    associations_[std::string(part)].push_back(id);
  }
}

std::vector<Id> Lineages::BystandersOf(const Id& id, const Entries& live) const {
  std::vector<Id> bystanders;
  if (id.kind != Kind::kAccount && id.kind != Kind::kUser) return bystanders;
  const auto is_bystander = [&](const Id& other) {
    if (id.kind == Kind::kUser) {
      return other.name != id.name ||
             (takes_partitions_ && id.partition.empty() && !other.partition.empty() &&
              other.cluster == id.cluster && other.under == id.under);
    }
    // An account that another cluster has too is deleted on this cluster alone.
    if (other.cluster != id.cluster) return !live.contains(AccountId(other.cluster, id.name));
    return other != id && std::ranges::count(AncestorsOf(live, other), id) == 0;
  };
  const std::string pattern = id.kind == Kind::kUser ? "0-" + id.name : id.name;
  const std::string start = pattern.substr(0, pattern.find('_'));
  for (auto at = associations_.lower_bound(start);
       at != associations_.end() && at->first.starts_with(start); ++at) {
    if (std::ranges::equal(pattern, at->first, [](char a, char b) { return a == b || a == '_'; })) {
      std::ranges::copy_if(at->second, std::back_inserter(bystanders), is_bystander);
    }
  }
  return bystanders;
}

}  // namespace mgmt::slurm::accounting
