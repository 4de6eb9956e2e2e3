// The sections `users`, `groups` and `access`: their defaults, and the parts of their check.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/config/checks.h"
#include "daemon/config/site_check.h"

namespace mgmt::config {

inline constexpr int kLowestId = 1000;
inline constexpr int kDefaultFirstId = 10001;
inline constexpr int kHighestFirstId = 2'000'000'000;

// Lower case, because Slurm's accounting folds names.
inline constexpr Format kLoginName{"[a-z_][a-z0-9_.-]*",
                                   "a name of at most 32 lower-case letters, digits, '_', '.' and "
                                   "'-' that starts with a letter or '_'",
                                   32};

inline std::string HomeBaseOf(const v1::AccessSpec& access) {
  return access.home_base().empty() ? "/home" : access.home_base();
}
inline std::string HomeOf(const v1::UserSpec& user, const v1::AccessSpec& access) {
  return user.home().empty() ? HomeBaseOf(access) + "/" + user.name() : user.home();
}
inline std::string ShellOf(const v1::UserSpec& user) {
  return user.shell().empty() ? "/bin/bash" : user.shell();
}

// The users, or the groups, that the controller has.
struct NameService {
  std::function<std::optional<int64_t>(const std::string& name)> id_of;
  // Empty for an id that is free.
  std::function<std::string(int64_t id)> name_of;
};
struct ControllerNames {
  NameService users;
  NameService groups;
};

// Through NSS, so with those of a directory.
ControllerNames SystemNames();

// Whether a user may be put in this group although `groups` does not declare it.
bool IsImageGroup(const std::string& name, const ControllerNames& names);

void CheckPeople(const SiteCheck& check, const ControllerNames& names);

// Fills in the ids of users and groups, and adds the new ones to the ledger.
void AssignIds(const SiteCheck& check, const ControllerNames& names);

void CheckAccess(const SiteCheck& check);

// The text of ldap.bind_password_file, without its final line break.
absl::StatusOr<std::string> ReadBindPassword(const v1::LdapSpec& ldap);

// The Base64 part of a line of authorized_keys, which tells one key from another. No error repeats
// any of the line.
absl::StatusOr<std::string> PublicKeyIn(absl::string_view line);

}  // namespace mgmt::config
