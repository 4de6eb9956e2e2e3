#include "agent/users/keeper.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/process.h"
#include "tests/users/people_rig.h"

namespace mgmt::testing {
namespace {

namespace fs = std::filesystem;

const std::map<std::string, std::string> kImageFiles = {
    {"/etc/passwd", "root:x:0:0:root:/root:/bin/sh\nopc:x:1000:1000::/home/opc:/bin/sh\n"},
    {"/etc/shadow", "root:*:19000:0:99999:7:::\nopc:!:19000:0:99999:7:::\n"},
    {"/etc/group", "root:x:0:\nopc:x:1000:\nold:x:1500:opc\n"},
    {"/etc/gshadow", "root:*::\nopc:!::\nold:!::opc\n"}};

bool MayChangeOwners() {
  const TempDir dir;
  if (chown(dir.path().c_str(), 10001, 10001) == 0) return true;
  WARN("skipped: this needs root");
  return false;
}

// A host under a temporary root.
class KeptHost {
 public:
  KeptHost() {
    Must(MakeDirectories(Path("/etc/skel/.config")));
    Must(MakeDirectories(Path("/home")));
    chmod(dir_.path().c_str(), 0755);
    for (const auto& [path, content] : kImageFiles) Write(path, content);
    chmod(Path("/etc/shadow").c_str(), 0640);
    Write("/etc/skel/.config/rc", "from skel\n");
    Restart();
  }

  void Restart() {
    keeper_.reset();
    keeper_ = std::make_unique<agent::UsersKeeper>(
        agent::UsersKeeper::Options{dir_.path(), absl::Milliseconds(50)},
        [this](const v1::UsersReport& report) {
          const std::lock_guard lock(mutex_);
          report_ = report;
        });
  }

  v1::HostUsers::Group& AddGroup(const std::string& name, int gid) {
    v1::HostUsers::Group& group = *wanted.add_groups();
    group.set_name(name);
    group.set_gid(gid);
    return group;
  }

  v1::HostUsers::User& AddUser(const std::string& name, int id) {
    AddGroup(name, id);
    v1::HostUsers::User& user = *wanted.add_users();
    user.set_name(name);
    user.set_uid(id);
    user.set_gid(id);
    user.set_home("/home/" + name);
    user.set_shell("/bin/sh");
    return user;
  }

  void Send() {
    wanted.set_revision(absl::StrCat(++revision_));
    keeper_->Take(wanted);
  }
  void LookAgain() { keeper_->LookAgain(); }
  bool Await(absl::Duration limit) { return keeper_->AwaitApplied(limit); }

  // Returns the problems.
  std::string Apply() {
    Send();
    REQUIRE(Await(absl::Minutes(2)));
    REQUIRE(Report().revision() == wanted.revision());
    return Problems();
  }

  std::string Problems() { return absl::StrJoin(Report().problems(), "\n"); }
  std::string Path(const std::string& path) const { return dir_.path().string() + path; }
  std::string Read(const std::string& path) const { return ReadFile(Path(path)).value_or(""); }
  void Write(const std::string& path, const std::string& text, uid_t owner = 0) const {
    Must(WriteFile(Path(path), text));
    if (owner != 0) REQUIRE(chown(Path(path).c_str(), owner, owner) == 0);
  }
  struct stat Stat(const std::string& path) const {
    struct stat found{};
    lstat(Path(path).c_str(), &found);
    return found;
  }

  v1::HostUsers wanted;

 private:
  v1::UsersReport Report() {
    const std::lock_guard lock(mutex_);
    return report_;
  }

