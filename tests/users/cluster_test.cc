// Users in the whole product.
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "tests/fixture/sandbox.h"
#include "tests/users/people_rig.h"

namespace mgmt::testing {
namespace {

std::string PeopleCluster() {
  return ClusterText({{"cpu", {CpuType("cpu", 2)}}}) +
         absl::Substitute(R"(
login:
  - {name: front, shape: $0, instance_pool_ocpus: 2, rdma_enabled: false, stand_alone: true,
     availability_domain: '$1', image_id: $2, target_compartment_id: $3, private_subnet_id: $4,
     private_subnet: 172.16.32.0/19}
accounting:
  accounts: {physics: {}, biology: {}}
slurm:
  slurm_conf_override: {PrologFlags: contain}
access: {home_base: /srv/homes}
)",
                          kCpuShape, kDomain1, kCpuImage, kCompartment, kSubnet);
}

std::string RefusalIn(const Sandbox& box, const Words& argv) {
  const Output output = box.Exec(argv);
  CHECK(output.exit_code == 1);
  return output.err;
}

void CheckRefusedEdits(const Sandbox& box) {
  const std::string declared = box.Run({"mgmt", "export"});
  CHECK_CONTAINS(RefusalIn(box, {"mgmt", "users", "add", "bob", "--account", "physcis"}),
                 "physics");
  CHECK_CONTAINS(RefusalIn(box, {"mgmt", "users", "add", "root"}), "belongs to the system");
  CHECK_CONTAINS(RefusalIn(box, {"mgmt", "users", "edit", "alice", "--uid", "2000"}),
                 "cannot change");
  const std::string secret = box.Write("key", "-----BEGIN OPENSSH PRIVATE KEY-----\n");
  CHECK_CONTAINS(RefusalIn(box, {"mgmt", "users", "add", "bob", "--ssh-key", secret}),
                 "is a private key");
  CHECK(box.ExecAs("alice", {"mgmt", "users", "edit", "alice", "--sudo"}).exit_code == 1);
  CHECK_CONTAINS(box.Apply("users: []").err, "--prune");
  CHECK_CONTAINS(box.Run({"mgmt", "users", "add", "bob", "--dry-run"}), "create user bob");
  CHECK(box.Run({"mgmt", "export"}) == declared);
  CHECK_CONTAINS(box.Apply(declared).out, "No changes.");
}

// Of the users, only alice has a job on cpu-2.
void CheckAdoption(const Sandbox& box) {
  if (!HasProgram("pamtester")) return;
  if (box.Exec({"sh", "-c", "find /lib/ -maxdepth 3 -name pam_slurm_adopt.so | grep -q ."})
          .exit_code != 0) {
    WARN("skipped: a check needs pam_slurm_adopt.so");
    return;
  }
  // As with SSSD, local users leave this stack at its first line.
  box.ShellOn("cpu-2", "echo account sufficient pam_localuser.so >/etc/pam.d/sshd");
  const auto declare = [&](const std::string& adopt) {
    const Output applied =
        box.Apply("access: {home_base: /srv/homes, pam_slurm_adopt: " + adopt + "}", {"--prune"});
    INFO(applied.err);
    REQUIRE(applied.exit_code == 0);
  };
  const auto gets_in = [&](const std::string& user) {
    return box.ExecOn("cpu-2", {"env", "-u", "SLURM_CONF", "pamtester", "sshd", user, "acct_mgmt"})
               .exit_code == 0;
  };
  declare("true");
  box.Run({"mgmt", "nodes", "reconfigure", "--nodes", "cpu-2", "--force"});
  CHECK(gets_in("alice"));
  CHECK_FALSE(gets_in("bob"));
  for (const char* administrator : {"root", "opal"}) CHECK(gets_in(administrator));
  declare("false");
  CHECK(Eventually([&] { return gets_in("bob"); }));
}

void CheckChangedSecret(const Sandbox& box, const auto& everywhere) {
  for (const char* secret : {"first secret", "second secret"}) {
    const Output applied = box.Apply(absl::Substitute(
        "setup: [{name: key, roles: [controller, login, compute], file: {path: /etc/site-key, "
        "secret_file: $0}}]",
        box.Write("secret", secret)));
    INFO(applied.err);
    REQUIRE(applied.exit_code == 0);
    everywhere("cat /etc/site-key", secret);
  }
}

TEST_CASE(
    "A user added with one command is on every host, and their job is charged to their "
    "account",
    "[cluster]") {
  const Sandbox box({.cluster = PeopleCluster(), .idle_seconds = 600});
  if (!box.is_isolated()) {
    WARN("skipped: this needs root, for hosts with their own /etc");
    return;
  }
  const std::string first = box.Sbatch({"-w", "cpu-1"});
  box.Run({"mgmt", "login", "create", "--configuration", "front", "--count", "1", "--names", "in"});
  box.AwaitJob(first);

  const Words add = {
      "mgmt",      "users",           "add",       "alice",
      "--account", "physics,biology", "--ssh-key", box.Write("a.pub", PublicKey('a'))};
  CHECK_CONTAINS(box.Run(add), "create user alice");
  const std::string job = box.SbatchAs("alice", {"-w", "cpu-2"}, "id; " + box.UntilFile("done"));
  CHECK_CONTAINS(box.Run(add), "No changes.");
  const Json listed = box.Mgmt({"users", "list"}).at(0);
  CHECK(listed.at("sudo") == false);
  const std::string uid = listed.at("uid").dump();
  const std::string identity = absl::Substitute("uid=$0(alice) gid=$0(alice)", uid);
  const auto everywhere = [&](const std::string& script, const std::string& expected) {
    CAPTURE(script);
    CHECK(Eventually([&] { return box.Shell(script) == expected; }));
    for (const char* node : {"in", "cpu-1", "cpu-2"}) {
      CAPTURE(node);
      CHECK(Eventually([&] { return box.ShellOn(node, script) == expected; }));
    }
  };
  REQUIRE(Eventually([&] { return absl::StrContains(box.JobOutput(job), identity); }, kPatience));
  everywhere("id -u alice", uid);
  everywhere("cut -d' ' -f1,2 ~alice/.ssh/authorized_keys", PublicKey('a'));
  const std::string sudoers = "grep -so '^[^# ]*' /etc/sudoers.d/mgmt-users || true";
  everywhere(sudoers, "");
  CheckRefusedEdits(box);

  box.Run({"mgmt", "groups", "create", "ops", "--sudo"});
  box.Run({"mgmt", "users", "add", "bob"});
  box.Run({"mgmt", "users", "add", "opal"});
  box.Run({"mgmt", "groups", "add", "ops", "opal"});
  CHECK(box.Mgmt({"groups", "list"}).at(0).at("members") == Json::array({"opal"}));
  everywhere("id -Gn opal; " + sudoers, "opal ops\n\"%ops\"");
  CheckAdoption(box);

  CheckChangedSecret(box, everywhere);

  CHECK_CONTAINS(RefusalIn(box, {"mgmt", "users", "delete", "alice"}), "has 1 job");
  const std::string nobody = box.Write("nobody.yaml", "users: []");
  CHECK_CONTAINS(box.Run({"mgmt", "plan", "-f", nobody}), "alice has 1 job");
  CHECK_CONTAINS(RefusalIn(box, {"mgmt", "apply", "--prune", "-f", nobody}), "alice has 1 job");
  box.Write("done");
  box.AwaitJob(job);
  const auto charged = [&] {
    return box.Run({"sacct", "-anXP", "-j", job, "-o", "UID,Account,State"}) ==
           uid + "|physics|COMPLETED";
  };
  CHECK(Eventually(charged, kPatience));

  box.Run({"mgmt", "users", "delete", "alice"});
  CHECK_CONTAINS(box.Run({"mgmt", "users", "delete", "alice"}), "No changes.");
  everywhere("id alice 2>/dev/null; stat -c %u /srv/homes/alice", uid);
  CHECK(charged());
  box.Run({"mgmt", "users", "add", "alice"});
  everywhere("id -u alice", uid);

  box.Run({"mgmt", "users", "edit", "alice", "--account", "physics", "--groups", "video"});
  everywhere("id -Gn alice", "alice video");
  box.Kill("slurmdbd");
  box.Run({"mgmt", "groups", "remove", "video", "alice"});
  everywhere("id -Gn alice", "alice");
}

}  // namespace
}  // namespace mgmt::testing
