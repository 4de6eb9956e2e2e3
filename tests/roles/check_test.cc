#include "tests/roles/planned.h"

namespace mgmt::testing::roles {
namespace {

TEST_CASE("A role's bad value is refused with its line") {
  const std::pair<const char*, const char*> cases[] = {
      {"install_method: rpm", "2: install_method: "},
      {"install_method: source", "version: is required"},
      {"package_ensure: latest", "2: package_ensure: latest cannot be rolled out"},
      {"version: '24.11'", "2: version: "},
      {"repo_baseurl: https://me:secret@example.com/slurm", "2: repo_baseurl: "},
      {"repo_baseurl: \"https://example.com/a\\ngpgcheck=0\"", "2: repo_baseurl: "},
      {"install_prefix: /opt/../etc", "2: install_prefix: "},
      {"configure_flags: ['; reboot']", "2: configure_flags: "},
      {"source_dependencies: [--purge]", "2: source_dependencies: "},
      {"package_names:\n  slurmdd: [x]", "3: slurmdd: "},
      {"slurm_user_uid: 0", "2: slurm_user_uid: must be from 1"},
      {"slurm_user_comment: 'a:b'", "2: slurm_user_comment: "},
      {"slurmctld_options: -vc", "2: slurmctld_options: -c would lose jobs"},
      {"slurmd_options: -v -b", "2: slurmd_options: -b would lose jobs"},
      {"slurmd_options: --conf-server=other", "2: slurmd_options: --conf-server"},
      {"slurmctld_options: -vx", "2: slurmctld_options: -x is not an option of slurmctld"},
      {"slurmctld_options: --verbose", "2: slurmctld_options: --verbose is not an option"},
      {"slurmd_options: -v -L", "2: slurmd_options: -L needs a value"},
      {"slurmd_service_limits:\n  LimitAS: 1P", "3: LimitAS: "},
      {"slurmdbd_options: -v $(id)", "2: slurmdbd_options: "},
      {"slurmd_service_limits:\n  LimitNOFIL: 1", "3: LimitNOFIL: is not a limit of slurmd; did"},
      {"slurmctld_service_limits:\n  ExecStartPre: reboot", "3: ExecStartPre: is not a limit"},
      {"slurmctld_service_limits:\n  LimitCORE: \"1\\nUser=root\"", "3: LimitCORE: "},
      {"slurmctld_service_ensure: stopped", "2: slurmctld_service_ensure: cannot be stopped"},
      {"slurmrestd_user: root", "2: slurmrestd_user: must be neither"},
      {"slurmrestd_listen_address: 'a b'", "2: slurmrestd_listen_address: "},
      {"state_dir_nfs_device: nas:/slurm", "state_save_location: is required"},
      {"state_dir_nfs_options: 'rw 0 0'", "2: state_dir_nfs_options: "},
      {"database: true", "slurmdbd_storage_pass_file: is required"},
      {"munge_key_source: /nonexistent/key", "2: munge_key_source: mgmtd cannot read"},
      {"tuning_net_core_somaxconn: many", "2: tuning_net_core_somaxconn: "},
      {"profile_d_env_vars:\n  A B: x", "3: A B: is not the name of a variable"},
      {"profile_d_env_vars:\n  PATH: /opt/bin:$PATH", "3: PATH: is taken as it stands"},
      {"spank_plugins:\n  x:\n    package_name: -y", "4: package_name: "},
  };
  for (const auto& [keys, message] : cases) {
    CAPTURE(keys);
    CHECK_CONTAINS(ReadSlurm(keys).status().message(), message);
  }
  // What follows -L is a path, and no further option.
  Must(ReadSlurm("slurmctld_options: -L/var/log/ctl.log -v\nslurmd_options: -M -n -5 --extra a"));
}

TEST_CASE("A script that Slurm could not start is refused before it drains a node") {
  const Controller host;
  const auto problem = [&](const std::string& path, const std::string& source) {
    return ReadSlurm("prolog: " + path + "\nprolog_source: " + source).status().ToString();
  };
  CHECK_CONTAINS(problem("/etc/slurm/p", host.File("bare", "true\n")), "3: prolog_source: ");
  CHECK_CONTAINS(problem("/etc/slurm/p", host.File("dos", "#!/bin/sh\r\n")), "Windows");
  CHECK_CONTAINS(problem("/etc/slurm/p.d/*", host.File("d/a.sh", "#!/bin/sh\n")), "be a folder");
  host.File("d/README", "Words.\n");
  CHECK_CONTAINS(problem("/etc/slurm/p.d/*", host.dir / "d"), "README does not start with #!");
  CHECK(problem("/etc/slurm/p.d/*.sh", host.dir / "d") == "OK");
}

}  // namespace
}  // namespace mgmt::testing::roles
