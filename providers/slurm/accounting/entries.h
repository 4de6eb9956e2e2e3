// Declared and live entries, in one shape.
#pragma once

#include <compare>
#include <map>
#include <string>
#include <vector>

#include "providers/slurm/accounting/properties.h"

namespace mgmt::slurm::accounting {

// In lower case, but for a reservation's name.
struct Id {
  Kind kind;
  // Of an account, a user or a share.
  std::string cluster;
  std::string name;
  // A user's account, or the server of a licence or share.
  std::string under;
  std::string partition;
  auto operator<=>(const Id&) const = default;
};

// Normal forms by key.
using Values = std::map<std::string, std::string>;
// A declared entry has its managed properties, and a live one those that are set.
using Entries = std::map<Id, Values>;

// What is to be written to one entry.
struct Step {
  Id id;
  bool create = false;
  Values values;
  bool operator==(const Step&) const = default;
};

inline Id ClusterId(const std::string& name) { return {Kind::kCluster, "", name}; }
inline Id QosId(const std::string& name) { return {Kind::kQos, "", name}; }
inline Id AccountId(const std::string& cluster, const std::string& name) {
  return {Kind::kAccount, cluster, name};
}

// Such as "account".
std::string NounOf(Kind kind);
// As in the cluster file, where the `local` cluster goes without saying.
std::string TitleOf(const Id& id, const std::string& local);

// What all entries that share a property's value have in common.
Id OwnerOf(Id id, Property::Scope scope);

// The property's value, or else that of a new entry.
std::string ValueOf(const Entries& entries, const Id& id, const std::string& key);

// The accounts above a user or an account, nearest first. In a circle it ends before a repeat.
std::vector<Id> AncestorsOf(const Entries& entries, const Id& id);

}  // namespace mgmt::slurm::accounting
