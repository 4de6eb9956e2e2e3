#include "agent/users/accounts.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "agent/names.h"
#include "agent/users/account_file.h"
#include "agent/waiting.h"
#include "base/files.h"
#include "base/process.h"
#include "base/status.h"

namespace mgmt::agent::users {
namespace {

using Row = AccountFile::Row;
using Names = std::set<std::string>;

constexpr size_t kIdField = 2;
constexpr size_t kGidField = 3;
constexpr size_t kMembersField = 3;
constexpr size_t kHomeField = 5;
// No password matches it. sshd would take "!" for an account that is closed to keys too.
constexpr char kNoPassword[] = "*";

// As lckpwdf(3).
absl::StatusOr<Fd> LockAccounts(const std::string& root) {
  const std::string path = root + "/etc/.pwd.lock";
  Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  if (!file.valid()) return SystemError("cannot open " + path);
  const auto lock = [&] {
    struct flock whole{};
    whole.l_type = F_WRLCK;
    return fcntl(file.get(), F_OFD_SETLK, &whole) == 0;
  };
  if (PollUntil(absl::Now() + absl::Seconds(15), lock)) return file;
  return absl::UnavailableError("another program holds " + path);
}

bool FitsField(const std::string& text) {
  return text.find_first_of(std::string(":\n\0", 3)) == std::string::npos;
}

std::map<std::string, std::string> NamesById(const AccountFile& file) {
  std::map<std::string, std::string> names;
  for (const Row& row : file.rows()) {
    if (row.size() > kIdField && !row[0].starts_with('#')) names.emplace(row[kIdField], row[0]);
  }
  return names;
}

// The files of users, or those of groups.
struct Database {
  std::string noun;
  AccountFile entries;
  AccountFile shadows;
  // As the host had them.
  std::map<std::string, std::string> names_by_id;

  // Its line in the record.
  std::string Mark(const std::string& name, uint32_t id) const {
    return absl::StrCat(noun, ":", name, ":", id);
  }
  std::string PasswordField() const { return shadows.exists() ? "x" : kNoPassword; }

  // Why the host cannot have this entry, or empty.
  std::string Clash(const std::string& name, uint32_t id) const {
    if (!IsPlainName(name) || id < kFirstUserId) return "is no name and id of an ordinary " + noun;
    const std::string number = absl::StrCat(id);
    if (const Row* row = entries.Find(name)) {
      const std::string own = FieldOf(*row, kIdField);
      return own == number ? "" : absl::StrCat("the host has it with the id ", own, ", not ", id);
    }
    const auto other = names_by_id.find(number);
    if (other == names_by_id.end()) return "";
    return absl::StrCat("the host's ", noun, " ", other->second, " has the id ", id);
  }
};

absl::StatusOr<Database> ReadDatabase(const std::string& noun, const std::string& entries,
                                      const std::string& shadows) {
  Database database{.noun = noun};
  ASSIGN_OR_RETURN(database.entries, AccountFile::Read(entries));
  ASSIGN_OR_RETURN(database.shadows, AccountFile::Read(shadows));
  if (!database.entries.exists()) return absl::NotFoundError("there is no " + entries);
  return database;
}

// Its marks say what the agent has made: user:NAME:UID, group:NAME:GID and member:GROUP:USER.
class AccountsEdit {
 public:
  AccountsEdit(Database& users, Database& groups, const Names& marks)
      : users_(users), groups_(groups), old_marks_(marks) {}

  void Apply(const v1::HostUsers& wanted) {
    Names declared;
    for (const auto& user : wanted.users()) declared.insert(users_.Mark(user.name(), user.uid()));
    for (const auto& group : wanted.groups()) {
      declared.insert(groups_.Mark(group.name(), group.gid()));
    }
    for (const std::string& mark : old_marks_) {
      if (!declared.contains(mark)) TakeBack(absl::StrSplit(mark, ':'));
    }
    for (Database* each : {&users_, &groups_}) each->names_by_id = NamesById(each->entries);
    for (const auto& group : wanted.groups()) {
      group.gid() == 0 ? TakeImageGroup(group) : AddGroup(group);
    }
    for (const auto& user : wanted.users()) AddUser(user);
    SetMembers();
  }

  Accounts result;
  Names marks;

