// The roles on the sandbox's hosts, whose system folders and networks are their own.
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tests/fixture/permanent_site.h"

namespace mgmt::testing {
namespace {

const Words kTwoNodes = {"n-1", "n-2"};

SandboxOptions TwoNodesWithAccounting() {
  return {.cluster = permanent::SiteText(), .idle_seconds = 600, .flags = {"--accounting"}};
}

void StartNodes(const Sandbox& box) {
  permanent::Do(box,
                "clusters create --cluster two --instancetype plain --count 2 --names n-[1-2]");
  for (const std::string& node : kTwoNodes) {
    REQUIRE(Eventually([&] { return box.NodeState(node) == "IDLE+DYNAMIC_NORM"; }, kPatience));
  }
}

Output ApplySlurm(const Sandbox& box, const std::string& keys) {
  return box.Apply("slurm:\n  " + absl::StrReplaceAll(keys, {{"\n", "\n  "}}) + "\n", {"--prune"});
}

void MustApply(const Sandbox& box, const std::string& keys) {
  const Output applied = ApplySlurm(box, keys);
  CAPTURE(applied.out, applied.err);
  REQUIRE(applied.exit_code == 0);
}

void CheckRefusal(const Sandbox& box, const std::string& keys, const std::string& cause) {
  const Output applied = ApplySlurm(box, keys);
  CHECK(applied.exit_code == 1);
  CHECK_CONTAINS(applied.err, cause);
}

bool HoldsOn(const Sandbox& box, const std::string& node, const std::string& test) {
  return Eventually([&] { return box.ExecOn(node, {"sh", "-c", test}).exit_code == 0; }, kPatience);
}

// The password has what SQL or a shell would take for their own.
constexpr char kDatabasePassword[] = "it's;a$ecret`";

std::string DatabaseKeys(const Sandbox& box) {
  return "slurmdbd: true\ndatabase: true\nslurmdbd_storage_host: 127.0.0.1\n"
         "slurmdbd_storage_user: books\nslurmdbd_storage_pass_file: " +
         box.Write("password", absl::StrCat(kDatabasePassword, "\n")) + "\n";
}

void CheckSlurmrestd(const Sandbox& box) {
  const std::string ping = R"sh(export "$(scontrol token)"
ask() { curl -s --noproxy '*' -H 'X-SLURM-USER-NAME: root' -H "X-SLURM-USER-TOKEN: $SLURM_JWT" \
  "http://127.0.0.1:6820$1"; }
ask "$(ask /openapi.json | jq -r '[.paths | keys[] | select(test("^/slurm/.*ping"))][0]')")sh";
  CHECK_CONTAINS(box.Shell(ping), "\"UP\"");
  CHECK(box.Shell("ps -o user= -C slurmrestd") == "daemon");
  CHECK(box.Shell("stat -c %a \"${SLURM_CONF%/*}/jwt.key\"") == "600");
}

TEST_CASE("Declared roles set up the controller and its nodes, and never break a running Slurm") {
  if (!CanIsolate()) return;
  const Sandbox box(TwoNodesWithAccounting());
  StartNodes(box);
  const std::string& node = kTwoNodes[0];
  box.ShellOn(node, R"(nft 'add table inet site
add chain inet site in { type filter hook input priority 0; }
add rule inet site in tcp dport 22 accept
add rule inet site in tcp dport 9999 drop')");
  const std::string keys = absl::StrCat(
      DatabaseKeys(box), "slurmctld: true\nslurm_user: keeper\nslurm_user_uid: 1499\n",
      "manage_munge: true\nmunge_key_source: ", box.Write("munge", std::string(64, 'm')),
      "\nslurmrestd: true\nauth_alt_types: [auth/jwt]\njwt_key_source: ",
      box.Write("jwt", std::string(32, 'j')),
      "\nprolog: /etc/slurm-scripts/prolog\nprolog_source: ",
      box.Write("prolog", "#!/bin/sh\necho $SLURM_JOB_ID >/etc/prolog-ran\n"),
      "\ntuning_net_core_somaxconn: 3210\nmanage_firewall: true\nmanage_logrotate: true\n",
      "profile_d_env_vars: {SITE: ours}\n");
  MustApply(box, keys);

  CHECK(box.Shell("id -u keeper; sysctl -n net.core.somaxconn") == "1499\n3210");
  CHECK_CONTAINS(box.Shell("MYSQL_PWD=$(cat password) mariadb --no-defaults -h 127.0.0.1 -u books "
                           "-N -e 'show tables' slurm_acct_db"),
                 "cluster_table");
  CheckSlurmrestd(box);
  CHECK(HoldsOn(box, node, "nft list ruleset | grep -q mgmt-slurm"));
  CHECK(box.ShellOn(node, ". /etc/profile.d/slurm.sh; echo $SITE; sysctl -n net.core.somaxconn") ==
        "ours\n3210");
  CHECK(box.ShellOn(node, "nft list chain inet site in | grep -o 'dport [0-9]* [a-z]*'") ==
        "dport 6818 accept\ndport 22 accept\ndport 9999 drop");
  // Among the rules that the packages brought.
  CHECK(box.ShellOn(node, "logrotate -d /etc/logrotate.conf 2>&1 | grep -c duplicate || :") == "0");

  // A new node has Slurm's user before it takes a job, and runs the prolog for it.
  const std::string fresh = box.Sbatch({"-p", "burst"}, "id -u keeper; cat /etc/prolog-ran");
  box.AwaitJob(fresh);
  CHECK(box.JobOutput(fresh) == "1499\n" + fresh + "\n");

  const std::string job = box.Sbatch({"-w", node}, box.UntilFile("enough"));
  box.AwaitJob(job, "RUNNING");
  const std::string state =
      box.Shell("scontrol show config | sed -n 's/^StateSaveLocation *= //p'");
  CheckRefusal(box, keys + "state_save_location: " + state + "\nstate_dir_nfs_device: 127.0.0.1:/a",
               "has files that a mount");
  const std::string other_key = box.Write("other", std::string(64, 'o'));
  CheckRefusal(box, absl::StrReplaceAll(keys, {{box.Path("munge"), other_key}}),
               "would cut off every running job");
  const Background process = box.Launch({"setpriv", "--reuid=1499", "sleep", "600"});
  REQUIRE(Eventually([&] { return box.Exec({"pgrep", "-u", "1499"}).exit_code == 0; }, kPatience));
  CheckRefusal(box, absl::StrReplaceAll(keys, {{"1499", "1498"}}), "keeper has uid 1499");

  MustApply(box, DatabaseKeys(box));
  CHECK(box.Exec({"pgrep", "-x", "slurmrestd"}).exit_code == 1);
  CHECK(box.Exec({"test", "-e", "/etc/profile.d/slurm.sh"}).exit_code == 1);
  box.Write("enough");
  box.AwaitJob(job);
  CHECK(!absl::StrContains(box.Log("mgmtd.log") + box.Events().dump(), kDatabasePassword));
}

// A repository with revisions 2 and 4 of one package, whose script notes whether it may restart a
// daemon. It waits while a host has /etc/slow. Revision 4 fails on hosts without
// /etc/is-controller.
constexpr char kMakeRepository[] = R"sh(set -e
mkdir -p repo package/DEBIAN
for revision in 2 4; do
  printf '%s\n' 'Package: demo-slurm' "Version: $0-$revision" 'Architecture: all' \
    'Maintainer: nobody' 'Description: stands for Slurm' >package/DEBIAN/control
  cat >package/DEBIAN/postinst <<END
#!/bin/sh
[ $revision != 4 ] || [ -e /etc/is-controller ] || exit 1
while [ -e /etc/slow ]; do touch /etc/waits; sleep 0.1; done
[ ! -x /usr/sbin/policy-rc.d ] || /usr/sbin/policy-rc.d slurmctld restart
echo "$revision \$?" >/etc/demo-slurm
[ ! -e /etc/is-controller ] || echo "controller install $revision" >>$PWD/box/log/services.log
END
  chmod 755 package/DEBIAN/postinst
  dpkg-deb --build package repo/$revision.deb
  { cat package/DEBIAN/control; echo "Filename: ./$revision.deb"
    echo "Size: $(wc -c <repo/$revision.deb)"
    echo "SHA256: $(sha256sum <repo/$revision.deb | cut -c-64)"; echo; } >>repo/Packages
done
touch /etc/is-controller)sh";

// The sandbox has no route to these, and a container's own policy would hide a missing one of ours.
constexpr char kForgetMirrors[] =
    "rm -rf /etc/apt/sources.list /etc/apt/sources.list.d/* /var/lib/apt/lists/*_* "
    "/usr/sbin/policy-rc.d";

std::string RunningVersion(const Sandbox& box) { return box.Shell("sinfo -V | cut -d' ' -f2"); }

TEST_CASE("A new version goes to slurmdbd after a dump, then to slurmctld, then to idle nodes",
          "[upgrade]") {
  if (!CanIsolate()) return;
  const Sandbox box(TwoNodesWithAccounting());
  StartNodes(box);
  const std::string version = RunningVersion(box);
  box.Run({"sh", "-c", kMakeRepository, version});
  box.Shell(kForgetMirrors);
  for (const std::string& node : kTwoNodes) box.ShellOn(node, kForgetMirrors);
  const std::string database = DatabaseKeys(box);
  MustApply(box, database);
  const auto keys = [&](int revision, const std::string& dumps = "/var/dumps") {
    return absl::StrCat(database, "repo_baseurl: file://", box.Path("repo"),
                        "\npackage_ensure: ", version, "-", revision,
                        "\nslurmdbd_dump_dir: ", dumps,
                        "\npackage_names: {client: demo-slurm, slurmd: demo-slurm, ",
                        "slurmctld: demo-slurm, slurmdbd: demo-slurm}");
  };
  const auto upgraded = [&](size_t count) {
    return Eventually([&] { return box.Events("SlurmUpgraded").size() == count; }, kPatience);
  };
  const std::string& busy = kTwoNodes[0];
  const std::string& idle = kTwoNodes[1];
  const std::string job = box.Sbatch({"-w", busy}, box.UntilFile("enough"));
  box.AwaitJob(job, "RUNNING");

  CheckRefusal(box, keys(2, "/etc/passwd/dumps"), "so Slurm is not upgraded");
  CHECK(box.Exec({"test", "-e", "/etc/demo-slurm"}).exit_code == 1);
  CheckRefusal(box, "package_ensure: 21.08.8", "is a downgrade");

  const size_t earlier_calls = box.Log("services.log").size();
  MustApply(box, keys(2));
  const std::string calls = box.Log("services.log").substr(earlier_calls);
  CAPTURE(calls);
  CHECK(calls.find("install 2") < calls.find("restart slurmdbd"));
  CHECK_CONTAINS(calls, "restart slurmdbd");
  CHECK(box.Shell("ps -o comm= --sort=start_time -C slurmdbd,slurmctld,slurmctld-wlm | cut -d- -f1 "
                  "| uniq") == "slurmdbd\nslurmctld");
  CHECK(box.Shell("cat /etc/demo-slurm; stat -c %a /var/dumps/*; ls /usr/sbin/policy-rc.d* || :") ==
        "2 101\n600");
  CHECK_CONTAINS(box.Shell("zgrep -h 'CREATE TABLE' /var/dumps/*"), "_job_table");

  REQUIRE(upgraded(1));
  CHECK(box.ShellOn(idle, "cat /etc/demo-slurm") == "2 101");
  CHECK(box.ExecOn(busy, {"test", "-e", "/etc/demo-slurm"}).exit_code == 1);
  CHECK(!absl::StrContains(box.NodeState(busy) + box.NodeState(idle), "DRAIN"));
  box.ShellOn(busy, "touch /etc/slow");
  box.Write("enough");
  box.AwaitJob(job);
  CHECK(box.JobField(job, "RestartCnt") == "0");
  // Has Slurm read again sooner than the daemon would by itself.
  permanent::Do(box, "nodes resume --nodes " + idle);
  REQUIRE(HoldsOn(box, busy, "test -e /etc/waits"));
  box.Kill("mgmtd");
  box.Start("mgmtd");
  CHECK(box.NodeReason(busy) == "mgmtd is upgrading Slurm");
  box.ShellOn(busy, "rm /etc/slow");
  REQUIRE(upgraded(2));
  CHECK(box.ShellOn(busy, "cat /etc/demo-slurm") == "2 101");

  MustApply(box, keys(4));
  REQUIRE(Eventually([&] { return box.Events("SlurmUpgradeStopped").size() == 1; }, kPatience));
  CHECK(box.NodeReason(busy) + box.NodeReason(idle) == "mgmtd failed to upgrade Slurm");
  box.AwaitJob(box.Sbatch({}));

  // By hand, as the manual says. The old slurmd must not meet the new slurmstepd.
  const std::string& failed = box.NodeReason(busy).empty() ? idle : busy;
  const std::string find_slurmd = "pgrep -ox 'slurmd(-wlm)?' || :";
  const std::string old_slurmd = box.ShellOn(failed, "touch /etc/is-controller; " + find_slurmd);
  permanent::Do(box, "nodes reconfigure --nodes " + failed);
  CHECK(box.ShellOn(failed, find_slurmd) != old_slurmd);
  permanent::Do(box, "nodes resume --nodes " + failed);
  box.AwaitJob(box.Sbatch({"-w", failed}));
}

constexpr char kMakeSource[] = R"sh(set -e
mkdir -p slurm-src/etc
cd slurm-src
echo "  Version: $0" >META
touch etc/slurmctld.service etc/slurmdbd.service
cat >configure <<'END'
#!/bin/sh
printf '%s\n' "$@" >flags
printf 'all:\n\t@:\ninstall:\n\tinstall -D flags %s/flags\n' "${1#--prefix=}" >Makefile
END
chmod +x configure
tar -C .. -czf ../slurm.tar.gz slurm-src
sha256sum <../slurm.tar.gz | cut -c-64)sh";

