#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "daemon/config/users/people.h"

namespace mgmt::config {
namespace {

constexpr int kMostUsers = 10'000;
constexpr int kMostKeysOfUser = 100;

constexpr char kSudoAdvice[] = "; to give sudo, write `sudo: true`";

constexpr Format kPeoplePath{"(/[A-Za-z0-9_@+-][A-Za-z0-9_.@+-]*)+",
                             "an absolute path of letters, digits and _ . @ + -, with no part "
                             "that starts with a dot and no slash at its end"};

// Nodes may have these where the controller does not.
constexpr const char* kSystemNames[] = {"root",    "slurm",  "slurmrestd", "munge", "nobody",
                                        "nogroup", "daemon", "bin",        "sys",   "adm",
                                        "sshd",    "sssd",   "mysql",      "sudo",  "wheel",
                                        "docker",  "shadow", "disk",       "video", "render"};
constexpr const char* kCommonImageGroups[] = {"docker", "video", "render", "adm"};
constexpr const char* kSystemFolders[] = {"bin",  "boot", "dev", "etc",  "lib", "lib64",
                                          "proc", "root", "run", "sbin", "sys", "usr"};

bool GivesSudo(const std::string& group) { return group == "sudo" || group == "wheel"; }

void CheckLoginName(const Place& place, const std::string& name, Claims& claims) {
  Require(place, "name", name);
  CheckFormat(place, "name", name, kLoginName);
  if (std::ranges::count(kSystemNames, name) > 0) {
    const bool of_image = std::ranges::count(kCommonImageGroups, name) > 0;
    place.Refuse("name",
                 absl::StrCat(name, " belongs to the system", GivesSudo(name) ? kSudoAdvice : "",
                              of_image ? "; a user can join it without its being declared" : ""));
  }
  claims.Claim(place.At("name"), "name", name);
}

void CheckHomePath(const Place& place, const char* key, const std::string& path) {
  CheckFormat(place, key, path, kPeoplePath);
  const std::vector<std::string> parts = absl::StrSplit(path, '/');
  if (parts.size() > 1 && std::ranges::count(kSystemFolders, parts[1]) > 0) {
    place.Refuse(key, absl::StrCat("/", parts[1], " is the system's, and holds no homes"));
  }
}

void CheckSshKeys(const Place& place, v1::UserSpec& user) {
  if (user.ssh_keys_size() > kMostKeysOfUser) {
    place.Refuse("ssh_keys", absl::StrCat("a user may have at most ", kMostKeysOfUser));
    return;
  }
  std::set<std::string> seen;
  for (int i = 0; i < user.ssh_keys_size(); ++i) {
    absl::StripAsciiWhitespace(user.mutable_ssh_keys(i));
    const absl::StatusOr<std::string> key = PublicKeyIn(user.ssh_keys(i));
    if (key.ok() && seen.insert(*key).second) continue;
    const absl::string_view cause = key.ok() ? "repeats an earlier one" : key.status().message();
    place.At("ssh_keys").Item(i).RefuseValue("ssh_keys", absl::StrCat("key ", i + 1, " ", cause));
  }
}

void CheckGroupsOfUser(const Place& place, const v1::UserSpec& user,
                       const std::set<std::string>& declared,
                       const std::set<std::string>& of_image) {
  const auto refer = [&](const char* key, const std::string& group) {
    if (declared.contains(group)) return;
    const std::string nearest = NearestSpelling(group, {declared.begin(), declared.end()});
    const std::string advice = nearest.empty() ? "" : "; did you mean " + nearest + "?";
    place.Refuse(key, absl::StrCat("`groups` declares no group ", Quote(group),
                                   GivesSudo(group) ? kSudoAdvice : advice));
  };
  std::set<std::string> seen;
  for (const std::string& group : user.groups()) {
    if (!of_image.contains(group)) refer("groups", group);
    if (!seen.insert(group).second) place.Refuse("groups", "repeats " + Quote(group));
  }
  if (!user.group().empty()) {
    refer("group", user.group());
    if (user.gid() != 0) place.Refuse("gid", "is for a user's own group, so not beside `group`");
  } else if (declared.contains(user.name())) {
    place.Refuse("name", absl::StrCat(user.name(), " is also a group, so the user cannot have a ",
                                      "group of that name to themselves; give them a `group`"));
  }
}

// Those that users are in. One that was taken once stays good, whatever becomes of the
// controller's.
std::set<std::string> ImageGroupsOfUsers(const SiteCheck& check, const ControllerNames& names) {
  const auto named_in = [](const v1::Site& site) {
    std::set<std::string> named;
    for (const auto& user : site.users()) named.insert(user.groups().begin(), user.groups().end());
    for (const v1::IdLedger::Entry& ours : site.ids().groups()) named.erase(ours.name());
    return named;
  };
  const std::set<std::string> earlier = named_in(check.before);
  std::set<std::string> groups = named_in(check.site);
  std::erase_if(groups, [&](const std::string& group) {
    return !earlier.contains(group) && !IsImageGroup(group, names);
  });
  for (const std::string& group : groups) {
    if (earlier.contains(group)) continue;
    check.notes.push_back(absl::StrCat(
        group, " is a group of the image. A job is in it only if the controller has it with the ",
        "node's gid, or with LaunchParameters=disable_send_gids"));
  }
  return groups;
}

void CheckUser(const Place& place, v1::UserSpec& user) {
  const std::string& full_name = user.full_name();
  if (full_name.size() > 255 || absl::StrContains(full_name, ':') ||
      std::ranges::any_of(full_name, absl::ascii_iscntrl)) {
    place.Refuse("full_name", "must be one line of at most 255 bytes, without ':'");
  }
  CheckHomePath(place, "home", user.home());
  CheckFormat(place, "shell", user.shell(), kPeoplePath);
  CheckSshKeys(place, user);
  if (std::ranges::count(user.accounts(), std::string()) > 0) {
    place.Refuse("accounts", "has an empty name");
  }
}

// Zero would pass for an id that is left out.
void CheckAskedId(const Place& place, const char* key, int id) {
  if (id == 0 && place.Has(key) && place.line() != 0) place.Refuse(key, "0 is root's");
}

// A user could put links on the way to a home that is inside their own.
void CheckHomesApart(const SiteCheck& check) {
  const v1::Site& site = check.site;
  const std::string base = HomeBaseOf(site.access()) + "/";
  std::map<std::string, int> first_with;
  for (int i = 0; i < site.users_size(); ++i) {
    first_with.emplace(HomeOf(site.users(i), site.access()), i);
  }
  for (int i = 0; i < site.users_size(); ++i) {
    const Place place = check.At("users").Item(i);
    const std::string home = HomeOf(site.users(i), site.access());
    if (place.Flawed()) continue;
    if (base.starts_with(home + "/")) place.Refuse("home", home + " holds the homes of others");
    for (std::string path = home; !path.empty(); path.resize(path.rfind('/'))) {
      const auto other = first_with.find(path);
      if (other != first_with.end() && site.users(other->second).name() != site.users(i).name()) {
        place.Refuse("home", absl::StrCat(home, path == home ? " is" : " is within",
                                          " the home of ", site.users(other->second).name()));
      }
      if (!absl::StrContains(path, '/')) break;
    }
  }
}

void NoteChangesOfUsers(const SiteCheck& check) {
  std::map<std::string, const v1::UserSpec*> before;
  for (const v1::UserSpec& user : check.before.users()) before[user.name()] = &user;
  std::set<std::string> new_shells;
  std::vector<std::string> moved;
  for (const v1::UserSpec& user : check.site.users()) {
    const v1::UserSpec* old = before[user.name()];
    if (old == nullptr || old->shell() != user.shell()) new_shells.insert(ShellOf(user));
    if (old != nullptr &&
        HomeOf(*old, check.before.access()) != HomeOf(user, check.site.access())) {
      moved.push_back(user.name());
    }
  }
  for (const std::string& shell : new_shells) {
    if (access(shell.c_str(), X_OK) == 0) continue;
    check.notes.push_back(absl::StrCat("the controller has no ", OneLine(shell),
                                       ", and nobody can log in where their shell is missing"));
  }
  if (moved.empty()) return;
  check.notes.push_back(
      absl::StrCat("the home of ", moved[0],
                   moved.size() > 1 ? absl::StrCat(" and ", moved.size() - 1, " more") : "",
                   " changes, and no files are moved"));
}

}  // namespace

bool IsImageGroup(const std::string& name, const ControllerNames& names) {
  if (std::ranges::count(kCommonImageGroups, name) > 0) return true;
  if (GivesSudo(name) || !Fits(name, kLoginName)) return false;
  const int64_t gid = names.groups.id_of(name).value_or(0);
  return gid > 0 && gid < kLowestId;
}

void CheckPeople(const SiteCheck& check, const ControllerNames& names) {
  v1::Site& site = check.site;
  for (const auto& [section, count] :
       {std::pair("users", site.users_size()), std::pair("groups", site.groups_size())}) {
    if (count <= kMostUsers) continue;
    check.root_of(section).Refuse(
        section, absl::StrCat("has ", count, " entries, and the limit is ", kMostUsers));
    return;
  }
  CheckHomePath(check.At("access"), "home_base", site.access().home_base());
  CheckAccess(check);

  Claims group_names("group");
  std::set<std::string> groups;
  for (int i = 0; i < site.groups_size(); ++i) {
    const Place place = check.At("groups").Item(i);
    CheckLoginName(place, site.groups(i).name(), group_names);
    CheckAskedId(place, "gid", site.groups(i).gid());
    groups.insert(site.groups(i).name());
  }
  Claims user_names("user");
  for (int i = 0; i < site.users_size(); ++i) {
    const Place place = check.At("users").Item(i);
    v1::UserSpec& user = *site.mutable_users(i);
    CheckLoginName(place, user.name(), user_names);
    CheckAskedId(place, "uid", user.uid());
    CheckAskedId(place, "gid", user.gid());
    CheckUser(place, user);
  }
  CheckHomesApart(check);
  AssignIds(check, names);
  const std::set<std::string> of_image = ImageGroupsOfUsers(check, names);
  for (int i = 0; i < site.users_size(); ++i) {
    CheckGroupsOfUser(check.At("users").Item(i), site.users(i), groups, of_image);
  }
  NoteChangesOfUsers(check);
}

void CheckPeople(const SiteCheck& check) { CheckPeople(check, SystemNames()); }

}  // namespace mgmt::config
