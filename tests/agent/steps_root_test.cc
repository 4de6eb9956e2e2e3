// Actions that need root. Those that mount or install do so in a mount namespace of the test's own.
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <future>

#include "base/process.h"
#include "tests/agent/steps_rig.h"

namespace mgmt::agent {
namespace {

// The namespaces belong to a thread and what it starts. The rig's folder is a tmpfs there.
void InOwnNamespaces(const std::function<void(StepsRig&)>& test) {
  StepsRig rig;
  std::async(std::launch::async, [&] {
    if (geteuid() != 0 || unshare(CLONE_NEWNS | CLONE_NEWNET) != 0) {
      WARN("skipped: this needs root and a mount namespace");
      return;
    }
    REQUIRE(mount("none", "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0);
    REQUIRE(mount("tmpfs", rig.dir.path().c_str(), "tmpfs", 0, "mode=755") == 0);
    test(rig);
  }).get();
}

void RunShell(const StepsRig& rig, const std::string& script) {
  Must(RunChecked({.argv = {"sh", "-ec", "cd \"$0\"\n" + script, rig.dir.path()}}));
}

TEST_CASE("A mount is made once, and another device on its path is refused") {
  InOwnNamespaces([](StepsRig& rig) {
    v1::HostAction action;
    v1::HostAction::Mount& mount = *action.mutable_mount();
    mount.set_device("scratch");
    mount.set_path(rig.dir / "mnt/a b");
    mount.set_type("tmpfs");
    mount.set_options("size=1m,mode=711");
    CHECK(rig.Do(action).changed());
    CHECK(ModeOf(mount.path()) == 0711);
    const v1::StepReport again = rig.Do(action);
    CHECK(again.error().empty());
    CHECK(!again.changed());
    mount.set_device("other");
    CHECK_CONTAINS(rig.Do(action).error(), "has scratch mounted, not other");

    RunShell(rig, "mkdir source");
    mount.set_device(rig.dir / "source");
    mount.set_path(rig.dir / "bound");
    mount.set_type("none");
    mount.set_options("bind");
    CHECK(rig.Do(action).changed());
    CHECK(rig.Do(action).error().empty());

    RunShell(rig, "echo a long old text >real; touch hosts; mount --bind real hosts");
    CHECK(rig.Do(FileAction(rig.dir / "hosts", "new")).error().empty());
    CHECK(ContentOf(rig.dir / "real") == "new");
  });
}

TEST_CASE("Files and scripts can be another user's, whose links do not lead root elsewhere") {
  InOwnNamespaces([](StepsRig& rig) {
    v1::HostAction file = FileAction(rig.dir / "theirs", "x");
    file.mutable_file()->set_owner("nobody");
    file.mutable_file()->set_group("daemon");
    file.mutable_file()->set_mode(02750);
    CHECK(rig.Do(file).error().empty());
    RunShell(rig, "test \"$(stat -c '%U %G %a' theirs)\" = 'nobody daemon 2750'");

    v1::HostAction script = ScriptAction("echo $(id -un) $(id -G) $HOME; false");
    script.mutable_script()->set_user("nobody");
    CHECK_CONTAINS(rig.Do(script).error(), ": nobody 65534 /nonexistent");

    RunShell(rig, "mkdir roots; ln -s roots link; ln -s roots/f file; chown -h nobody link file");
    CHECK_CONTAINS(rig.Do(FileAction(rig.dir / "link/f", "")).error(), "is a link of user 65534");
    v1::HostAction block = FileAction(rig.dir / "file", "");
    block.mutable_file()->set_block("b");
    CHECK_CONTAINS(rig.Do(block).error(), "is a link of user 65534");
    CHECK(ContentOf(rig.dir / "roots/f") == "missing");
  });
}

// apt and dpkg start from nothing, with two versions of one package in a repository of files.
constexpr char kPrivateAptScript[] = R"(
for folder in etc usr var; do
  mkdir -p upper/$folder work/$folder
  mount -t overlay -o lowerdir=/$folder,upperdir=$PWD/upper/$folder,workdir=$PWD/work/$folder \
    overlay /$folder
done
for folder in /etc/apt /var/lib/apt /var/cache/apt /var/lib/dpkg; do mount -t tmpfs none $folder; done
mkdir -p /etc/apt/apt.conf.d /var/lib/dpkg/updates /var/lib/dpkg/info repo p/DEBIAN p/usr/share
touch /var/lib/dpkg/status
echo "deb [trusted=yes] file:$PWD/repo ./" >/etc/apt/sources.list
for version in 1.0 2.0; do
  echo $version >p/usr/share/mgmt-probe
  printf 'Package: mgmt-probe\nVersion: %s\nArchitecture: all\nProvides: probe\n' $version >control
  printf 'Maintainer: a <a@example.com>\nDescription: a probe\n' >>control
  cp control p/DEBIAN
  dpkg-deb --build p repo/$version.deb
  cat control >>repo/Packages
  printf 'Filename: ./%s.deb\nSize: %s\nSHA256: %s\n\n' $version $(stat -c %s repo/$version.deb) \
    $(sha256sum <repo/$version.deb | cut -c-64) >>repo/Packages
done
)";

TEST_CASE("apt installs what is missing, and is not called when nothing is") {
  InOwnNamespaces([](StepsRig& rig) {
    RunShell(rig, kPrivateAptScript);
    const auto install = [&](const std::string& name, bool latest = false) {
      v1::HostAction action;
      action.mutable_packages()->add_deb_names(name);
      action.mutable_packages()->add_rpm_names("only-for-dnf");
      action.mutable_packages()->set_latest(latest);
      return rig.RunTask({Live(StepOf("p", {action}))}).steps(0);
    };
    CHECK(install("mgmt-probe=1.0").error().empty());
    CHECK(ContentOf("/usr/share/mgmt-probe") == "1.0\n");
    for (const char* name : {"mgmt-probe", "mgmt-probe=1.*", "probe"}) {
      CHECK(!install(name).changed());
      CHECK(rig.OutputOf("p").empty());
    }

    Fd lists(open("/var/lib/apt/lists/lock", O_RDWR | O_CLOEXEC));
    const struct flock whole{.l_type = F_WRLCK};
    REQUIRE(fcntl(lists.get(), F_SETLK, &whole) == 0);
    auto upgrade = std::async(std::launch::async, install, "mgmt-probe", /*latest=*/true);
    CHECK(Eventually([&] { return absl::StrContains(rig.OutputOf("p"), "Could not get lock"); }));
    lists = Fd();
    CHECK(upgrade.get().changed());
    CHECK(ContentOf("/usr/share/mgmt-probe") == "2.0\n");
    CHECK_CONTAINS(install("missing").error(), "E: Unable to locate package missing");
    CHECK_CONTAINS(install("mgmt-probe-").error(), "is not the name of a package");
  });
  CHECK(!std::filesystem::exists("/usr/share/mgmt-probe"));
}

}  // namespace
}  // namespace mgmt::agent
