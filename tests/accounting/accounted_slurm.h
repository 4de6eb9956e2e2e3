// A private Slurm with its own MariaDB and slurmdbd, and cluster files to sync it with.
#pragma once

#include <string>
#include <vector>

#include "providers/slurm/accounting/sync.h"
#include "tests/private_slurm/private_slurm.h"

namespace mgmt::slurm::accounting {

// Changes, as in "create account physics" and "update qos high: flags priority".
using Lines = std::vector<std::string>;

// The sections of a cluster file that must be valid.
v1::Site SiteOf(const std::string& file, const v1::Site& before = {});
Lines LinesOf(const AccountingSynced& synced);

// The cluster `test` has the partition `work` with the nodes n[1-4], of which n1 can be booted.
class AccountedSlurm {
 public:
  enum class Start { kBoth, kSlurmdbd, kSlurmctld };
  explicit AccountedSlurm(Start start = Start::kBoth);

  Outcome Try(const v1::Site& site, bool read_only = false,
              std::vector<AccountingSynced::Change> removals = {}) const;
  // These fail the test on the other kind of outcome.
  AccountingSynced Plan(const std::string& file) const { return Plan(SiteOf(file)); }
  AccountingSynced Plan(const v1::Site& site) const;
  // As the loop does it, without any removal.
  Lines Sync(const std::string& file) const { return Sync(SiteOf(file)); }
  Lines Sync(const v1::Site& site) const;
  // As `apply --prune` does it.
  Lines Prune(const std::string& file) const;
  Failure Refusal(const std::string& file) const;

  // Words are split at spaces.
  std::string Run(const std::string& line) const;
  // The sorted rows of `sacctmgr list`.
  Lines List(const std::string& words) const;
  void BootNode();
  void SignalSlurmdbd(int signal) const;

  PrivateSlurm slurm;
  const Commands commands;

 private:
  AccountingSynced Succeeded(Outcome outcome) const;
  void StartDatabase();

  pid_t slurmdbd_ = 0;
};

}  // namespace mgmt::slurm::accounting
