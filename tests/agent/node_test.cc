#include <sched.h>
#include <signal.h>
#include <sys/stat.h>

#include <future>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/files.h"
#include "tests/agent/node_rig.h"

namespace mgmt::agent {
namespace {

// Stands in for systemd's munge.service, whose files are in the script's own folder.
constexpr char kMockSystemctl[] = R"script(#!/bin/sh
cd "${0%/*}" || exit
case $1 in
  show) printf 'LoadState=loaded\nMainPID=%s\n' "$(cat munged.pid)" ;;
  restart | stop)
    [ -e munged.pid ] && munged --stop --socket="$PWD/munge.sock"
    [ "$1" = stop ] || munged --force --socket="$PWD/munge.sock" --key-file "$PWD/munge.key" \
      --pid-file="$PWD/munged.pid" --seed-file="$PWD/seed" --log-file="$PWD/log" ;;
esac
)script";

TEST_CASE("A GPU job runs on an assigned node, and outlives new files and a new agent") {
  NodeRig rig;
  rig.StartAgent();
  rig.AssignWell();
  CHECK(rig.daemon.enrolments().at(0).machine_id() == "m-1");
  const pid_t slurmd = rig.Pid("slurmd");

  Must(WriteFile(rig.dir / "slurm.conf", rig.SlurmConf()));
  Must(WriteFile(
      rig.dir / "job",
      "#!/bin/sh\ntouch started\nuntil [ -e go ]; do [ -e job ] || exit; sleep 0.05; done\n"
      "srun printenv CUDA_VISIBLE_DEVICES SLURM_CONF\n"));
  const std::map<std::string, std::string> env = rig.Slurmctld().env;
  const Child slurmctld(rig.Slurmctld(), rig.dir / "slurmctld.log");
  Must(RunChecked({.argv = {"sbatch", "--gres=gpu:H100:2", "--chdir", rig.dir.path(),
                            "--output=out", rig.dir / "job"},
                   .env = env}));
  REQUIRE(Eventually([&] { return std::filesystem::exists(rig.dir / "started"); }));

  rig.StartAgent();
  rig.assignment.set_slurmd_generation(0);
  absl::StrReplaceAll({{"\nNodeName=", "\nNodeName=added State=CLOUD\nNodeName="}},
                      &rig.SlurmConf());
  // slurmd opens its log again when it rereads its files.
  REQUIRE(std::filesystem::remove(rig.dir / "n-1.log"));
  rig.AssignWell();
  CHECK(Eventually([&] { return std::filesystem::exists(rig.dir / "n-1.log"); }));
  Must(WriteFile(rig.dir / "go", ""));
  const std::string expected = "0,1\n" + rig.dir / "agent/slurm/slurm.conf\n";
  Eventually([&] { return absl::EndsWith(Must(ReadFile(rig.dir / "out")), expected); });
  CHECK_CONTAINS(Must(ReadFile(rig.dir / "out")), expected);
  CHECK(
      Eventually([&] { return Must(RunChecked({.argv = {"squeue", "-h"}, .env = env})).empty(); }));
  CHECK(rig.Pid("slurmd") == slurmd);
}

TEST_CASE("slurmd is restarted for a higher generation and for nothing else") {
  NodeRig rig;
  rig.StartAgent();
  rig.AssignWell();
  CHECK(rig.ClaimsFreshBoot());
  const pid_t slurmd = rig.Pid("slurmd");
  const pid_t munged = rig.Pid("munged");

  rig.AssignWell();
  rig.daemon.Stop();
  rig.daemon.Start();
  rig.daemon.AwaitHello();
  rig.assignment.set_slurmd_generation(0);
  rig.AssignWell();
  rig.StartAgent();
  rig.assignment.set_slurmd_generation(1);
  rig.AssignWell();
  CHECK(rig.Pid("slurmd") == slurmd);
  CHECK(rig.daemon.enrolments().size() == 1);

  rig.assignment.set_slurmd_generation(2);
  rig.AssignWell();
  CHECK(rig.Pid("slurmd") != slurmd);
  CHECK(rig.ClaimsFreshBoot());
  CHECK(rig.Pid("munged") == munged);
}

TEST_CASE("Daemons that die are started again without the controller, slurmd without -b") {
  NodeRig rig;
  rig.StartAgent();
  rig.AssignWell();
  rig.daemon.Stop();
  for (const char* name : {"munged", "slurmd"}) {
    const pid_t old = rig.Pid(name);
    rig.Process(name).Signal(SIGKILL);
    REQUIRE(Eventually([&] { return rig.Pid(name) != old && rig.Pid(name) != 0; }));
  }
  CHECK(!rig.ClaimsFreshBoot());
}

