#include <algorithm>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/process.h"
#include "daemon/site/host.h"
#include "daemon/users/people_edit.h"
#include "google/protobuf/text_format.h"
#include "tests/users/people_rig.h"

namespace mgmt::testing {
namespace {

TEST_CASE("Ids pass over the controller's own, and over those that the file asks for") {
  PeopleRig rig;
  Must(rig.Apply("users: [{name: ann}, {name: bob}, {name: cy, uid: 10003}]\ngroups: [{name: g}]"));
  CHECK(rig.User("ann").uid() == 10001);
  CHECK(rig.User("bob").uid() == 10005);
  CHECK(rig.site.groups(0).gid() == 10006);
  const v1::HostUsers host = UsersFor(rig.site, Host::Role::kCompute);
  for (const auto& user : host.users()) {
    CHECK(user.gid() == user.uid());
    CHECK(user.home() == "/home/" + user.name());
    CHECK_FALSE(user.sudo());
  }

  Must(rig.Apply("users: [{name: dee}, {name: eve}]\naccess: {first_id: 59999}"));
  CHECK(rig.User("dee").uid() == 59999);
  CHECK(rig.User("eve").uid() == 65536);
}

TEST_CASE("A user of the controller is taken with the ids that they have") {
  PeopleRig rig;
  CHECK_CONTAINS(rig.Refusal("users: [{name: carl, uid: 2000}]"), "10002 on the controller");
  Must(rig.Apply("users: [{name: carl}]"));
  CHECK(rig.User("carl").uid() == 10002);
  CHECK(UsersFor(rig.site, Host::Role::kLogin).users(0).gid() == 10004);
  CHECK_CONTAINS(absl::StrJoin(rig.notes, "\n"), "has a user carl already");
}

TEST_CASE("An id changes only for a name that comes back and asks, and never goes to another") {
  PeopleRig rig;
  Must(rig.Apply("users: [{name: ann}]\ngroups: [{name: lab, gid: 3000}]"));
  CHECK_CONTAINS(rig.Refusal("users:\n- name: ann\n  uid: 2000"), "f.yaml:3: uid: user ann has");
  CHECK_CONTAINS(rig.Refusal("groups: [{name: lab, gid: 3001}]"), "has the gid 3000");
  Must(rig.Apply("users: []"));
  Must(rig.Apply("users: [{name: ann, uid: 2000, gid: 2000}]"));
  Must(rig.Apply("users: []"));
  Must(rig.Apply("users: [{name: ann}]"));
  CHECK(rig.User("ann").uid() == 2000);
  CHECK(rig.User("ann").gid() == 0);
  CHECK_CONTAINS(rig.Refusal("users: [{name: bob, uid: 10001}]"), "was given to user ann");
  CHECK_CONTAINS(rig.Refusal("groups: [{name: new, gid: 3000}]"), "was given to group lab");
}

TEST_CASE("A user joins a group of the image, which is not declared and gets no id") {
  PeopleRig rig;
  const std::string file = "users: [{name: a, groups: [docker, staff]}]";
  Must(rig.Apply(file));
  CHECK_CONTAINS(absl::StrJoin(rig.notes, "\n"), "docker is a group of the image");
  const v1::HostUsers host = UsersFor(rig.site, Host::Role::kCompute);
  REQUIRE(host.groups_size() == 3);
  CHECK(host.groups(1).ShortDebugString() == R"(name: "docker" members: "a")");

  rig.local_groups.erase("staff");
  Must(rig.Apply(file));
  CHECK(rig.notes.empty());

  Must(rig.Apply("users: [{name: a, groups: lab}]\ngroups: [{name: lab}]"));
  CHECK_CONTAINS(rig.Refusal("users: [{name: a, groups: lab}]"), "declares no group");
}

TEST_CASE("Whatever files follow each other, a name keeps its id and shares it with no other") {
  const int seed = GENERATE(1, 2, 3, 4, 5, 6, 7, 8);
  CAPTURE(seed);
  std::mt19937 random(seed);
  PeopleRig rig;
  std::vector<std::string> names = {"a", "b", "c", "d", "e", "f", "g", "h", "i", "opc", "carl"};
  PeopleRig::Ids uids = rig.local_users;
  PeopleRig::Ids gids = rig.local_groups;
  int accepted = 0;
  for (int round = 0; round < 40; ++round) {
    std::shuffle(names.begin(), names.end(), random);
    std::string text = absl::StrCat("access: {first_id: ", 10000 + random() % 4, "}\n");
    for (const std::string section : {"users", "groups"}) {
      absl::StrAppend(&text, section, ": [");
      for (size_t i = 0, count = random() % 6; i < count; ++i) {
        absl::StrAppend(&text, i == 0 ? "" : ", ", "{name: ", section == "users" ? "" : "x",
                        names[i]);
        const bool known =
            section == "users" ? uids.contains(names[i]) : gids.contains("x" + names[i]);
        if (random() % 10 == 0 && !known) {
          absl::StrAppend(&text, ", ", section.substr(0, 1), "id: ", 10000 + random() % 30);
        }
        text += "}";
      }
      text += "]\n";
    }
    CAPTURE(text);
    if (!rig.Apply(text).ok()) continue;
    ++accepted;
    const v1::HostUsers host = UsersFor(rig.site, Host::Role::kCompute);
    const auto check = [](PeopleRig::Ids& seen, const std::string& name, int64_t id) {
      REQUIRE(seen.emplace(name, id).first->second == id);
      REQUIRE(std::ranges::count(seen, id, &PeopleRig::Ids::value_type::second) == 1);
    };
    for (const auto& user : host.users()) check(uids, user.name(), user.uid());
    for (const auto& group : host.groups()) check(gids, group.name(), group.gid());
    const std::string stored = rig.site.SerializeAsString();
    Must(rig.Apply(text));
    REQUIRE(rig.site.SerializeAsString() == stored);
  }
  CHECK(accepted > 10);
}

TEST_CASE("A bad user, group or way of access is refused with its line") {
  const std::string ldap = "access: {ldap: {uri: 'ldaps://a', search_base: dc=a, ";
  const std::pair<std::string, std::string> cases[] = {
      {"users: [{uid: 2000}]", "name: is required"},
      {"users: [{name: Ann}]", "lower-case"},
      {"users: [{name: '-rf'}]", "is not a name"},
      {"users: [{name: 'a:b'}]", "is not a name"},
      {"users: [{name: \"a\\nroot\"}]", "is not a name"},
      {"users: [{name: root}]", "belongs to the system"},
      {"users: [{name: games}]", "system user of the controller"},
      {"users: [{name: staff}]", "system group of the controller"},
      {"users: [{name: a}, {name: a}]", "duplicate user"},
      {"users: [{name: a, uid: 0}]", "root's"},
      {"users: [{name: a, uid: -1}]", "kept for the system"},
      {"users: [{name: a, uid: 65534}]", "kept for the system"},
      {"users: [{name: a, uid: 1000}]", "controller's user opc"},
      {"users: [{name: a, uid: 2000}, {name: b, uid: 2000}]", "was given to user a"},
      {"users: [{name: a, full_name: 'x:0:0'}]", "without ':'"},
      {"users: [{name: a, full_name: \"x\\ny\"}]", "one line"},
      {"users: [{name: a, shell: bash}]", "absolute path"},
      {"users: [{name: a, home: a}]", "absolute path"},
      {"users: [{name: a, home: /home/../etc}]", "absolute path"},
      {"users: [{name: a, home: /etc/a}]", "holds no homes"},
      {"users: [{name: a, home: /home}]", "homes of others"},
      {"users: [{name: a}, {name: b, home: /home/a/b}]", "within the home of a"},
      {"users: [{name: a, ssh_keys: '" + PublicKey('a').substr(0, 60) + "'}]", "cut short"},
      {"users: [{name: a, ssh_keys: 'form=\"x\" " + PublicKey('a') + "'}]", "not a line"},
      {"users: [{name: a, ssh_keys: \"" + PublicKey('a') + "\\nssh-rsa x\"}]", "one line"},
      {"users: [{name: a, groups: lbs}]\ngroups: [{name: labs}]", "did you mean labs?"},
      {"users: [{name: ops}]\ngroups: [{name: ops, sudo: true}]", "is also a group"},
      {"groups: [{name: wheel}]", "sudo: true"},
      {"groups: [{name: docker}]", "without its being declared"},
      {"users: [{name: a, groups: wheel}]", "sudo: true"},
      {"users: [{name: a, groups: root}]", "declares no group"},
      {"users: [{name: a, groups: opc}]", "declares no group"},
      {"users: [{name: a, group: docker}]", "declares no group"},
      {"access: {first_id: 5}", "must be from 1000"},
      {"access: {admins: 'a b'}", "is not a user's name"},
      {"access: {pam_slurm_adopt: true}", "PrologFlags: contain"},
      {"access: {ldap: {search_base: dc=a}}", "uri: is required"},
      {"access: {ldap: {uri: 'http://a', search_base: dc=a}}", "ldaps://"},
      {ldap + "access_filter: \"x\\nid_provider = files\"}}", "one line"},
      {ldap + "bind_dn: cn=a}}", "bind_password_file: is required"},
      {ldap + "options: {ldap_default_authtok: x}}}", "is a secret"},
      {ldap + "options: {'[sssd]': x}}}", "is not an option"}};
  for (const auto& [text, cause] : cases) {
    CAPTURE(text);
    const std::string refusal = PeopleRig().Refusal("\n" + text);
    CHECK_CONTAINS(refusal, "f.yaml:2: ");
    CHECK_CONTAINS(refusal, cause);
  }
}

TEST_CASE("The public keys that ssh-keygen makes pass, and a private one is never repeated") {
  if (!HasProgram("ssh-keygen")) return;
  const TempDir dir;
  const std::string type = GENERATE("ed25519", "ecdsa", "rsa");
  Must(RunChecked({.argv = {"ssh-keygen", "-q", "-t", type, "-N", "", "-f", dir / "key"}}));
  const auto file = [](const std::string& key) {
    return "users: [{name: a, ssh_keys: [\"" + absl::CEscape(key) + "\"]}]";
  };
  const std::string line = Must(ReadFile(dir / "key.pub"));
  PeopleRig rig;
  Must(rig.Apply(file(R"(restrict,command="echo \"a b\"",from="10.0.0.0/8" )" + line)));
  Must(rig.Apply(file(line)));
  CHECK(rig.User("a").ssh_keys(0) + "\n" == line);

  const std::string secret = Must(ReadFile(dir / "key"));
  const std::string refusal = rig.Refusal(file(secret));
  CHECK_CONTAINS(refusal, "is a private key");
  CHECK_FALSE(absl::StrContains(refusal, secret.substr(36, 10)));
}

TEST_CASE("Shared homes are the controller's to make, with a key pair") {
  PeopleRig rig;
  Must(rig.Apply("users: [{name: a}]"));
  CHECK(UsersFor(rig.site, Host::Role::kCompute).makes_homes());
  CHECK_FALSE(UsersFor(rig.site, Host::Role::kController).makes_keys());
  Must(rig.Apply("users: [{name: a}]\naccess: {shared_homes: true, home_base: /nfs/home}"));
  CHECK_CONTAINS(absl::StrJoin(rig.notes, "\n"), "no files are moved");
  CHECK_FALSE(UsersFor(rig.site, Host::Role::kLogin).makes_homes());
  const v1::HostUsers controller = UsersFor(rig.site, Host::Role::kController);
  CHECK(controller.makes_keys());
  CHECK(controller.users(0).home() == "/nfs/home/a");
}

TEST_CASE("A directory becomes one step, with TLS, and with its password in a file of root's") {
  const TempDir dir;
  Must(WriteFile(dir / "password", "s3cret word\n", 0600));
  PeopleRig rig;
  Must(rig.Apply(absl::StrCat(
      "access: {ldap: {uri: ['ldap://a', 'ldap://b'], search_base: dc=x, bind_dn: cn=reader, ",
      "bind_password_file: ", dir / "password", ", options: {ldap_tls_reqcert: hard}}}")));
  CHECK_FALSE(absl::StrContains(rig.site.SerializeAsString(), "s3cret"));
  v1::HostPlan plan;
  AddAccessSteps(rig.site, Host::Role::kLogin, plan);
  REQUIRE(plan.steps_size() == 1);
  CHECK_FALSE(plan.steps(0).live());
  CHECK(plan.steps(0).secrets(0) == "s3cret word");
  const v1::HostAction::File& conf = plan.steps(0).actions(1).file();
  CHECK(conf.mode() == 0600);
  for (const char* line : {"ldap_uri = ldap://a, ldap://b", "ldap_id_use_start_tls = true",
                           "ldap_default_authtok = s3cret word", "ldap_tls_reqcert = hard"}) {
    CHECK_CONTAINS(conf.content(), absl::StrCat("\n", line, "\n"));
  }
  CHECK_FALSE(absl::StrContains(conf.content(), "demand"));

  Must(WriteFile(dir / "password", "s3cret\nid_provider = files\n", 0600));
  plan.Clear();
  AddAccessSteps(rig.site, Host::Role::kLogin, plan);
  CHECK_CONTAINS(plan.steps(0).error(), "must hold one line");
  CHECK_FALSE(absl::StrContains(plan.SerializeAsString(), "s3cret"));
}

TEST_CASE("pam_slurm_adopt is for compute nodes only") {
  PeopleRig rig;
  Must(
      rig.Apply("access: {pam_slurm_adopt: true}\nslurm: {slurm_conf_override: {PrologFlags: "
                "[Alloc, X11]}}"));
  for (const Host::Role role :
       {Host::Role::kController, Host::Role::kLogin, Host::Role::kCompute}) {
    v1::HostPlan plan;
    AddAccessSteps(rig.site, role, plan);
    CHECK(plan.steps().empty() == (role != Host::Role::kCompute));
  }
}

TEST_CASE("An edit changes only what it names, and may be repeated") {
  v1::ClusterFile file;
  v1::IdLedger ids;
  const auto edit = [&](const std::string& text) {
    v1::EditPeopleRequest request;
    REQUIRE(google::protobuf::TextFormat::ParseFromString(text, &request));
    const absl::Status status = EditPeopleIn(file, request, ids);
    if (!status.ok()) return std::string(status.message());
    const std::string once = file.DebugString();
    Must(EditPeopleIn(file, request, ids));
    CHECK(file.DebugString() == once);
    return std::string();
  };
  CHECK(edit("create_group {name: 'lab' gid: 3000}").empty());
  CHECK(edit("add_user {name: 'ann' gid: 3000 shell: '/bin/zsh' ssh_keys: '" + PublicKey('a') +
             " old'}")
            .empty());
  CHECK(file.users(0).group() == "lab");
  CHECK_CONTAINS(edit("add_user {name: 'ann'}"), "exists with other values");
  CHECK_CONTAINS(edit("delete_group: 'lab'"), "primary group of ann");
  CHECK_CONTAINS(edit("delete_user: 'anne'"), "did you mean ann?");

  CHECK(edit(absl::StrCat("edit_user {user {name: 'ann' sudo: true ssh_keys: '", PublicKey('b'),
                          "'} fields: ['sudo', 'group'] removed_keys: '", PublicKey('a'), "'}"))
            .empty());
  const v1::UserSpec& ann = file.users(0);
  CHECK((ann.sudo() && ann.group().empty() && ann.shell() == "/bin/zsh"));
  CHECK(absl::StrJoin(ann.ssh_keys(), ",") == PublicKey('b'));

  CHECK(edit("add_members {group: 'lab' users: 'ann'}").empty());
  CHECK(ann.groups_size() == 1);
  ids.add_groups()->set_name("lab");
  CHECK(edit("delete_group: 'lab'").empty());
  CHECK((ann.groups().empty() && file.groups().empty()));
}

}  // namespace
}  // namespace mgmt::testing
