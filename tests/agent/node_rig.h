// A node's agent whose every file is in a scratch folder, with a daemon to give it orders.
#pragma once

#include <arpa/inet.h>
#include <pwd.h>
#include <signal.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "agent/background.h"
#include "base/files.h"
#include "tests/agent/fake_daemon.h"

namespace mgmt::agent {

using testing::Eventually;
using testing::Must;
using testing::TempDir;

inline constexpr char kTestSlurmConf[] = R"(ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=$CTLD_PORT
SlurmUser=$USER
SlurmdUser=$USER
AuthInfo=socket=$D/run/munge.sock
StateSaveLocation=$D/state
SlurmdSpoolDir=$D/spool/%n
SlurmctldPidFile=$D/slurmctld.pid
SlurmdPidFile=$D/%n.pid
SlurmdLogFile=$D/%n.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
GresTypes=gpu
NodeName=n-1 CPUs=2 Gres=gpu:H100:2 NodeAddr=127.0.0.1 Port=$NODE_PORT
PartitionName=all Nodes=ALL Default=YES
)";

inline std::string FreeLoopbackPort() {
  const Fd probe(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  REQUIRE(bind(probe.get(), reinterpret_cast<sockaddr*>(&address), size) == 0);
  REQUIRE(getsockname(probe.get(), reinterpret_cast<sockaddr*>(&address), &size) == 0);
  return std::to_string(ntohs(address.sin_port));
}

struct NodeRig {
  NodeRig() {
    Must(MakeDirectories(dir / "dev"));
    std::filesystem::create_symlink("/dev/null", dir / "dev/nvidia0");
    std::filesystem::create_symlink("/dev/zero", dir / "dev/nvidia1");
    Must(WriteFile(dir / "meminfo", "MemTotal: 2048000 kB\n"));
    assignment.set_node("n-1");
    assignment.set_munge_key(std::string(64, 'k'));
    assignment.set_real_memory_mb(2000);
    assignment.set_slurmd_generation(1);
    assignment.mutable_hardware()->set_gpus(2);
    assignment.mutable_hardware()->set_gpu_model("H100");
    assignment.mutable_files()->set_munge_socket(dir / "run/munge.sock");
    assignment.mutable_files()->add_directories(dir / "spool/%n");
    AddFile("slurm.conf",
            absl::StrReplaceAll(kTestSlurmConf, {{"$D", dir.path().string()},
                                                 {"$USER", getpwuid(geteuid())->pw_name},
                                                 {"$CTLD_PORT", FreeLoopbackPort()},
                                                 {"$NODE_PORT", FreeLoopbackPort()}}));
  }

  ~NodeRig() {
    agent.reset();
    for (const char* name : {"slurmd", "munged"}) Process(name).Signal(SIGKILL);
  }

  void AddFile(const std::string& name, const std::string& content) {
    v1::NodeFiles::File& file = *assignment.mutable_files()->add_files();
    file.set_name(name);
    file.set_content(content);
  }

  std::string& SlurmConf() {
    return *assignment.mutable_files()->mutable_files(0)->mutable_content();
  }

  Command Agent() const {
    return {.argv = {kAgentProgram, "node", "--controller", daemon.endpoint(), "--ca-fingerprint",
                     daemon.fingerprint(), "--machine", machine},
            .env = env};
  }

  v1::AgentHello StartAgent() {
    agent.emplace(Agent(), dir / "agent.log");
    return daemon.AwaitHello();
  }

  // The one that goes with the agent's slurmd. It reads the file "slurm.conf".
  Command Slurmctld() const {
    return {.argv = {"sh", "-c", "PATH=$PATH:/usr/sbin; exec slurmctld -D -i"},
            .env = {{"SLURM_CONF", dir / "slurm.conf"}}};
  }

  // Puts a script on the agent's PATH.
  void AddProgram(const std::string& name, const std::string& script) {
    Must(MakeDirectories(dir / "bin"));
    Must(WriteFile(dir / "bin/" + name, "#!/bin/sh\n" + script, 0755));
    env["PATH"] = dir / "bin:/usr/bin:/bin";
  }

  void Order(v1::NodeTask::Kind kind, const std::vector<std::string>& argv = {},
             int timeout_ms = 60'000) {
    v1::AgentOrder order;
    v1::NodeTask& task = *order.mutable_node_task();
    task.set_id(++task_id);
    task.set_kind(kind);
    task.mutable_argv()->Add(argv.begin(), argv.end());
    task.set_timeout_ms(timeout_ms);
    task.set_output_limit(100);
    daemon.Send(order);
  }

  // Other reports are passed over.
  v1::NodeTaskResult AwaitResult() {
    v1::AgentReport report;
    while (!report.has_node_task_result()) report = daemon.AwaitReport();
    return report.node_task_result();
  }

  // Returns the error that the agent reports.
  std::string Assign() {
    v1::AgentOrder order;
    *order.mutable_assignment() = assignment;
    daemon.Send(order);
    const v1::AgentReport report = daemon.AwaitReport();
    REQUIRE(report.has_progress());
    CHECK(report.progress().slurmd_generation() == assignment.slurmd_generation());
    return report.progress().error();
  }

  void AssignWell() {
    const std::string error = Assign();
    CAPTURE(error);
    REQUIRE(error.empty());
  }

  Background Process(const std::string& name) const { return {dir / "agent", name, machine}; }

  // Zero when it does not run.
  pid_t Pid(const std::string& name) const {
    const Background process = Process(name);
    return process.Running() ? process.pid() : 0;
  }

  bool ClaimsFreshBoot() const {
    const std::string command = Must(ReadFile(absl::StrCat("/proc/", Pid("slurmd"), "/cmdline")));
    return absl::StrContains(command, "-b");
  }

  TempDir dir;
  FakeDaemon daemon;
  std::string machine = "m-1";
  std::map<std::string, std::string> env = {
      {"MGMT_AGENT_DIR", dir / "agent"},          {"MGMT_AGENT_HOSTS_FILE", dir / "hosts"},
      {"MGMT_AGENT_DEVICE_DIR", dir / "dev"},     {"MGMT_AGENT_MEMINFO", dir / "meminfo"},
      {"MGMT_AGENT_GPU_WAIT_SECONDS", "0"},       {"MGMT_AGENT_SET_HOSTNAME", "false"},
      {"MGMT_AGENT_SERVICE_MANAGER", "none"},     {"MGMT_AGENT_METADATA_URL", "none"},
      {"MGMT_AGENT_SERIAL_FILE", dir / "serial"}, {"MGMT_AGENT_ROOT_DIR", dir / "root"},
      {"MGMT_SOCKET", dir / "mgmt.sock"}};
  int64_t task_id = 0;
  v1::NodeAssignment assignment;
  std::optional<Child> agent;
};

}  // namespace mgmt::agent
