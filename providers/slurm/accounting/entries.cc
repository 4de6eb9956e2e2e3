#include "providers/slurm/accounting/entries.h"

#include <algorithm>

namespace mgmt::slurm::accounting {

std::string NounOf(Kind kind) {
  constexpr const char* kNouns[] = {"federation", "cluster", "qos",     "account",
                                    "user",       "license", "license", "reservation"};
  return kNouns[static_cast<int>(kind)];
}

std::string TitleOf(const Id& id, const std::string& local) {
  if (id.kind == Kind::kLicense) return id.name + "@" + id.under;
  if (id.kind == Kind::kShare) return id.name + "@" + id.under + " for " + id.cluster;
  std::string title = id.name;
  if (!id.under.empty()) title += " under " + id.under;
  if (!id.cluster.empty() && id.cluster != local) title += " on " + id.cluster;
  if (!id.partition.empty()) title += " partition " + id.partition;
  return title;
}

Id OwnerOf(Id id, Property::Scope scope) {
  if (scope == Property::Scope::kEntry) return id;
  id.partition.clear();
  if (scope != Property::Scope::kCluster) id.cluster.clear();
  if (scope != Property::Scope::kAccount) id.under.clear();
  return id;
}

std::string ValueOf(const Entries& entries, const Id& id, const std::string& key) {
  if (const auto entry = entries.find(id); entry != entries.end()) {
    if (const auto value = entry->second.find(key); value != entry->second.end()) {
      return value->second;
    }
  }
  return PropertyOf(id.kind, key).unset.value_or("");
}

std::vector<Id> AncestorsOf(const Entries& entries, const Id& id) {
  std::vector<Id> above;
  Id at = id;
  while (at.kind == Kind::kUser || at.name != "root") {
    at = AccountId(id.cluster,
                   at.kind == Kind::kUser ? at.under : ValueOf(entries, at, "parent_name"));
    if (std::ranges::count(above, at) > 0) break;
    above.push_back(at);
  }
  return above;
}

}  // namespace mgmt::slurm::accounting
