#include "agent/users/homes.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "agent/users/account_file.h"
#include "agent/users/home.h"
#include "agent/users/key_pair.h"
#include "base/process.h"
#include "base/status.h"

namespace mgmt::agent::users {
namespace {

// The record's line for a home that may have keys of ours.
std::string KeyHolder(const v1::HostUsers::User& user) {
  return absl::StrCat(user.name(), ":", user.uid(), ":", user.gid(), ":", user.home());
}

absl::Status AddKeyPair(const std::string& name, Skeleton& skeleton) {
  ASSIGN_OR_RETURN(const KeyPair pair, MakeKeyPair(name + "@cluster"));
  const auto entry = [&](const std::string& path, mode_t mode) -> std::string& {
    const auto found = std::ranges::find(skeleton, path, &SkeletonEntry::path);
    SkeletonEntry& taken = found == skeleton.end() ? skeleton.emplace_back() : *found;
    taken.path = path;
    taken.mode = mode;
    return taken.content;
  };
  entry(".ssh", S_IFDIR | 0700);
  entry(".ssh/id_ed25519", S_IFREG | 0600) = pair.private_file;
  entry(".ssh/id_ed25519.pub", S_IFREG | 0644) = pair.public_file;
  entry(".ssh/authorized_keys", S_IFREG | 0600).insert(0, pair.public_file);
  return absl::OkStatus();
}

// One walk over the homes.
class HomesPass {
 public:
  HomesPass(const std::string& root, bool makes_keys)
      : root_(root), makes_keys_(makes_keys), skeleton_(ReadSkeleton(root + "/etc/skel")) {}

  absl::Status Keep(const v1::HostUsers::User& user, const FileRights& rights, bool holds_keys) {
    const std::string home = root_ + user.home();
    if (const absl::Status found = CheckHome(home, rights); !absl::IsNotFound(found)) {
      RETURN_IF_ERROR(found);
    } else {
      ASSIGN_OR_RETURN(Skeleton skeleton, skeleton_);
      if (makes_keys_) RETURN_IF_ERROR(AddKeyPair(user.name(), skeleton));
      RETURN_IF_ERROR(MakeHome(home, rights, skeleton));
      made_.push_back(home);
    }
    if (!holds_keys) return absl::OkStatus();
    ASSIGN_OR_RETURN(const bool changed,
                     SetKeys(home, rights, {user.ssh_keys().begin(), user.ssh_keys().end()}));
    if (changed) made_.push_back(home + "/.ssh");
    return absl::OkStatus();
  }

  // An account that the host has by itself would go on taking the keys.
  absl::Status Withdraw(const std::vector<std::string>& holder) const {
    FileRights rights;
    if (holder.size() != 4 || !absl::SimpleAtoi(holder[1], &rights.uid) ||
        !absl::SimpleAtoi(holder[2], &rights.gid) || !CheckHome(root_ + holder[3], rights).ok()) {
      return absl::OkStatus();
    }
    // Where we cannot have put any, there are none to take out.
    const absl::Status status = SetKeys(root_ + holder[3], rights, {}).status();
    return absl::IsFailedPrecondition(status) ? absl::OkStatus() : status;
  }

  // sshd may read only a key file that has the right label.
  absl::Status Label() const {
    if (made_.empty() || access((root_ + "/sys/fs/selinux/enforce").c_str(), F_OK) != 0) {
      return absl::OkStatus();
    }
    return RunChecked({.argv = {"restorecon", "-R", "-i", "-f", "-"},
                       .input = absl::StrJoin(made_, "\n") + "\n"})
        .status();
  }

 private:
  const std::string& root_;
  const bool makes_keys_;
  const absl::StatusOr<Skeleton> skeleton_;
  std::vector<std::string> made_;
};

}  // namespace

std::vector<std::string> Homes::Keep(const v1::HostUsers& present, bool makes_keys) {
  std::vector<std::string> problems;
  const auto passes = [&](const absl::Status& status, const std::string& subject) {
    if (!status.ok()) problems.push_back(absl::StrCat(subject, ": ", status.message()));
    return status.ok();
  };
  const std::string record = root_ + "/etc/mgmt-users-keys";
  const absl::StatusOr<std::vector<std::string>> recorded = ReadRecord(record);
  if (!passes(recorded.status(), "homes")) return problems;
  std::set<std::string> holders(recorded->begin(), recorded->end());
  std::set<std::string> current;
  for (const auto& user : present.users()) {
    current.insert(KeyHolder(user));
    if (!user.ssh_keys().empty()) holders.insert(KeyHolder(user));
  }
  const auto save = [&] {
    return passes(WriteRecord(record, {holders.begin(), holders.end()}), "homes");
  };
  const size_t most_holders = holders.size();
  if (most_holders > recorded->size() && !save()) return problems;

  HomesPass pass(root_, makes_keys);
  std::erase_if(holders, [&](const std::string& holder) {
    const std::vector<std::string> fields = absl::StrSplit(holder, ':');
    return !current.contains(holder) && passes(pass.Withdraw(fields), "user " + fields[0]);
  });
  std::map<std::string, std::vector<gid_t>> groups_of;
  for (const auto& group : present.groups()) {
    for (const std::string& member : group.members()) groups_of[member].push_back(group.gid());
  }
  const std::set<std::string> done_before = std::exchange(done_, {});
  for (const auto& user : present.users()) {
    std::string state = user.SerializeAsString();
    const FileRights rights{user.uid(), user.gid(), groups_of[user.name()]};
    const std::string holder = KeyHolder(user);
    if (!done_before.contains(state) &&
        !passes(pass.Keep(user, rights, holders.contains(holder)), "user " + user.name())) {
      continue;
    }
    done_.insert(std::move(state));
    if (user.ssh_keys().empty()) holders.erase(holder);
  }
  if (holders.size() < most_holders) save();
  passes(pass.Label(), "homes");
  return problems;
}

}  // namespace mgmt::agent::users