 private:
  void Complain(const Database& database, const std::string& name, const std::string& cause) {
    result.problems.push_back(absl::StrCat(database.noun, " ", name, ": ", cause));
  }

  void TakeBack(const Row& mark) {
    if (mark.size() != 3) return;
    if (mark[0] == "member") {
      old_members_[mark[1]].insert(mark[2]);
      return;
    }
    Database& database = mark[0] == users_.noun ? users_ : groups_;
    const Row* row = database.entries.Find(mark[1]);
    if (row != nullptr && FieldOf(*row, kIdField) != mark[2]) return;
    database.entries.Erase(mark[1]);
    database.shadows.Erase(mark[1]);
  }

  // Not every host need have it.
  void TakeImageGroup(const v1::HostUsers::Group& group) {
    const Row* row = groups_.entries.Find(group.name());
    uint32_t gid = 0;
    if (row == nullptr || !absl::SimpleAtoi(FieldOf(*row, kIdField), &gid)) return;
    (*result.present.add_groups() = group).set_gid(gid);
  }

  void AddGroup(const v1::HostUsers::Group& group) {
    const std::string& name = group.name();
    if (const std::string clash = groups_.Clash(name, group.gid()); !clash.empty()) {
      Complain(groups_, name, clash);
      return;
    }
    *result.present.add_groups() = group;
    usable_gids_.insert(group.gid());
    const bool fresh = groups_.entries.Find(name) == nullptr;
    if (!fresh && !old_marks_.contains(groups_.Mark(name, group.gid()))) return;
    marks.insert(groups_.Mark(name, group.gid()));
    if (fresh) groups_.entries.Put({name, groups_.PasswordField(), absl::StrCat(group.gid()), ""});
    if (fresh || groups_.shadows.Find(name) == nullptr) {
      groups_.shadows.Put({name, kNoPassword, "", ""});
    }
  }

  void AddUser(const v1::HostUsers::User& user) {
    const std::string& name = user.name();
    if (const std::string clash = users_.Clash(name, user.uid()); !clash.empty()) {
      Complain(users_, name, clash);
      return;
    }
    const Row* row = users_.entries.Find(name);
    const bool fresh = row == nullptr;
    const bool ours = fresh || old_marks_.contains(users_.Mark(name, user.uid()));
    const std::string flaw = ours ? FlawOf(user) : "";
    if (!flaw.empty()) Complain(users_, name, flaw);
    if (fresh && !flaw.empty()) return;
    if (ours) marks.insert(users_.Mark(name, user.uid()));
    v1::HostUsers::User& present = *result.present.add_users() = user;
    if (!ours || !flaw.empty()) {
      present.set_home(FieldOf(*row, kHomeField));
      if (uint32_t gid = 0; absl::SimpleAtoi(FieldOf(*row, kGidField), &gid)) present.set_gid(gid);
      return;
    }
    users_.entries.Put({name, users_.PasswordField(), absl::StrCat(user.uid()),
                        absl::StrCat(user.gid()), user.comment(), user.home(), user.shell()});
    if (fresh || users_.shadows.Find(name) == nullptr) {
      users_.shadows.Put({name, kNoPassword, "", "", "", "", "", "", ""});
    }
  }

  std::string FlawOf(const v1::HostUsers::User& user) const {
    if (!FitsField(user.comment() + user.home() + user.shell()) || !user.home().starts_with('/')) {
      return "its full name, home or shell does not fit the passwd file";
    }
    // The user would get the rights of that other group.
    const auto other = groups_.names_by_id.find(absl::StrCat(user.gid()));
    if (usable_gids_.contains(user.gid()) || other == groups_.names_by_id.end()) return "";
    return absl::StrCat("the host's group ", other->second, " has the id of its primary group");
  }

  // Members that someone else has put in a group stay.
  void SetMembers() {
    Names known;
    for (const auto& user : result.present.users()) known.insert(user.name());
    std::map<std::string, Names> wanted;
    for (const auto& [group, members] : old_members_) wanted[group];
    for (const auto& group : result.present.groups()) {
      for (const std::string& member : group.members()) {
        if (known.contains(member)) wanted[group.name()].insert(member);
      }
    }
    for (const auto& [group, members] : wanted) {
      const Row* entry = groups_.entries.Find(group);
      if (entry == nullptr) continue;
      const Names& ours = old_members_[group];
      const std::string field = FieldOf(*entry, kMembersField);
      const Names had = absl::StrSplit(field, ',');
      for (const std::string& member : members) {
        if (ours.contains(member) || !had.contains(member)) {
          marks.insert(absl::StrCat("member:", group, ":", member));
        }
      }
      for (AccountFile* file : {&groups_.entries, &groups_.shadows}) {
        if (const Row* row = file->Find(group)) file->Put(WithMembers(*row, ours, members));
      }
    }
  }

