// What else Slurm would delete with an account or a user. Since 23.11 it finds that by matching a
// stored path, such as /science/physics/0-alice/gpu/, with SQL's LIKE. No I/O.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "providers/slurm/accounting/entries.h"

namespace mgmt::slurm::accounting {

class Lineages {
 public:
  Lineages() = default;
  // Before 24.05.4, a user's association takes those of their partitions along.
  explicit Lineages(bool takes_partitions) : takes_partitions_(takes_partitions) {}

  void Add(const Id& id, const std::string& path);

  // The associations that would go with `id` although they are not below it in `live`:
  // - those with a name that '_' matches, as ml-ops for ml_ops;
  // - those of a partition that has the account's name;
  // - the users of a sub-account of one that has moved away, whose paths Slurm does not renew.
  std::vector<Id> BystandersOf(const Id& id, const Entries& live) const;

 private:
  bool takes_partitions_ = false;
  // By each part of their paths.
  std::map<std::string, std::vector<Id>> associations_;
};

}  // namespace mgmt::slurm::accounting
