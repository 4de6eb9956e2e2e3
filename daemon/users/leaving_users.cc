#include "daemon/users/leaving_users.h"

#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "providers/slurm/commands.h"

namespace mgmt {

absl::Status CheckLeavingUsers(const UserSpecs& before, const UserSpecs& after,
                               const v1::SlurmSettings& slurm) {
  std::map<std::string, std::string> leaving_by_uid;
  for (const v1::UserSpec& user : before) leaving_by_uid[absl::StrCat(user.uid())] = user.name();
  for (const v1::UserSpec& user : after) leaving_by_uid.erase(absl::StrCat(user.uid()));
  if (leaving_by_uid.empty()) return absl::OkStatus();
  const absl::StatusOr<std::string> owners =
      slurm::Commands(slurm).Run({.argv = {"squeue", "--noheader", "--all", "--format=%U"}});
  RETURN_IF_ERROR(
      Annotate(owners.status(), "a user who is removed may have jobs, so this needs --force"));
  std::map<std::string, int> jobs;
  for (const absl::string_view uid : absl::StrSplit(*owners, '\n')) {
    const auto owner = leaving_by_uid.find(std::string(uid));
    if (owner != leaving_by_uid.end()) ++jobs[owner->second];
  }
  if (jobs.empty()) return absl::OkStatus();
  std::vector<std::string> busy;
  for (const auto& [name, count] : jobs) {
    busy.push_back(absl::StrCat(name, " has ", count, count == 1 ? " job" : " jobs"));
  }
  return absl::FailedPreconditionError(absl::StrCat(
      OneLine(absl::StrJoin(busy, ", ")), "; to remove the user, wait, run `scancel --user ",
      jobs.begin()->first, "`, or give --force"));
}

}  // namespace mgmt
