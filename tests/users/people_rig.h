// The check of `users`, `groups` and `access`, on a controller that the test describes.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "base/status.h"
#include "daemon/config/reader.h"
#include "daemon/config/site.h"
#include "daemon/config/users/people.h"
#include "tests/support/testing.h"

namespace mgmt::testing {

// A well-formed public key, which differs for each letter.
inline std::string PublicKey(char letter) {
  const std::string blob = std::string("\0\0\0\x0bssh-ed25519\0\0\0\x20", 19);
  return "ssh-ed25519 " + absl::Base64Escape(blob + std::string(32, letter));
}

struct PeopleRig {
  using Ids = std::map<std::string, int64_t>;
  Ids local_users = {{"root", 0}, {"games", 5}, {"opc", 1000}, {"carl", 10002}};
  Ids local_groups = {{"root", 0}, {"staff", 50}, {"opc", 1000}, {"carl", 10004}};
  v1::Site site;
  std::vector<std::string> notes;

  // Stores the outcome, unless it is refused. Every section is taken from the text.
  absl::Status Apply(const std::string& text) {
    config::Problems problems("f.yaml");
    v1::ClusterFile file;
    ASSIGN_OR_RETURN(const config::Yaml::Entry tree,
                     config::ReadMessage("f.yaml", text, file, problems));
    v1::Site next;
    *next.mutable_ids() = site.ids();
    std::set<std::string> given;
    for (const char* section : config::kSiteSections) {
      config::CopySection(section, file, next);
      given.insert(section);
    }
    notes.clear();
    const auto root = [&](const std::string&) { return config::Place(tree, problems); };
    config::CheckPeople({next, site, file, given, root, notes},
                        {NamesOf(local_users), NamesOf(local_groups)});
    RETURN_IF_ERROR(problems.ToStatus());
    site = next;
    return absl::OkStatus();
  }

  std::string Refusal(const std::string& text) { return std::string(Apply(text).message()); }

  const v1::UserSpec& User(const std::string& name) const {
    for (const v1::UserSpec& user : site.users()) {
      if (user.name() == name) return user;
    }
    return v1::UserSpec::default_instance();
  }

  static config::NameService NamesOf(const Ids& ids) {
    return {[&ids](const std::string& name) {
              return ids.contains(name) ? std::optional(ids.at(name)) : std::nullopt;
            },
            [&ids](int64_t wanted) {
              for (const auto& [name, id] : ids) {
                if (id == wanted) return name;
              }
              return std::string();
            }};
  }
};

// Whether the program is on PATH. It says aloud that a check is skipped if not.
bool HasProgram(const std::string& name);

}  // namespace mgmt::testing
