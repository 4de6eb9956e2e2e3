// What the steps write and run, read by the programs that it is meant for.
#include <set>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/process.h"
#include "tests/roles/planned.h"

namespace mgmt::testing::roles {
namespace {

bool HasProgram(const std::string& name) {
  const bool found = Must(Run({.argv = {"sh", "-c", "command -v \"$0\"", name}})).exit_code == 0;
  if (!found) WARN("skipped: " << name << " is not installed");
  return found;
}

std::vector<v1::HostStep> EveryStep(Controller& host) {
  host.conf.insert({{"AuthAltTypes", "auth/jwt"},
                    {"SlurmctldLogFile", host.File("log/slurmctld.log", "")},
                    {"SlurmdLogFile", host.dir / "log/slurmd.%h.log"}});
  const std::string secret = host.File("secret", "it's a $ecret; of thirty-two bytes\n");
  const std::string keys = absl::StrCat(
      "slurmctld: true\nslurmdbd: true\ndatabase: true\nslurmrestd: true\nslurm_user_uid: 401\n"
      "manage_munge: true\nmanage_firewall: true\nmanage_logrotate: true\nmanage_rsyslog: true\n"
      "use_syslog: true\ntuning_net_core_somaxconn: 4096\nstate_save_location: /var/spool/state\n"
      "state_dir_nfs_device: nas:/slurm\nslurmctld_options: -v\nslurmrestd_options: -v\n"
      "slurmctld_restart_on_failure: true\nauth_alt_types: auth/jwt\n"
      "slurmctld_service_limits: {LimitNOFILE: '1024:4096', TasksMax: infinity}\n"
      "slurmrestd_service_limits: {LimitCORE: 0}\nlog_dir: ",
      host.dir / "log", "\nmunge_key_source: ", secret, "\njwt_key_source: ", secret,
      "\nslurmdbd_storage_pass_file: ", secret, "\n");
  std::vector<v1::HostStep> all;
  for (const char* install : {"version: 23.11.5", "package_ensure: present"}) {
    const slurm::ControllerSteps steps = Must(host.Steps(keys + install));
    for (const auto* part : {&steps.before, &steps.after, &steps.last}) {
      all.insert(all.end(), part->begin(), part->end());
    }
  }
  const v1::HostPlan node = host.Node(keys);
  all.insert(all.end(), node.steps().begin(), node.steps().end());
  return all;
}

TEST_CASE("Every script passes shellcheck, and has no secret in its text or arguments") {
  Controller host;
  std::set<std::string> scripts;
  for (const v1::HostStep& step : EveryStep(host)) {
    for (const v1::HostAction& action : step.actions()) {
      v1::HostAction::Script script = action.script();
      script.clear_environment();
      CHECK(!absl::StrContains(script.SerializeAsString(), "$ecret"));
      if (action.has_script()) scripts.insert(script.content());
      if (absl::StrContains(action.file().content(), "$ecret")) CHECK(action.file().mode() == 0600);
    }
  }
  CHECK(scripts.size() == 16);
  if (!HasProgram("shellcheck")) return;
  Command command{.argv = {"shellcheck"}, .timeout = absl::Minutes(5)};
  for (const std::string& script : scripts) {
    command.argv.push_back(host.File(absl::StrCat("script", command.argv.size()), script));
  }
  const Output said = Must(Run(command));
  CAPTURE(said.out, said.err);
  CHECK(said.exit_code == 0);
}

TEST_CASE("logrotate and systemd accept what is written for them") {
  Controller host;
  Settings files;
  for (const v1::HostStep& step : EveryStep(host)) files.merge(FilesOf(step));
  for (const auto& [path, content] : files) {
    std::filesystem::permissions(host.File("root" + path, content), std::filesystem::perms(0644));
  }
  if (HasProgram("logrotate")) {
    const Output said = Must(Run({.argv = {"logrotate", "--debug", "--state", host.dir / "state",
                                           host.dir / "root/etc/logrotate.d"}}));
    CHECK_CONTAINS(said.out + said.err, "Handling 4 logs");
    CHECK_CONTAINS(said.out + said.err, "considering log " + host.dir / "log/slurmctld.log");
    CHECK(!absl::StrContains(said.out + said.err, "error"));
  }
  if (HasProgram("systemd-analyze")) {
    const std::string units = host.dir / "root/etc/systemd/system";
    Must(WriteFile(units + "/slurmctld.service", "[Service]\nExecStart=/bin/true\n"));
    const Output said =
        Must(Run({.argv = {"systemd-analyze", "verify", "--man=no", units + "/slurmctld.service",
                           units + "/slurmrestd.service"}}));
    CAPTURE(said.err);
    CHECK(said.exit_code == 0);
    CHECK(!absl::StrContains(said.err, units));
  }
}

TEST_CASE("A profile's value stays text") {
  const Controller host;
  const v1::HostPlan plan = host.Node(R"(profile_d_env_vars: {SQUEUE_FORMAT: "%i '$(id)' `id`!"})");
  const std::string profile = host.File("sh", FilesOf(plan.steps(0))["/etc/profile.d/slurm.sh"]);
  CHECK(Must(RunChecked({.argv = {"sh", "-c", ". \"$0\"; printenv SQUEUE_FORMAT", profile}})) ==
        "%i '$(id)' `id`!\n");
}

// Of this host's programs the script finds only harmless ones, and otherwise those in host's bin/.
Output RunWithStandIns(const Controller& host, const v1::HostStep& step) {
  for (const std::string name : {"awk", "date", "sed", "sleep", "sort", "stat"}) {
    host.File("bin/" + name, "#!/bin/sh\nPATH=/usr/bin:/bin exec " + name + " \"$@\"\n");
  }
  Command command{
      .argv = {"/bin/bash", "-c",
               R"(PATH=$0/bin; for v; do export "$v"; done; STATE_DIR=$0; . "$0/script")",
               host.dir.path().string()}};
  host.File("script", LastScriptOf(step).content());
  for (const std::string& variable : LastScriptOf(step).environment()) {
    command.argv.push_back(variable);
  }
  return Must(Run(command));
}

// An RPM system with Slurm 23.02.7, on which no process runs.
void StandInForRpm(const Controller& host) {
  host.File("bin/rpm", "#!/bin/sh\n[ \"$1\" = --quiet ] || echo 23.02.7-1.el8\n");
  host.File("bin/slurmctld", "#!/bin/sh\necho slurm 23.02.7\n");
  host.File("bin/pgrep", "#!/bin/sh\nexit 1\n");
  host.File("bin/dnf", R"(#!/bin/sh
case $* in
*repoquery*) printf '%s\n\n' 24.05.1-1.el8 24.05.10-1.el8 24.05.1-2.el8 ;;
*install*) echo "offline=$SYSTEMD_OFFLINE $*" ;;
esac
)");
}

