// Steps on the sandbox's hosts, with the real daemon, agents and Slurm.
#include "tests/setup/setup_site.h"

namespace mgmt::testing {
namespace {

constexpr char kSetupSecret[] = "s3cret-{{ of }}-the-site";

constexpr char kSiteSteps[] = R"(
clusters:
  - {name: work, instance_type: plain, size: 3, names: [n-1, n-2, n-3]}
  - {name: front, instance_type: door, size: 1, names: [login-1]}
setup:
  - name: early
    before_slurm: true
    roles: [compute]
    script: |
      echo "early, with $(grep -c ' 0A ' /proc/net/tcp) ports" >>/etc/site-test-order
  - {name: tools, packages: [tar]}
  - {name: scratch, mount: {device: tmpfs, type: tmpfs, path: /site-test, options: size=1m}}
  - name: motd
    roles: [controller, login, compute]
    file: {path: /etc/site-test-motd, source: @/motd, mode: 0640, group: daemon}
  - {name: key, clusters: [work], file: {path: /etc/site-test-key, secret_file: @/secret}}
  - name: tune
    roles: [controller, compute]
    environment: {LEVEL: one}
    secret_files: {TOKEN: @/secret}
    script: |
      echo "token $TOKEN"
      test ! -e @/fail
      while test -e @/linger; do sleep 0.1; done
      echo "$LEVEL" >>/etc/site-test-order
  - name: play
    roles: [login]
    playbook_source: @/ansible
    variables: {wanted: true}
    secret_files: {token: @/secret}
)";

constexpr char kSitePlaybook[] = R"(
- hosts: type_door
  gather_facts: false
  tasks:
    - copy: {dest: /etc/site-test-play, content: "{{ lookup('file', 'word') }} {{ token }}"}
      when: wanted
)";

void CheckNewHosts(const SetupSite& box) {
  CHECK(box.Run({"srun", "-w", "n-2", "cat", "/etc/site-test-order"}) ==
        "early, with 0 ports\none");
  CHECK(box.ShellOn("n-2", "grep -c ' 0A ' /proc/net/tcp") != "0");
  CHECK(box.ShellOn("n-1", "stat -c '%a %G' /etc/site-test-motd /etc/site-test-key") ==
        "640 daemon\n600 root");
  CHECK(box.ShellOn("n-1", "cat /etc/site-test-key") == kSetupSecret);
  CHECK(box.ShellOn("login-1", "stat -f -c %T /site-test") == "tmpfs");
  CHECK(box.ShellOn("login-1", "cat /etc/site-test-play") == absl::StrCat("hello ", kSetupSecret));
  box.AwaitHosts("key", "done", "n-[1-3]");
  box.AwaitHosts("motd", "done", "controller,login-1,n-[1-3]");
  CHECK(box.Shell("cat /etc/site-test-motd") == "first");
  CHECK_CONTAINS(box.Shell("mgmt export >exported && mgmt plan -f exported"), "No change");
}

void CheckInventories(const SetupSite& box) {
  box.Shell("mgmt inventory >hosts.ini && mgmt inventory --format yaml >hosts.yml");
  box.Write("hosts.sh", "#!/bin/sh\nexec mgmt inventory \"$@\"\n");
  const auto read = [&](const std::string& file) {
    const Output listed = box.Exec({"env", "LC_ALL=C.UTF-8", "ANSIBLE_HOME=" + box.Path("home"),
                                    "ansible-inventory", "--list", "-i", box.Path(file)});
    CAPTURE(listed.err);
    CHECK(listed.err.empty());
    Json inventory = Json::parse(listed.out);
    inventory.erase("all");
    return inventory;
  };
  const Json inventory = read("hosts.ini");
  CHECK(inventory == read("hosts.yml"));
  CHECK(inventory == read("hosts.sh"));
  for (const char* group : {"compute", "type_plain", "queue_fixed", "cluster_work"}) {
    CHECK(inventory.at(group).at("hosts") == Json({"n-1", "n-2", "n-3"}));
  }
  CHECK(inventory.at("login").at("hosts") == Json({"login-1"}));
  CHECK(inventory.at("controller").at("hosts").size() == 1);
  const Json first = Json::parse(box.Try("inventory --host n-1").out);
  CHECK(first == inventory.at("_meta").at("hostvars").at("n-1"));
  CHECK(first.at("ansible_host") == box.Mgmt({"nodes", "get", "n-1"}).at(0).at("ip_address"));
}

