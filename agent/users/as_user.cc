#include "agent/users/as_user.h"

#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

namespace mgmt::agent::users {
namespace {

bool TakeRights(const FileRights& rights) {
  // The C library's setgroups would change every thread.
  const bool grouped = syscall(SYS_setgroups, rights.groups.size(), rights.groups.data()) == 0;
  // These two return the earlier id, whether they succeed or not.
  setfsgid(rights.gid);
  setfsuid(rights.uid);
  return grouped && static_cast<gid_t>(setfsgid(rights.gid)) == rights.gid &&
         static_cast<uid_t>(setfsuid(rights.uid)) == rights.uid;
}

}  // namespace

absl::Status AsUser(const FileRights& user, const std::function<absl::Status()>& work) {
  FileRights own{geteuid(), getegid(), std::vector<gid_t>(std::max(getgroups(0, nullptr), 0))};
  own.groups.resize(std::max(getgroups(own.groups.size(), own.groups.data()), 0));
  const absl::Cleanup restore = [&] { TakeRights(own); };
  if (TakeRights(user)) return work();
  return absl::PermissionDeniedError(absl::StrCat("the agent may not act as uid ", user.uid));
}

}  // namespace mgmt::agent::users
