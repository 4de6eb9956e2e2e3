// A lone daemon that has adopted n-1, n-2, n-3 and login-1. Each one's token is its name.
#pragma once

#include <algorithm>
#include <filesystem>
#include <list>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "base/digest.h"
#include "base/files.h"
#include "base/pki.h"
#include "daemon/loop/records.h"
#include "proto/time.h"
#include "storage/sqlite_store.h"
#include "tests/daemon/lone_daemon.h"

namespace mgmt {

// Killed when it goes out of scope.
class Spawned {
 public:
  Spawned(const Command& command, const std::string& log) : pid_(Must(Spawn(command, log))) {}
  Spawned(const Spawned&) = delete;
  ~Spawned() {
    Signal(SIGKILL);
    Wait();
  }

  void Signal(int number) const {
    if (pid_ != 0) kill(pid_, number);
  }
  // Whether every thread waits, so that it has read all that was sent to it.
  bool Sleeps() const {
    const std::filesystem::directory_iterator threads(absl::StrCat("/proc/", pid_, "/task"));
    return std::all_of(begin(threads), end(threads), [](const auto& thread) {
      return absl::StrContains(ReadFile(thread.path() / "stat").value_or(""), ") S ");
    });
  }
  int Wait() { return pid_ == 0 ? -1 : Reap(std::exchange(pid_, 0)); }

 private:
  pid_t pid_;
};

class RemoteRig : public LoneDaemon {
 public:
  // Without `adopted`, the machines count as launched by the daemon.
  explicit RemoteRig(bool adopted = true) {
    for (const std::string node : {"n-1", "n-2", "n-3", "login-1"}) Adopt(node, adopted);
    Must(Must(storage::OpenSqliteStore(dir / "state"))->Commit(seed_));
    Start();
  }

  // Its commands see the node's name as $NODE.
  Spawned& StartAgent(const std::string& node) {
    const std::string home = dir / node;
    Must(MakeDirectories(home));
    Must(WriteFile(home + "/token",
                   absl::StrCat("mgmt1,127.0.0.1:", port, ",",
                                Sha256Hex(Must(ReadFile(dir / "state/ca.pem"))), ",", node)));
    Spawned& agent = agents_.emplace_back(
        Command{
            .argv = {(MGMT_BIN_DIR "/mgmt-agent"), "node", "--token-file", home + "/token", "--dir",
                     home, "--root-dir", home, "--socket", home + "/socket", "--hosts-file", "none",
                     "--metadata-url", "none", "--serial-file", home + "/serial"},
            .env = {{"NODE", node}}},
        home + "/log");
    AwaitAgent(node);
    return agent;
  }

  void AwaitAgent(const std::string& node) const {
    REQUIRE(Eventually(
        [&] { return Client({"nodes", "exec", "--nodes", node, "--", "true"}).exit_code == 0; }));
  }

  // Its output goes to the file "client.log".
  Spawned Launch(std::vector<std::string> words) const {
    words.insert(words.begin(), MGMT_BIN_DIR "/mgmt");
    return {{.argv = words, .env = {{"MGMT_SOCKET", dir / "socket"}}}, dir / "client.log"};
  }

  std::string Read(const std::string& name) const { return ReadFile(dir / name).value_or(""); }
  bool Shows(const std::string& name, const std::string& text) const {
    return Eventually([&] { return absl::StrContains(Read(name), text); });
  }

 private:
  template <typename T>
  void Seed(const std::string& name, T resource) {
    resource.mutable_meta()->set_name(name);
    *resource.mutable_meta()->mutable_created_at() = ToProto(absl::Now());
    const Write write{name, std::optional(resource)};
    Resources resources;
    resources.Apply(write);
    seed_.records.push_back(RecordOf(write.key(), resources));
  }

  void Adopt(const std::string& node, bool adopted) {
    v1::PermanentCluster cluster;
    cluster.mutable_spec()->set_name("of-" + node);
    cluster.mutable_spec()->set_size(1);
    cluster.mutable_adoption()->set_stack("old");
    Seed("of-" + node, cluster);
    v1::Machine machine;
    machine.mutable_spec()->set_node(node);
    machine.mutable_spec()->set_cluster("of-" + node);
    machine.mutable_spec()->set_adopted(adopted);
    machine.mutable_spec()->set_login(node == "login-1");
    v1::Machine::Status& status = *machine.mutable_status();
    status.set_phase(v1::Machine::READY);
    status.set_instance_id("ocid1.instance.oc1.phx." + node);
    *status.mutable_enrolled_at() = *status.mutable_joined_at() = ToProto(absl::Now());
    Seed(MemberName(status.instance_id()), machine);
    v1::JoinToken token;
    token.mutable_spec()->set_machine(MemberName(status.instance_id()));
    *token.mutable_spec()->mutable_expires_at() = ToProto(absl::Now() + absl::Hours(1));
    Seed(Sha256Hex(node), token);
  }

  storage::Batch seed_{.revision = 1};
  std::list<Spawned> agents_;
};

}  // namespace mgmt
