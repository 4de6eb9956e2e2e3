// The built-in steps, with small stand-ins for what they would download.
#include "tests/setup/setup_site.h"

namespace mgmt::testing {
namespace {

constexpr char kMakeDownloads[] = R"sh(set -e
mkdir -p releases/v3.5.0 pyxis spack/bin spack/share/spack omnia
for name in enroot enroot+caps; do
  mkdir -p $name/DEBIAN $name/usr/bin
  printf 'Package: %s\nVersion: 3.5.0-1\nArchitecture: all\nMaintainer: a\nDescription: a\n' \
    $name >$name/DEBIAN/control
  cp /bin/true $name/usr/bin/$name
  dpkg-deb --build $name releases/v3.5.0/${name}_3.5.0-1_$(dpkg --print-architecture).deb
done

version=$(srun --version | sed -E 's/.* ([0-9]+)\.0?([0-9]+)\..*/\1 << 16 | \2 << 8/')
cat >pyxis/plugin.c <<END
#include <unistd.h>
const char plugin_name[] = "pyxis", plugin_type[] = "spank";
const unsigned plugin_version = $version, spank_plugin_version = 1;
int slurm_spank_task_init(void* h, int c, char** v) { return write(1, "in slurmstepd\n", 14) < 0; }
int slurm_spank_local_user_init(void* h, int c, char** v) { return write(1, "in srun\n", 8) < 0; }
END
printf 'spank_pyxis.so:\n\tgcc -shared -fpic -o $@ plugin.c\n' >pyxis/Makefile
tar -czf pyxis.tar.gz pyxis

printf '#!/bin/sh\necho spack runs\n' >spack/bin/spack
chmod +x spack/bin/spack
echo 'PATH=$SPACK_ROOT/bin:$PATH' >spack/share/spack/setup-env.sh
cat >omnia/omnia.yml <<'END'
- hosts: manager
  connection: local
  become: false
  gather_facts: false
  tasks:
    - shell: echo $(id -un) {{ slurm_uid }} {{ groups.manager[0] }} {{ groups.compute[0] }} >~/ran
    - fail:
      tags: kubernetes
END
for name in spack omnia; do
  git -C $name init -q -b v1.3
  git -C $name add .
  git -C $name -c user.name=a -c user.email=a@example.com commit -qm a
  git -C $name bundle create -q ../$name.bundle v1.3
done
chmod -R a+rX .
ssh-keygen -q -t ed25519 -N '' -f omnia-key
)sh";

constexpr char kBuiltInSteps[] = R"(
slurm:
  spank_plugins: {pyxis: {plugin: /usr/local/lib/slurm/spank_pyxis.so}}
  slurm_conf_override: {JobContainerType: job_container/tmpfs, PrologFlags: contain}
  job_containers: {scratch: {base_path: /mnt/localdisk/slurm-tmp, auto_base_path: true}}
clusters:
  - {name: work, instance_type: plain, size: 1, names: [n-1]}
  - {name: front, instance_type: door, size: 1, names: [login-1]}
setup:
  - {name: nccl, nccl: {settings: {NCCL_DEBUG: INFO}}}
  - {name: enroot, enroot: {base_url: "file://@/releases"}}
  - {name: pyxis, pyxis: {archive: @/pyxis.tar.gz}}
  - {name: spack, roles: [login], spack: {repository: @/spack.bundle, version: v1.3}}
  - name: scratch
    job_scratch:
  - name: omnia
    omnia:
      manager_ips: [login-1]
      omnia_username: omnia-test
      slurm_uid: 982
      repository: @/omnia.bundle
      ssh_key_file: @/omnia-key
      sudo: true
)";

void CheckOmnia(const SetupSite& box, const std::string& applied) {
  CHECK_CONTAINS(applied, "makes the user omnia-test on Omnia's hosts, with sudo");
  box.AwaitHosts("omnia.run", "done", "login-1");
  const auto address = [&](const std::string& node) -> std::string {
    return box.Mgmt({"nodes", "get", node}).at(0).at("ip_address");
  };
  CHECK(box.ShellOn("login-1", "cat ~omnia-test/ran") ==
        absl::StrCat("omnia-test 982 ", address("login-1"), " ", address("n-1")));
  CHECK(box.ShellOn("login-1", "ssh-keygen -y -f ~omnia-test/.ssh/id_omnia") ==
        box.ShellOn("n-1", "sort -u ~omnia-test/.ssh/authorized_keys"));
  CHECK(box.ShellOn("n-1", "id -u omnia-test; cat /etc/sudoers.d/mgmt-omnia") ==
        "9810\nomnia-test ALL=(ALL) NOPASSWD: ALL");

  box.Declare(absl::StrReplaceAll(kBuiltInSteps, {{"sudo: true", "sudo: false"}}));
  for (const char* node : {"n-1", "login-1"}) {
    CHECK(Eventually(
        [&] {
          return box.ExecOn(node, {"test", "-e", "/etc/sudoers.d/mgmt-omnia"}).exit_code == 1;
        },
        kPatience));
  }
  box.AwaitHosts("omnia", "done", "login-1,n-1");

  // The controller as the manager, with a key that it makes in the shared home.
  box.ShellOn("login-1", "rm -r ~omnia-test/.ssh ~omnia-test/ran");
  box.Declare(absl::StrReplaceAll(
      kBuiltInSteps, {{"manager_ips: [login-1]", "manager_ips: controller"}, {"@/omnia-key", ""}}));
  box.AwaitHosts("omnia.run", "done", "controller");
  CHECK(box.Shell("cat ~omnia-test/ran") == "omnia-test 982 controller " + address("n-1"));
  CHECK(box.Shell("ssh-keygen -y -f ~omnia-test/.ssh/id_omnia") ==
        box.ShellOn("n-1", "cat ~omnia-test/.ssh/authorized_keys"));
}

TEST_CASE("The built-in steps install from the site's own copies", "[built-ins]") {
  if (!CanIsolate()) return;
  const SetupSite box;
  box.Shell(kMakeDownloads);
  const std::string applied = box.Declare(kBuiltInSteps);
  box.Exec({"mgmt", "wait"}, 3 * kPatience);
  box.AwaitHosts("pyxis", "done", "login-1,n-1");
  CHECK_CONTAINS(box.Shell("mgmt export >exported && mgmt plan -f exported"), "No change");

  CHECK(box.ShellOn("n-1", "cat /etc/nccl.conf") == "NCCL_DEBUG=INFO");
  CHECK_CONTAINS(box.ShellOn("n-1", "enroot+caps && cat /etc/enroot/enroot.conf"),
                 "ENROOT_DATA_PATH /mnt/localdisk/enroot/enroot_data/user-$(id -u)\n");
  CHECK(box.ShellOn("n-1", "stat -c %a /mnt/localdisk/enroot/enroot_data") == "1777");
  CHECK(box.ShellOn("login-1", ". /etc/profile.d/spack.sh; spack") == "spack runs");

  CHECK(box.ShellOn("login-1", ". /etc/profile.d/mgmt.sh; cd /; srun true") ==
        "in srun\nin slurmstepd");
  CHECK(box.Shell("cd /; srun sh -c 'ls -A /tmp | wc -l' | tail -1") == "0");
  CheckOmnia(box, applied);
  for (const char* path :
       {"/home/omnia-test", "/etc/sudoers.d/mgmt-omnia", "/usr/bin/enroot+caps"}) {
    CHECK(!std::filesystem::exists(path));
  }
}

}  // namespace
}  // namespace mgmt::testing