void StandInForProcess(const Controller& host, const std::string& name) {
  host.File("bin/pgrep", "#!/bin/sh\ncase $* in *" + name + "*) echo $$ ;; *) exit 1 ;; esac\n");
}

TEST_CASE("On an RPM system the declared version is installed without a restart") {
  const Controller host;
  StandInForRpm(host);
  const v1::HostStep step =
      host.Node("package_ensure: 24.05.1\npackage_names: {client: slurm}").steps(0);
  CHECK(RunWithStandIns(host, step).out ==
        "offline=1 --assumeyes install slurm-24.05.1-2.el8 slurm-slurmd-24.05.1-2.el8\n");
  StandInForProcess(host, "slurmstepd");
  const Output busy = RunWithStandIns(host, step);
  CHECK(busy.out.empty());
  CHECK_CONTAINS(busy.err, "this node has a job");
}

TEST_CASE("The controller gets no version that would cut off a node, or convert without a dump") {
  const Controller host;
  StandInForRpm(host);
  const v1::HostStep step = Must(host.Steps("package_ensure: 24.05.1")).before.at(0);
  const auto with_node = [&](const std::string& line) {
    host.File("bin/sinfo", "#!/bin/sh\necho N/A idle~ a; echo 23.02.7 mix b; echo " + line + "\n");
    return RunWithStandIns(host, step);
  };
  StandInForProcess(host, "slurmctld");
  CHECK_CONTAINS(with_node("22.05.8 idle~ c").out, "install");
  CHECK_CONTAINS(with_node("22.05.8 alloc c").err, "c still runs Slurm 22.05.8");
  StandInForProcess(host, "slurmdbd");
  const Output undumped = RunWithStandIns(host, step);
  CHECK(undumped.out.empty());
  CHECK_CONTAINS(undumped.err, "slurmdbd runs here");
}

TEST_CASE("Only a slurmdbd that started after the dump is waited for before a restart") {
  Controller host;
  // Nothing can listen on this port.
  host.facts.slurmdbd_conf = "DbdPort=0\n";
  const v1::HostStep step = Named(Must(host.Steps("slurmdbd: true")).after, "slurm-conversion");
  host.File("upgrading", "");
  const auto looks = [&](const std::string& age) {
    host.File("bin/ps", "#!/bin/sh\necho " + age + "\n");
    const std::string seen = host.File("seen", "");
    // It has ended by the second look.
    host.File("bin/pgrep", absl::StrCat("#!/bin/sh\n[ -s ", seen, " ]; first=$?; echo >>", seen,
                                        "\n[ $first = 1 ] && echo 1\n"));
    CHECK(RunWithStandIns(host, step).exit_code == 0);
    return Must(ReadFile(seen)).size();
  };
  CHECK(looks("0") == 2);
  CHECK(looks("86400") == 1);
}

}  // namespace
}  // namespace mgmt::testing::roles