  static Row WithMembers(Row row, const Names& ours, Names wanted) {
    row.resize(std::max(row.size(), kMembersField + 1));
    Row members = absl::StrSplit(row[kMembersField], ',', absl::SkipEmpty());
    std::erase_if(members, [&](const std::string& member) {
      return wanted.erase(member) == 0 && ours.contains(member);
    });
    members.insert(members.end(), wanted.begin(), wanted.end());
    row[kMembersField] = absl::StrJoin(members, ",");
    return row;
  }

  Database& users_;
  Database& groups_;
  const Names& old_marks_;
  std::map<std::string, Names> old_members_;
  std::set<uint32_t> usable_gids_;
};

}  // namespace

absl::StatusOr<Accounts> WriteAccounts(const std::string& root, const v1::HostUsers& wanted) {
  const std::string etc = root + "/etc/";
  const std::string record = etc + "mgmt-users";
  const auto read_marks = [&]() -> absl::StatusOr<Names> {
    ASSIGN_OR_RETURN(const Row lines, ReadRecord(record));
    return Names(lines.begin(), lines.end());
  };
  if (wanted.users().empty() && wanted.groups().empty()) {
    ASSIGN_OR_RETURN(const Names marks, read_marks());
    if (marks.empty()) return Accounts();
  }
  ASSIGN_OR_RETURN(const Fd lock, LockAccounts(root));
  ASSIGN_OR_RETURN(const Names old_marks, read_marks());
  ASSIGN_OR_RETURN(Database users, ReadDatabase("user", etc + "passwd", etc + "shadow"));
  ASSIGN_OR_RETURN(Database groups, ReadDatabase("group", etc + "group", etc + "gshadow"));
  AccountsEdit edit(users, groups, old_marks);
  edit.Apply(wanted);

  // An entry is in the record for as long as it may be in a file, wherever the agent is stopped.
  Names either = old_marks;
  either.insert(edit.marks.begin(), edit.marks.end());
  if (either != old_marks) RETURN_IF_ERROR(WriteRecord(record, {either.begin(), either.end()}));
  for (const AccountFile* file :
       {&groups.shadows, &groups.entries, &users.shadows, &users.entries}) {
    RETURN_IF_ERROR(file->Save());
    edit.result.changed |= file->changed();
  }
  if (either != edit.marks) {
    RETURN_IF_ERROR(WriteRecord(record, {edit.marks.begin(), edit.marks.end()}));
  }
  return std::move(edit.result);
}

absl::Status WriteSudoers(const std::string& root, const v1::HostUsers& present) {
  std::string rules;
  const auto grant = [&](const std::string& who) {
    absl::StrAppend(&rules, "\"", who, "\" ALL=(ALL:ALL) NOPASSWD: ALL\n");
  };
  for (const auto& user : present.users()) {
    if (user.sudo()) grant(user.name());
  }
  for (const auto& group : present.groups()) {
    if (group.sudo()) grant("%" + group.name());
  }
  const std::string folder = root + "/etc/sudoers.d";
  const std::string path = folder + "/mgmt-users";
  if (rules.empty()) {
    if (access(path.c_str(), F_OK) != 0 || unlink(path.c_str()) == 0) return absl::OkStatus();
    return SystemError("cannot remove " + path);
  }
  const std::string content =
      "# Written by mgmt-agent. Declare sudo in the cluster file.\n" + rules;
  if (ReadFile(path).value_or("") == content) return absl::OkStatus();
  RETURN_IF_ERROR(MakeDirectories(folder, 0750));
  return ReplaceSystemFile(path, content, 0440, [](const std::string& candidate) {
    const absl::Status checked = RunChecked({.argv = {"visudo", "-c", "-f", candidate}}).status();
    return absl::IsNotFound(checked) ? absl::OkStatus() : checked;
  });
}

}  // namespace mgmt::agent::users
