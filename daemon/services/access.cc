#include "daemon/services/access.h"

#include <grp.h>
#include <pwd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace mgmt {
namespace {

// Enough for a group with tens of thousands of members.
constexpr size_t kLookupBufferSize = 1 << 20;

bool InGroup(int connection, const ucred& peer, const std::string& name) {
  group entry{};
  group* found = nullptr;
  std::vector<char> buffer(kLookupBufferSize);
  getgrnam_r(name.c_str(), &entry, buffer.data(), buffer.size(), &found);
  if (!found) return false;
  std::vector<gid_t> groups(NGROUPS_MAX);
  socklen_t size = groups.size() * sizeof(gid_t);
  if (getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) != 0) size = 0;
  groups.resize(size / sizeof(gid_t));
  return peer.gid == found->gr_gid || std::ranges::count(groups, found->gr_gid) > 0;
}

std::string UserName(uid_t uid) {
  passwd entry{};
  passwd* found = nullptr;
  char buffer[4096];
  getpwuid_r(uid, &entry, buffer, sizeof buffer, &found);
  return found ? found->pw_name : absl::StrCat("uid ", uid);
}

}  // namespace

absl::StatusOr<std::string> Access::Check(const grpc::ServerContext& call,
                                          Permission needed) const {
  // gRPC names a connection that it was handed by its descriptor, and keeps that open for as long
  // as one of its calls lives.
  const std::string name = call.peer();
  absl::string_view number = name;
  int connection = -1;
  ucred peer{};
  socklen_t size = sizeof peer;
  if (!absl::ConsumePrefix(&number, "fd:") || !absl::SimpleAtoi(number, &connection) ||
      getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    return absl::PermissionDeniedError("the caller is unknown");
  }
  // The daemon runs as Slurm's user. A name look-up may be slow, and these calls need none.
  if (needed == Permission::kRead) return "";
  if (needed == Permission::kHooks && peer.uid == geteuid()) return "";
  const bool is_admin =
      peer.uid == 0 || std::ranges::count(settings_.admin_uids(), static_cast<int>(peer.uid)) > 0 ||
      InGroup(connection, peer, settings_.admin_group());
  if (is_admin && !call.IsCancelled()) return UserName(peer.uid);
  return absl::PermissionDeniedError(
      absl::StrCat(UserName(peer.uid), " may not do this: it needs root",
                   needed == Permission::kHooks ? ", Slurm's user" : "", " or the group ",
                   settings_.admin_group()));
}

absl::Status Access::Serve(const grpc::ServerContext& call, Permission needed,
                           const std::function<absl::Status(const std::string&)>& work) const {
  const absl::StatusOr<std::string> actor = Check(call, needed);
  return actor.ok() ? work(*actor) : actor.status();
}

void Access::OnTurn(const Turn&) {}

}  // namespace mgmt