void CheckChangedSteps(const SetupSite& box) {
  const std::string clash = "setup: [{name: a, file: {content: x, path: $SLURM_CONF}}]";
  CHECK_CONTAINS(box.Shell("echo \"" + clash + "\" >clash; ! mgmt plan -f clash 2>&1"),
                 "is one of Slurm's files");
  CHECK_CONTAINS(box.Try("clusters delete --cluster work --force --dry-run").err,
                 "first apply `setup`");
  box.Write("motd", "second\n");
  box.Declare(absl::StrReplaceAll(kSiteSteps, {{"LEVEL: one", "LEVEL: two"}}));
  box.AwaitHosts("tune", "drift", "controller,n-[1-3]");
  box.AwaitHosts("motd", "done", "controller,login-1,n-[1-3]");
  CHECK(box.ShellOn("n-3", "cat /etc/site-test-motd; tail -1 /etc/site-test-order") ==
        "second\none");
  CHECK(box.Run({"srun", "-p", "od", "tail", "-1", "/etc/site-test-order"}) == "two");

  box.ShellOn("n-1", "echo mine >/etc/site-test-motd");
  CHECK(box.Try("nodes reconfigure --nodes n-1 --step motd").exit_code == 0);
  const Json edit = box.Mgmt({"setup", "status"}).at("hand_edits").at(0);
  CHECK(box.ShellOn("n-1", "cat /etc/site-test-motd " + edit.at("kept_as").get<std::string>()) ==
        "second\nmine");

  CHECK(box.Try("setup rerun --step tune").exit_code == 0);
  CHECK(box.Shell("tail -1 /etc/site-test-order") == "two");
  CHECK_CONTAINS(box.Try("setup output tune --controller").out, "token ");
}

void CheckRefusedReruns(const SetupSite& box) {
  const std::string job = box.Sbatch({"-w", "n-2"}, box.UntilFile("go"));
  box.AwaitJob(job, "RUNNING");
  CHECK_CONTAINS(box.Try("nodes reconfigure --nodes n-[1-3]").err, "jobs run on n-2");
  CHECK_CONTAINS(box.Try("nodes reconfigure --nodes n-1 --step tuen").err, "did you mean tune?");
  CHECK_CONTAINS(box.Try("nodes reconfigure --nodes n-1 --action install-lfs").err, "declare it");
  CHECK(box.Try("nodes reconfigure --nodes n-1,login-1 --action ansible --playbook site --dry-run")
            .out == "Would run on login-1\n");
  CHECK_CONTAINS(box.Try("nodes reconfigure --nodes n-1 --step play").err, "not for the chosen");
  CHECK(box.HostsIn("tune", "drift") == "n-[1-3]");
  CHECK(box.Try("nodes reconfigure --nodes n-2 --step tools --force").exit_code == 0);
  box.Write("go");
  box.AwaitJob(job);
  box.AwaitNode("n-2", "IDLE");
  REQUIRE(Eventually([&] { return box.Run({"squeue", "-h"}).empty(); }, kPatience));
}

void CheckFailedRerun(const SetupSite& box) {
  const auto drained = [&] { return box.Run({"sinfo", "-h", "-t", "drain", "-o", "%N"}); };
  box.Write("fail");
  const Output stopped = box.Try("nodes reconfigure --nodes n-[1-3] --action custom");
  CHECK(stopped.exit_code == 1);
  CHECK_CONTAINS(stopped.out, "n-1 (1): failed: step tune");
  CHECK_CONTAINS(stopped.out, "n-[2-3] (2): failed: not run");
  CHECK(!absl::StrContains(stopped.out, "s3cret"));
  CHECK(box.HostsIn("tune", "failed") == "n-1");
  // Another step's success is no reason to open it.
  CHECK(box.Try("nodes reconfigure --nodes n-[1-3] --step tools").exit_code == 0);
  CHECK(drained() == "n-1");
  CHECK_CONTAINS(box.NodeReason("n-1"), "setup: failed step tune");

  box.Shell("rm fail && mgmt nodes drain --nodes n-3 --reason fan");
  CHECK(box.Try("nodes reconfigure --nodes n-[1-3]").exit_code == 0);
  CHECK(box.HostsIn("tune", "drift").empty());
  CHECK(drained() == "n-3");
  CHECK_CONTAINS(box.NodeReason("n-3"), "fan");
  CHECK(box.Run({"srun", "-w", "n-1", "tail", "-1", "/etc/site-test-order"}) == "two");
}

void CheckOverlappingReruns(const SetupSite& box) {
  box.Write("linger");
  box.Shell("(mgmt nodes reconfigure --nodes n-2 --step tune; echo $? >ended) >rerun.log 2>&1 &");
  box.AwaitHosts("tune", "running", "n-2");
  CHECK_CONTAINS(box.Try("nodes reconfigure --nodes n-[1-2] --step motd").err,
                 "another rerun has n-2");
  CHECK_CONTAINS(box.NodeReason("n-2"), "setup: steps are running again");
  box.Shell("rm linger");
  CHECK(Eventually([&] { return box.Exec({"cat", "ended"}).out == "0\n"; }, kPatience));
}

