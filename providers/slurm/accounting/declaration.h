// What the sections `accounting` and `users` ask of Slurm.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "mgmt/v1/cluster_file.pb.h"
#include "providers/slurm/accounting/entries.h"
#include "providers/slurm/accounting/schedule.h"

namespace mgmt::slurm::accounting {

struct Origin {
  // A list of `accounting`. Empty for the section `users`.
  std::string list;
  int index = 0;
};

struct Declaration {
  struct Problem {
    Origin origin;
    // Empty for the entry's title.
    std::string key;
    std::string cause;
  };

  // This cluster's name. Empty when it is not known.
  std::string local;
  Entries entries;
  // With `ensure: absent`.
  std::set<Id> absent;
  std::map<Id, Origin> origins;
  std::map<Id, Schedule> schedules;
  // Those of `users` with an account, whom the controller must know before Slurm does.
  std::set<std::string> people;
  bool prune = false;
  bool purge_qos = false;
  // What is wrong with single entries. References between them are not followed.
  std::vector<Problem> problems;

  // Whether it declares more than reservations.
  bool NeedsDatabase() const;
};

Declaration Declare(const v1::Site& site, const std::string& local, absl::Time now);

}  // namespace mgmt::slurm::accounting
