// Reads what Slurm has. UNAVAILABLE when it does not answer.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "providers/slurm/accounting/entries.h"
#include "providers/slurm/accounting/lineages.h"
#include "providers/slurm/commands.h"

namespace mgmt::slurm::accounting {

struct LocalCluster {
  // In lower case.
  std::string name;
  bool has_slurmdbd = false;
};

// From slurm.conf, so that it needs no slurmctld.
absl::StatusOr<LocalCluster> ReadLocalCluster(const Commands& commands);

// A user's `coordinator` where that comes from an account further up, and so cannot be changed.
inline constexpr char kInherited[] = "inherited";

struct Live {
  // Of all clusters. A reservation also has start_time and end_time, in seconds since 1970.
  Entries entries;
  // Also those without an association.
  std::set<std::string> users;
  std::set<std::string> tres;
};

// Users have their shared properties only on `clusters`. A property whose key is not `wanted` may
// be missing: resources and QOS lists cost sacctmgr a further call, and coordinators a query per
// user.
using Wanted = std::function<bool(const std::string& key)>;
absl::StatusOr<Live> ReadDatabase(const Commands& commands, const std::set<std::string>& clusters,
                                  const Wanted& wanted);

// Whether it is the one under which our checks may run: Slurm's user in the account root.
bool IsOwnAssociation(const Id& id, const std::string& local);

// Without those of the gate and of maintenance.
// Beside the properties, those of `all_nodes`, `named_nodes` and `some_cores` that hold.
absl::StatusOr<Entries> ReadReservations(const Commands& commands);

// What must not be taken away, in lower case.
struct Uses {
  // The users and accounts of jobs that have not ended.
  std::set<std::pair<std::string, std::string>> associations;
  // Those of such jobs, and of partitions.
  std::set<std::string> qos;
  std::set<std::string> reservations;
  std::set<std::string> licenses;
  Lineages lineages;
};

// Without the lineages.
absl::StatusOr<Uses> ReadUses(const Commands& commands);

// Empty before 23.11.
absl::StatusOr<Lineages> ReadLineages(const Commands& commands);

}  // namespace mgmt::slurm::accounting