TEST_CASE("A recorded pid that now belongs to another process is not signalled") {
  NodeRig rig;
  const pid_t other = Must(Spawn({.argv = {"sleep", "60"}}, rig.dir / "sleep.log"));
  Must(MakeDirectories(rig.dir / "agent"));
  Must(WriteFile(rig.dir / "agent/slurmd.process",
                 absl::StrCat(other, "\nearlier-boot/1\n0\n\nm-1\n")));
  REQUIRE(rig.Process("slurmd").pid() == other);
  rig.StartAgent();
  rig.AssignWell();
  kill(other, SIGUSR1);
  CHECK(Reap(other) == 128 + SIGUSR1);
}

TEST_CASE("The host takes the node's name, and learns the other nodes' addresses") {
  // The namespace belongs to this thread and the programs that it starts.
  std::async(std::launch::async, [] {
    if (unshare(CLONE_NEWUTS) != 0) {
      WARN("skipped: this needs a namespace for the host's name");
      return;
    }
    NodeRig rig;
    rig.env["MGMT_AGENT_SET_HOSTNAME"] = "true";
    rig.env["MGMT_AGENT_START_MUNGE"] = "false";
    rig.StartAgent();
    v1::AgentOrder order;
    v1::HostTable::Host& host = *order.mutable_hosts()->add_hosts();
    host.set_name("n-2");
    host.set_address("10.0.0.2");
    rig.daemon.Send(order);
    rig.assignment.set_real_memory_mb(4000);
    CHECK_CONTAINS(rig.Assign(), "memory");
    CHECK(Must(RunChecked({.argv = {"uname", "-n"}})) == "n-1\n");
    CHECK_CONTAINS(Must(ReadFile(rig.dir / "hosts")), "10.0.0.2 n-2\n");
    CHECK(rig.Pid("munged") == 0);
  }).get();
}

TEST_CASE("An image taken from another node enrols as itself") {
  NodeRig rig;
  rig.StartAgent();
  rig.machine = "m-2";
  rig.StartAgent();
  CHECK(rig.daemon.enrolments().at(1).machine_id() == "m-2");
}

TEST_CASE("A node that cannot take jobs says why, and starts once that is mended") {
  NodeRig rig;
  const v1::NodeAssignment good = rig.assignment;
  std::string cause;
  SECTION("too few GPUs") {
    rig.assignment.mutable_hardware()->set_gpus(8);
    cause = "hardware: expected 8 GPUs, found 2";
  }
  SECTION("too little memory") {
    rig.assignment.set_real_memory_mb(4000);
    cause = "hardware: expected 4000 MB of memory, found 2000 MB";
  }
  SECTION("a file with a folder") {
    rig.AddFile("../outside", "");
    cause = "files: '../outside' is not a file's name";
  }
  SECTION("a configuration that slurmd refuses") {
    rig.SlurmConf() += "Nonsense=1\n";
    cause = "Nonsense";
  }
  SECTION("a key that munged refuses") {
    rig.assignment.set_munge_key("short");
    cause = "munged: it ended";
  }
  rig.StartAgent();
  CHECK_CONTAINS(rig.Assign(), cause);
  CHECK(!std::filesystem::exists(rig.dir / "n-1.pid"));
  rig.assignment = good;
  rig.AssignWell();
  CHECK(rig.ClaimsFreshBoot());
}

TEST_CASE("An image's munge service gets the key, under its old owner, and one restart") {
  NodeRig rig;
  const std::string key_file = rig.dir / "run/munge.key";
  Must(MakeDirectories(rig.dir / "run"));
  Must(WriteFile(rig.dir / "run/systemctl", kMockSystemctl, 0755));
  Must(WriteFile(key_file, std::string(64, 'o'), 0600));
  const uid_t owner = geteuid() == 0 ? 4001 : geteuid();
  REQUIRE(chown(key_file.c_str(), owner, -1) == 0);
  rig.env["PATH"] = rig.dir / "run:/usr/bin:/usr/sbin";
  const auto systemctl = [&](const char* verb) {
    return RunChecked({.argv = {rig.dir / "run/systemctl", verb}, .env = rig.env});
  };
  Must(systemctl("restart"));
  const absl::Cleanup stop = [&] { systemctl("stop").IgnoreError(); };
  const std::string before = Must(systemctl("show"));

  rig.StartAgent();
  CHECK_CONTAINS(rig.Assign(), "a munged that the agent did not start");
  rig.env["MGMT_AGENT_SERVICE_MANAGER"] = "systemd";
  rig.StartAgent();
  rig.AssignWell();
  const std::string after = Must(systemctl("show"));
  CHECK(after != before);
  CHECK(Must(ReadFile(key_file)) == rig.assignment.munge_key());
  struct stat key{};
  REQUIRE(stat(key_file.c_str(), &key) == 0);
  CHECK(key.st_uid == owner);
  rig.AssignWell();
  CHECK(Must(systemctl("show")) == after);
  CHECK(rig.Pid("munged") == 0);
}

}  // namespace
}  // namespace mgmt::agent
