#include "absl/strings/str_join.h"
#include "providers/slurm/roles/versions.h"
#include "tests/roles/planned.h"

namespace mgmt::testing::roles {
namespace {

constexpr char kSiteSlurmdbd[] =
    "StorageType=accounting_storage/mysql\nStorageUser=old\nStoragePass=old-secret\n";

TEST_CASE("A section without a role's key asks nothing of any host") {
  const Controller host;
  host.File("slurmdbd.conf", kSiteSlurmdbd);
  const std::string keys =
      "state_save_location: /srv/state\nlog_dir: /srv/log\nslurm_user: slurm\nuse_syslog: true\n"
      "manage_firewall: false\nspank_plugins: {x: {required: true}}";
  const slurm::ControllerSteps steps = Must(host.Steps(keys));
  CHECK(steps.empty());
  CHECK(steps.restart_reason.empty());
  CHECK(host.Node(keys).ByteSizeLong() == 0);
}

TEST_CASE("A new version goes to slurmdbd, with a dump of the database that it has now") {
  Controller host;
  host.File("slurmdbd.conf", kSiteSlurmdbd);
  host.facts.slurmdbd_conf = "StorageType=accounting_storage/mysql\nStoragePass=new-secret\n";
  const slurm::ControllerSteps steps =
      Must(host.Steps("package_ensure: 24.05.4", "package_ensure: 23.02.7"));
  CHECK(NamesOf(steps.before) == Names{"slurm-install"});
  CHECK(NamesOf(steps.after) == Names{"slurm-conversion", "slurm-run.slurmdbd"});
  CHECK_CONTAINS(steps.restart_reason, "24.05.4");
  Settings variables = VariablesOf(steps.before[0]);
  CHECK(variables["DB_PASSWORD"] == "old-secret");
  CHECK(steps.before[0].secrets(0) == "old-secret");
  CHECK(variables["OLDEST"] == "23.02");
  CHECK_CONTAINS(variables["RPM_NAMES"], "slurm-slurmdbd");

  const slurm::ControllerSteps same =
      Must(host.Steps("package_ensure: 23.02.7", "package_ensure: 23.02.7"));
  CHECK(same.restart_reason.empty());
  CHECK(FilesOf(same.after.back()) != FilesOf(steps.after.back()));
}

TEST_CASE("Downgrades and jumps that Slurm does not support are refused") {
  const std::pair<const char*, const char*> oldest[] = {
      {"22.05.8", "20.11"}, {"23.02.7", "21.08"}, {"23.11.1", "22.05"}, {"24.05.4-1", "23.02"},
      {"24.11.5", "23.02"}, {"25.05.0", "23.11"}, {"25.11.2", "24.05"}, {"26.05.1", "24.11"}};
  for (const auto& [version, release] : oldest) {
    CHECK(slurm::roles::OldestReleaseBefore(version) == release);
  }
  const Controller host;
  CHECK_CONTAINS(host.Steps("version: 23.02.6").status().message(),
                 "slurm.version: Slurm 23.02.7 runs, and 23.02.6 is a downgrade");
  CHECK_CONTAINS(host.Steps("package_ensure: 25.05.1").status().message(),
                 "slurm.package_ensure: Slurm 23.02.7 runs, and 25.05.1 can only follow 23.11");
  CHECK(host.Steps("version: 23.02.10").ok());
}

TEST_CASE("Nodes get the controller's version and ids where the section names none") {
  const Controller host;
  const std::string keys = "package_ensure: present\nmanage_slurm_user: true\nslurm_group_gid: 7";
  const v1::HostPlan plan = host.Node(keys);
  CHECK(NamesOf(plan.steps()) == Names{"slurm-user", "slurm-install"});
  CHECK(VariablesOf(plan.steps(0))["USER_ID"] == "401");
  CHECK(VariablesOf(plan.steps(0))["GROUP_ID"] == "7");
  CHECK(VariablesOf(plan.steps(1))["VERSION"] == "23.02.7");
  CHECK(!plan.steps(1).live());
  CHECK(NamesOf(Must(host.Steps(keys)).last) == Names{"slurm-version"});
}

TEST_CASE("Only compute nodes get slurmd's scripts, options and port") {
  Controller host;
  host.conf["SrunPortRange"] = "60001-63000";
  const std::string keys =
      "prolog: /etc/slurm/prolog\nprolog_source: " + host.File("p", "#!/bin/sh\n") +
      "\nslurmd_options: -M  -v\nslurmd_service_limits: {LimitMEMLOCK: infinity}\n"
      "manage_firewall: true\ninstall_prefix: /opt/slurm\n"
      "spank_plugins: {x: {manage_package: true, package_ensure: '1.2'}}";
  const v1::HostPlan node = host.Node(keys);
  CHECK(NamesOf(node.steps()) ==
        Names{"slurm-spank", "slurm-scripts", "slurm-profile", "slurm-firewall"});
  for (const v1::HostStep& step : node.steps()) CHECK(step.live());
  CHECK(node.steps(0).actions(0).packages().names(0) == "slurm-spank-x=1.2");
  CHECK(node.steps(1).actions(0).file().mode() == 0755);
  CHECK(absl::StrJoin(LastScriptOf(node.steps(3)).arguments(), " ") == "60001-63000 6818");
  CHECK(absl::StrJoin(node.slurmd_options(), " ") == "-M -v");
  CHECK(absl::StrJoin(node.slurmd_limits(), " ") == "LimitMEMLOCK=infinity");
  CHECK(absl::StrJoin(node.slurm_bin_dirs(), " ") == "/opt/slurm/bin /opt/slurm/sbin");

  const v1::HostPlan login = host.Node(keys, /*login=*/true);
  CHECK(NamesOf(login.steps()) == Names{"slurm-spank", "slurm-profile", "slurm-firewall"});
  CHECK(absl::StrJoin(LastScriptOf(login.steps(2)).arguments(), " ") == "60001-63000");
  CHECK(login.slurmd_options().empty());
}

TEST_CASE("slurmctld restarts for its options and limits, unless restarts are turned off") {
  const Controller host;
  const std::string limits = "slurmctld_service_limits: {LimitNOFILE: 131072}";
  CHECK(!Must(host.Steps(limits)).restart_reason.empty());
  CHECK(Must(host.Steps(limits, limits)).restart_reason.empty());
  CHECK(Must(host.Steps("slurmctld_restart_on_failure: true")).restart_reason.empty());
  const slurm::ControllerSteps later = Must(host.Steps(limits + "\nrestart_services: false"));
  CHECK(later.restart_reason.empty());
  CHECK(later.notes.size() == 1);
}

TEST_CASE("What is no longer declared is taken back, but the state's mount stays") {
  const Controller host;
  const slurm::ControllerSteps steps = Must(
      host.Steps("",
                 "slurmctld_service_limits: {LimitCORE: 0}\ntuning_net_core_somaxconn: 4096\n"
                 "state_save_location: /var/spool/slurmctld\nstate_dir_nfs_device: nas:/slurm"));
  REQUIRE(NamesOf(steps.before) == Names{"slurm-unit.slurmctld"});
  REQUIRE(NamesOf(steps.last) == Names{"slurm-sysctl"});
  CHECK((FilesOf(steps.before[0]).empty() && steps.last[0].actions().empty()));
  CHECK(!steps.restart_reason.empty());
  CHECK_CONTAINS(steps.notes.at(0), "stays on NFS");
}

TEST_CASE("The declared munge key is there before the package would make another") {
  const Controller host;
  const std::string keys = "manage_munge: true\nmunge_key_source: " + host.File("key", "secret");
  const v1::HostStep step = Named(Must(host.Steps(keys)).before, "munge");
  CHECK((step.actions(0).has_script() && step.actions(1).has_packages()));
}

TEST_CASE("slurmrestd is refused where nobody could authenticate to it") {
  const Controller host;
  CHECK_CONTAINS(host.Steps("slurmrestd: true").status().message(), "needs auth/jwt");
}

}  // namespace
}  // namespace mgmt::testing::roles