TEST_CASE("Slurm is built from a source archive that has the declared digest", "[source]") {
  if (!CanIsolate()) return;
  const Sandbox box({.idle_seconds = 600});
  const std::string version = RunningVersion(box);
  const std::string digest = box.Run({"sh", "-c", kMakeSource, version});
  const std::string keys =
      absl::StrCat("version: ", version, "\nsource_url: file://", box.Path("slurm.tar.gz"),
                   "\ninstall_prefix: /opt/built\nsource_dependencies: [make]\n",
                   "configure_flags: ['CFLAGS=-O2 $(id)']\nsource_sha256: ");
  CheckRefusal(box, keys + std::string(64, 'a'), "does not have the declared source_sha256");
  MustApply(box, keys + "'" + digest + "'");
  CHECK(box.Shell("tail -n 1 /opt/built/flags") == "CFLAGS=-O2 $(id)");
  const std::string job = box.Sbatch({}, "head -n 1 /opt/built/flags");
  box.AwaitJob(job);
  CHECK(box.JobOutput(job) == "--prefix=/opt/built\n");

  // Packages that are there already need no repository, also on the node, which is on demand.
  if (!box.Shell("dpkg-query -W -f '${Version}' slurmd").starts_with(version)) return;
  MustApply(box, "package_ensure: present\npackage_names: {client: slurm-client}");
  CHECK(box.Shell("cat /var/lib/mgmt-slurm/running-version") == version);
  REQUIRE(Eventually([&] { return !box.Events("SlurmUpgraded").empty(); }, kPatience));
  box.AwaitJob(box.Sbatch({"-w", box.JobField(job, "NodeList")}));
  CHECK(box.Instances().size() == 1);
}

}  // namespace
}  // namespace mgmt::testing