void CheckSecretIsNowhere(const SetupSite& box) {
  box.Shell(R"(mkdir shown && cd shown
mgmt export >export; mgmt plan -f ../cluster.yaml >plan 2>&1; mgmt events --last 1000 >events
mgmt setup status --format json >status; mgmt setup output tune --nodes 'n-[1-3]' >output)");
  CHECK_CONTAINS(box.Read("shown/output"), "token ");
  const Output found = box.Exec(
      {"sh", "-c", R"(grep -rlaF -D skip s3cret shown box/log $MGMT_STATE_DIR ${SLURM_CONF%/*})"});
  CAPTURE(found.out, found.err);
  CHECK(found.exit_code == 1);
  CHECK(box.ExecAs("nobody", {"mgmt", "setup", "output", "tune", "--nodes", "n-1"}).exit_code == 1);
  CHECK(box.ExecOn("login-1", {"mgmt", "setup", "rerun"}).exit_code == 1);
}

TEST_CASE("Steps set new hosts up, and reach live ones by themselves only as files", "[steps]") {
  if (!CanIsolate()) return;
  const SetupSite box;
  box.Write("motd", "first\n");
  box.Write("secret", absl::StrCat(kSetupSecret, "\n"));
  box.Shell("mkdir -p ansible/files && echo hello >ansible/files/word");
  box.Write("ansible/site.yml", kSitePlaybook);
  box.Declare(kSiteSteps);
  box.Run({"mgmt", "wait"});
  CheckNewHosts(box);
  CheckInventories(box);
  CheckChangedSteps(box);
  CheckRefusedReruns(box);
  CheckFailedRerun(box);
  CheckOverlappingReruns(box);
  CheckSecretIsNowhere(box);
  for (const char* path : {"/site-test", "/etc/site-test-motd", "/etc/site-test-order"}) {
    CHECK(!std::filesystem::exists(path));
  }
}

TEST_CASE("A new node whose step fails or takes too long gets no job", "[failures]") {
  if (!CanIsolate()) return;
  const SetupSite box;
  const std::string steps = R"(
setup:
  - {name: driver, instance_types: [broken, od], script: "echo no such card; exit 3"}
  - {name: download, queues: [slow], timeout_seconds: 1, script: sleep 600}
  - {name: later, script: "touch @/later"}
)";
  box.Declare(steps + "clusters: [{name: bad, instance_type: broken, size: 1, names: [b-1]}]");
  // Newer Slurm refuses a job for a partition that has no node.
  const Output fixed = box.Exec({"sbatch", "--partition=fixed", "--wrap=touch ran"});
  const std::string burst = box.Sbatch({"-w", "od-1", "-p", "od"}, "touch ran");
  const std::string slow = box.Sbatch({"-p", "slow"}, "touch ran");
  const auto eventually_says = [&](const Words& command, const std::string& part) {
    std::string said;
    Eventually([&] { return absl::StrContains(said = box.Exec(command).out, part); }, kPatience);
    CHECK_CONTAINS(said, part);
  };
  eventually_says({"scontrol", "show", "job", burst}, "step driver");
  eventually_says({"scontrol", "show", "job", slow}, "step download");
  eventually_says({"mgmt", "status"}, "step driver");
  eventually_says({"mgmt", "setup", "status"}, "slow-1, step download");
  for (const char* node : {"b-1", "od-1"}) {
    eventually_says({"mgmt", "setup", "output", "driver", "--nodes", node}, "no such card");
    const auto names_step = [&](const Json& event) {
      return event.at("node") == node &&
             event.at("message").get<std::string>().starts_with("step driver failed");
    };
    CHECK(Eventually([&] { return std::ranges::any_of(box.Events("StepFailed"), names_step); },
                     kPatience));
  }
  const std::string for_all = box.Shell(
      "mgmt status; mgmt setup status; mgmt events --last 1000; scontrol show job; sinfo -R; true");
  CHECK(!absl::StrContains(for_all, "no such card"));
  CHECK(box.Run({"squeue", "--noheader", "--states=all", "--partition=fixed", "--format=%T"}) ==
        (fixed.exit_code == 0 ? "PENDING" : "FAILED"));
  CHECK(box.Events("Joined").empty());
  CHECK(!std::filesystem::exists(box.Path("ran")));
  CHECK(!std::filesystem::exists(box.Path("later")));
}

}  // namespace
}  // namespace mgmt::testing
