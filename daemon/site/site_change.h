// The part of one apply that concerns hosts and the accounting database.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "daemon/loop/running_loop.h"
#include "mgmt/v1/api.pb.h"

namespace mgmt {

namespace v1 {
class Site;
}
class AccountingPreview;
class AgentsService;
struct EditOptions;

class SiteChange {
 public:
  // `slurm` is null without Slurm. `touched` are the sections that the file has or changes.
  SiteChange(RunningLoop& loop, Provider* slurm, AgentsService& agents, AccountingPreview& preview,
             std::set<std::string> touched)
      : loop_(loop),
        slurm_(slurm),
        agents_(agents),
        preview_(preview),
        touched_(std::move(touched)) {}

  // Changes nothing. Adds what accounting would change to the response, and refuses what cannot be
  // done. `slurm_changes` says that slurmdbd or a reservation's nodes may be yet to come.
  absl::Status Preview(const v1::Site& site, const Resources& before, const Resources& after,
                       const EditOptions& options, bool slurm_changes, v1::ApplyResponse& response);

  // Once all is stored: waits for the hosts and for accounting, and makes the removals there.
  absl::Status Finish(const std::string& actor, v1::ApplyResponse& response);

 private:
  bool Touches(std::initializer_list<const char*> sections) const;
  absl::Status AwaitAccounting(const std::string& actor);

  RunningLoop& loop_;
  Provider* const slurm_;
  AgentsService& agents_;
  AccountingPreview& preview_;
  const std::set<std::string> touched_;
  bool accounting_differs_ = false;
  std::vector<AccountingSynced::Change> removals_;
};

}  // namespace mgmt
