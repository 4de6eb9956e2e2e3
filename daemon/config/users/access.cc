#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "daemon/config/users/people.h"
#include "proto/sources.h"

namespace mgmt::config {
namespace {

constexpr Format kLdapUri{R"(ldaps?://([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?/?)",
                          "a server such as ldaps://ldap.example.com"};
constexpr Format kLdapDn{"[A-Za-z][A-Za-z0-9-]* *=.+", "a name such as dc=example,dc=com", 1000};
constexpr Format kLdapAttribute{"[A-Za-z][A-Za-z0-9-]*", "an attribute such as sshPublicKey"};
constexpr Format kSssdKey{"[a-z][a-z0-9_]*", "an option of sssd.conf, such as ldap_user_name"};
// A directory's names are freer than ours.
constexpr Format kAdminName{"%?[A-Za-z0-9_][A-Za-z0-9_.@-]*", "a user's name, or % and a group's"};

// SSSD would drop spaces at the ends.
bool IsSssdValue(const std::string& value) {
  return value.size() <= 4000 && absl::StripAsciiWhitespace(value) == value &&
         std::ranges::none_of(value, absl::ascii_iscntrl);
}

void CheckSssdValue(const Place& map, absl::string_view key, const std::string& value) {
  if (IsSssdValue(value)) return;
  map.Refuse(key, "must be one line of at most 4000 bytes, with no space at its ends");
}

void CheckLdapFiles(const SiteCheck& check, const Place& place, const v1::LdapSpec& ldap) {
  check.TakeSource("access", place, "ca_source", ldap.ca_source());
  check.TakeSecret("access", place, "bind_password_file", ldap.bind_password_file());
  if (!check.given.contains("access")) return;
  const std::string& authority = SourceOf(check.site, "access", ldap.ca_source());
  if (absl::StrContains(authority, "PRIVATE KEY")) {
    place.Refuse("ca_source", "holds a private key, and every user could read it");
  } else if (!ldap.ca_source().empty() && !absl::StrContains(authority, "BEGIN CERTIFICATE")) {
    place.Refuse("ca_source", "holds no certificate in PEM format");
  }
  if (ldap.bind_password_file().empty() || place.Flawed()) return;
  const absl::Status password = ReadBindPassword(ldap).status();
  if (!password.ok()) place.Refuse("bind_password_file", password.message());
}

void CheckLdap(const SiteCheck& check, const Place& place, const v1::LdapSpec& ldap) {
  if (ldap.uri().empty()) place.Refuse("uri", "is required");
  for (const std::string& uri : ldap.uri()) {
    if (absl::StrContains(uri, '@')) place.Refuse("uri", "takes no user or password; see bind_dn");
    Require(place, "uri", uri);
    CheckFormat(place, "uri", uri, kLdapUri);
  }
  Require(place, "search_base", ldap.search_base());
  for (const auto& [key, name] : {std::pair("search_base", ldap.search_base()),
                                  std::pair("user_search_base", ldap.user_search_base()),
                                  std::pair("group_search_base", ldap.group_search_base())}) {
    CheckSssdValue(place, key, name);
    CheckFormat(place, key, name, kLdapDn);
  }
  // Active Directory also takes user@domain.
  CheckSssdValue(place, "bind_dn", ldap.bind_dn());
  CheckSssdValue(place, "access_filter", ldap.access_filter());
  CheckOneOf(place, "schema", ldap.schema(), {"rfc2307", "rfc2307bis", "ipa", "ad"});
  CheckFormat(place, "ssh_key_attribute", ldap.ssh_key_attribute(), kLdapAttribute);
  if (!ldap.bind_dn().empty()) {
    Require(place, "bind_password_file", ldap.bind_password_file(), "with bind_dn");
  } else if (!ldap.bind_password_file().empty()) {
    place.Refuse("bind_dn", "is required with bind_password_file");
  }
  const Place options = place.At("options");
  for (const v1::LdapSpec::Option& option : ldap.options()) {
    if (option.key() == "ldap_default_authtok") {
      options.Refuse(option.key(), "is a secret; name its file with bind_password_file");
    }
    if (!Fits(option.key(), kSssdKey)) {
      place.Refuse("options", absl::StrCat(Quote(option.key()), " is not ", kSssdKey.description));
    } else {
      CheckSssdValue(options, option.key(), option.value());
    }
  }
  CheckLdapFiles(check, place, ldap);
  const auto plain = [](const std::string& uri) { return uri.starts_with("ldap://"); };
  if (check.given.contains("access") && ldap.has_tls() && !ldap.tls() &&
      std::ranges::any_of(ldap.uri(), plain)) {
    check.notes.push_back(
        "with `tls: false`, anyone on the network can read and forge the directory's answers");
  }
}

// X11 implies Contain.
bool ContainsJobs(const v1::SlurmSpec& slurm) {
  for (const v1::Setting& setting : slurm.slurm_conf_override()) {
    if (!absl::EqualsIgnoreCase(setting.key(), "PrologFlags")) continue;
    for (const std::string& value : setting.value()) {
      for (const absl::string_view flag : absl::StrSplit(value, absl::ByAnyChar(", "))) {
        if (absl::EqualsIgnoreCase(flag, "contain") || absl::EqualsIgnoreCase(flag, "x11")) {
          return true;
        }
      }
    }
  }
  return false;
}

}  // namespace

absl::StatusOr<std::string> ReadBindPassword(const v1::LdapSpec& ldap) {
  ASSIGN_OR_RETURN(const std::string content, ReadSecret(ldap.bind_password_file()));
  std::string password(absl::StripSuffix(absl::StripSuffix(content, "\n"), "\r"));
  if (!password.empty() && IsSssdValue(password)) return password;
  return absl::InvalidArgumentError(ldap.bind_password_file() +
                                    " must hold one line, with no space at its ends");
}

void CheckAccess(const SiteCheck& check) {
  const v1::AccessSpec& access = check.site.access();
  const Place place = check.At("access");
  if (access.first_id() != 0) {
    CheckRange(place, "first_id", access.first_id(), kLowestId, kHighestFirstId);
  }
  for (const std::string& admin : access.admins()) {
    if (admin.empty()) place.Refuse("admins", "has an empty name");
    CheckFormat(place, "admins", admin, kAdminName);
  }
  if (access.has_ldap()) {
    CheckLdap(check, place.At("ldap"), access.ldap());
  } else if (check.before.access().has_ldap()) {
    check.notes.push_back(
        "hosts that run SSSD go on asking the directory; stop it there with `systemctl disable "
        "--now sssd`");
  }
  if (access.pam_slurm_adopt() && !ContainsJobs(check.site.slurm())) {
    place.Refuse("pam_slurm_adopt",
                 "needs `PrologFlags: contain`, with the other flags that you use, under "
                 "slurm.slurm_conf_override; without it nobody could log in to their job");
  }
}

}  // namespace mgmt::config