  const TempDir dir_;
  int revision_ = 0;
  std::mutex mutex_;
  v1::UsersReport report_;
  std::unique_ptr<agent::UsersKeeper> keeper_;
};

TEST_CASE("A thousand users come and go, and leave the image's files as they were") {
  KeptHost host;
  CHECK(host.Await(absl::ZeroDuration()));
  v1::HostUsers::Group& old = host.AddGroup("old", 1500);
  for (int i = 0; i < 1000; ++i) host.AddUser(absl::StrCat("u", i), 10001 + i);
  old.add_members("u7");
  host.wanted.mutable_users(7)->set_comment("Zoë Ng");
  CHECK(host.Apply().empty());
  CHECK_CONTAINS(host.Read("/etc/passwd"), "\nu7:x:10008:10008:Zoë Ng:/home/u7:/bin/sh\n");
  CHECK_CONTAINS(host.Read("/etc/shadow"), "\nu999:*:::::::\n");
  CHECK_CONTAINS(host.Read("/etc/group"), "\nold:x:1500:opc,u7\n");
  CHECK((host.Stat("/etc/shadow").st_mode & 0777) == 0640);
  CHECK_FALSE(fs::exists(host.Path("/etc/sudoers.d")));
  CHECK_FALSE(fs::exists(host.Path("/home/u7")));
  if (HasProgram("pwck")) {
    Must(RunChecked(
        {.argv = {"pwck", "-r", "-q", host.Path("/etc/passwd"), host.Path("/etc/shadow")}}));
  }

  const auto written = host.Stat("/etc/passwd").st_mtim.tv_nsec;
  CHECK(host.Apply().empty());
  CHECK(host.Stat("/etc/passwd").st_mtim.tv_nsec == written);

  host.Restart();
  host.wanted.Clear();
  CHECK(host.Apply().empty());
  for (const auto& [path, content] : kImageFiles) CHECK(host.Read(path) == content);
}

TEST_CASE("A clash with the image is reported, gets no rights, and stops no one else") {
  KeptHost host;
  host.AddUser("opc", 10001).set_sudo(true);
  host.AddUser("twin", 1000).set_sudo(true);
  host.AddUser("sly", 10003).set_gid(1500);
  host.AddUser("odd", 10004).set_comment("x\nevil::0:0::/:");
  host.AddUser("ann", 10002).set_sudo(true);
  v1::HostUsers::Group& ops = host.AddGroup("ops", 3000);
  ops.set_sudo(true);
  for (const char* member : {"opc", "twin", "ann"}) ops.add_members(member);
  const std::string problems = host.Apply();
  CHECK_CONTAINS(problems, "user opc: the host has it with the id 1000, not 10001");
  CHECK_CONTAINS(problems, "user twin: the host's user opc has the id 1000");
  CHECK_CONTAINS(problems, "user sly: the host's group old has the id of its primary group");
  CHECK_CONTAINS(problems, "user odd: ");
  CHECK(host.Read("/etc/passwd") ==
        kImageFiles.at("/etc/passwd") + "ann:x:10002:10002::/home/ann:/bin/sh\n");
  CHECK_CONTAINS(host.Read("/etc/group"), "\nops:x:3000:ann\n");
  const std::string sudoers = "/etc/sudoers.d/mgmt-users";
  CHECK(host.Read(sudoers).ends_with(
      ".\n\"ann\" ALL=(ALL:ALL) NOPASSWD: ALL\n\"%ops\" ALL=(ALL:ALL) NOPASSWD: ALL\n"));
  CHECK((host.Stat(sudoers).st_mode & 0777) == 0440);
  if (HasProgram("visudo")) Must(RunChecked({.argv = {"visudo", "-cf", host.Path(sudoers)}}));

  // It also puts back what a hand edit has lost.
  host.Write("/etc/passwd", "root:x:0:0:root:/root:/bin/sh\n+::::::\n");
  CHECK(Eventually([&] { return !absl::StrContains(host.Problems(), "user opc:"); }));
  CHECK(host.Read("/etc/passwd").ends_with("ann:x:10002:10002::/home/ann:/bin/sh\n+::::::\n"));

  host.wanted.Clear();
  CHECK(host.Apply().empty());
  CHECK_FALSE(fs::exists(host.Path(sudoers)));
}

TEST_CASE("A group of the image gets its members once it is there, and outlives them") {
  KeptHost host;
  host.AddUser("ann", 10001);
  host.AddGroup("docker", 0).add_members("ann");
  CHECK(host.Apply().empty());
  CHECK_FALSE(absl::StrContains(host.Read("/etc/group"), "docker"));

  host.Write("/etc/group", host.Read("/etc/group") + "docker:x:998:opc\n");
  host.LookAgain();
  REQUIRE(host.Await(absl::Minutes(2)));
  CHECK_CONTAINS(host.Read("/etc/group"), "\ndocker:x:998:opc,ann\n");

  host.wanted.Clear();
  CHECK(host.Apply().empty());
  CHECK(host.Read("/etc/group") == kImageFiles.at("/etc/group") + "docker:x:998:opc\n");
}

TEST_CASE("The keeper waits for the lock of useradd, and keeps what was added meanwhile") {
  KeptHost host;
  Fd file(open(host.Path("/etc/.pwd.lock").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  struct flock whole{};
  whole.l_type = F_WRLCK;
  REQUIRE(fcntl(file.get(), F_OFD_SETLK, &whole) == 0);
  host.AddUser("ann", 10001);
  host.Send();
  host.Await(absl::Milliseconds(200));
  CHECK(host.Read("/etc/passwd") == kImageFiles.at("/etc/passwd"));
  host.Write("/etc/passwd", "new:x:1001:1000::/:/bin/sh\n");
  close(file.Release());
  CHECK(host.Apply().empty());
  CHECK(host.Read("/etc/passwd").starts_with("new:x:1001:1000::/:/bin/sh\nann:"));
}

TEST_CASE("A new home is private, has the skeleton and a key pair, and outlives its user") {
  if (!MayChangeOwners()) return;
  KeptHost host;
  host.wanted.set_makes_homes(true);
  host.wanted.set_makes_keys(true);
  v1::HostUsers::User& ann = host.AddUser("ann", 10001);
  ann.add_ssh_keys(PublicKey('a'));
  ann.add_ssh_keys(PublicKey('b'));
  CHECK(host.Apply().empty());
  const std::string keys = "/home/ann/.ssh/authorized_keys";
  for (const std::string path :
       {"/home/ann", "/home/ann/.ssh", "/home/ann/.ssh/id_ed25519", keys.c_str()}) {
    CAPTURE(path);
    CHECK(host.Stat(path).st_uid == 10001);
    CHECK((host.Stat(path).st_mode & 077) == 0);
  }
  CHECK(host.Read("/home/ann/.config/rc") == "from skel\n");
  const std::string own = host.Read("/home/ann/.ssh/id_ed25519.pub");
  if (HasProgram("ssh-keygen")) {
    const auto keygen = [&](std::vector<std::string> words) {
      words.insert(words.begin(), "ssh-keygen");
      return Must(RunChecked({.argv = words, .input = "text"}));
    };
    const std::string key = host.Path("/home/ann/.ssh/id_ed25519");
    CHECK(keygen({"-y", "-f", key}) == own);
    host.Write("/signature", keygen({"-Y", "sign", "-n", "test", "-f", key}));
    keygen({"-Y", "check-novalidate", "-n", "test", "-s", host.Path("/signature")});
    CHECK(std::ranges::count(keygen({"-l", "-f", host.Path(keys)}), '\n') == 3);
  }

  host.Write(keys, host.Read(keys) + PublicKey('c'), 10001);
  ann.mutable_ssh_keys()->RemoveLast();
  CHECK(host.Apply().empty());
  CHECK_CONTAINS(host.Read(keys), PublicKey('a'));
  CHECK_FALSE(absl::StrContains(host.Read(keys), PublicKey('b')));

  host.Restart();
  host.wanted.clear_users();
  CHECK(host.Apply().empty());
  CHECK(host.Read(keys) == own + PublicKey('c') + "\n");
  CHECK(host.Read("/home/ann/.config/rc") == "from skel\n");
}

TEST_CASE("No link in a home is followed, and a folder of someone else's is left alone") {
  if (!MayChangeOwners()) return;
  KeptHost host;
  host.wanted.set_makes_homes(true);
  host.AddUser("ann", 10001);
  host.AddUser("bob", 10002);
  CHECK(host.Apply().empty());
  Must(MakeDirectories(host.Path("/root/.ssh")));
  Must(MakeDirectories(host.Path("/home/cy")));
  Must(MakeDirectories(host.Path("/home/bob/.ssh")));
  host.Write("/root/.ssh/authorized_keys", "root's\n");
  fs::create_symlink(host.Path("/root/.ssh"), host.Path("/home/ann/.ssh"));
  fs::create_symlink(host.Path("/root/.ssh/authorized_keys"),
                     host.Path("/home/bob/.ssh/authorized_keys"));
  fs::create_symlink(host.Path("/root"), host.Path("/home/ann/link"));
  host.AddUser("cy", 10003);
  host.AddUser("dee", 10004).set_home("/home/ann/link/dee");
  for (auto& user : *host.wanted.mutable_users()) user.add_ssh_keys(PublicKey('a'));
  const std::string problems = host.Apply();
  CHECK_CONTAINS(problems, "ann/.ssh/authorized_keys: .ssh is a link");
  CHECK_CONTAINS(problems, "bob/.ssh/authorized_keys: it is a link");
  CHECK_CONTAINS(problems, "/home/cy is not a folder of uid 10003");
  CHECK_CONTAINS(problems, "user dee: ");
  CHECK(host.Read("/root/.ssh/authorized_keys") == "root's\n");
  CHECK(fs::is_empty(host.Path("/home/cy")));
  CHECK_FALSE(fs::exists(host.Path("/root/dee")));

  fs::remove(host.Path("/home/ann/.ssh"));
  CHECK(Eventually([&] { return !absl::StrContains(host.Problems(), "user ann:"); }));
  CHECK_CONTAINS(host.Read("/home/ann/.ssh/authorized_keys"), PublicKey('a'));
}

TEST_CASE("Homes are made again when another folder takes the place of theirs") {
  if (!MayChangeOwners()) return;
  KeptHost host;
  host.wanted.set_makes_homes(true);
  host.AddUser("ann", 10001).add_ssh_keys(PublicKey('a'));
  CHECK(host.Apply().empty());
  fs::rename(host.Path("/home"), host.Path("/hidden"));
  CHECK(Eventually([&] { return !host.Read("/home/ann/.ssh/authorized_keys").empty(); }));
}

}  // namespace
}  // namespace mgmt::testing
