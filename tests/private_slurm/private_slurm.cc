#include "tests/private_slurm/private_slurm.h"

#include <netinet/in.h>
#include <pwd.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <random>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/digest.h"
#include "base/files.h"
#include "base/process.h"
#include "base/status.h"

namespace mgmt::slurm {
namespace {

using testing::Eventually;
using testing::Must;

constexpr int kPortsPerCluster = 64;

constexpr char kBaseConf[] = R"(ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=$CONTROLLER
SlurmdPort=$DYNAMIC
SlurmUser=$USER
SlurmdUser=$USER
AuthInfo=socket=$DIR/munge.sock
StateSaveLocation=$DIR/state
SlurmdSpoolDir=$DIR/spool/%n
SlurmctldPidFile=$DIR/slurmctld.pid
SlurmdPidFile=$DIR/%n.pid
PlugStackConfig=$DIR/no-plugins
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
)";

// Stands in for the client: the prolog waits as the real one does, and other hooks leave a trace.
constexpr char kHookScript[] = R"sh(#!/bin/sh
export PATH="$PATH" SLURM_CONF=$DIR/slurm.conf RES_OPTIONS=attempts:0
exec </dev/null >>$DIR/hooks.log 2>&1
case $0 in
  *prolog)
    while squeue -h -o '%A %T' | grep -qx "$SLURM_JOB_ID CONFIGURING" &&
      sinfo -h -n "$SLURM_JOB_NODELIST" -O StateComplete:0 | grep -qE 'power(ing_up|ed_down)'; do
      sleep 0.1
    done ;;
  *resume) cat "$SLURM_RESUME_FILE" >$DIR/resume.json ;;
  *) echo "${0##*/} $1" ;;
esac
exit 0
)sh";

sockaddr_in Loopback(int port) {
  return {.sin_family = AF_INET,
          .sin_port = htons(static_cast<uint16_t>(port)),
          .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

bool IsFree(int port) {
  const Fd probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in address = Loopback(port);
  return bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

// Below the range from which the kernel hands out ports.
int FreePorts() {
  std::random_device random;
  while (true) {
    const int first = 20000 + static_cast<int>(random() % 175) * kPortsPerCluster;
    int count = 0;
    while (count < kPortsPerCluster && IsFree(first + count)) ++count;
    if (count == kPortsPerCluster) return first;
  }
}

std::vector<pid_t> Children() {
  std::vector<pid_t> children;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::ifstream list(task.path() / "children");
    for (pid_t pid = 0; list >> pid;) children.push_back(pid);
  }
  return children;
}

}  // namespace

PrivateSlurm::Sweeper::Sweeper() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

PrivateSlurm::Sweeper::~Sweeper() {
  for (std::vector<pid_t> children; !(children = Children()).empty();) {
    for (const pid_t child : children) kill(child, SIGKILL);
    for (const pid_t child : children) Reap(child);
  }
}

PrivateSlurm::PrivateSlurm(const std::string& site_lines) : first_port_(FreePorts()) {
  // Slurm looks up the names of nodes that have no address. This keeps that off the network.
  setenv("RES_OPTIONS", "attempts:0", 1);
  if (const std::string path = getenv("PATH"); !absl::StrContains(path, "/usr/sbin")) {
    setenv("PATH", (path + ":/usr/sbin").c_str(), 1);
  }
  const std::string hook =
      absl::StrReplaceAll(kHookScript, {{"$DIR", dir.path().string()}, {"$PATH", getenv("PATH")}});
  Must(WriteFile(dir / "client", hook, 0755));
  Must(WriteFile(dir / "munge.key", RandomHex(32), 0600));
  Must(Spawn({.argv = {"munged", "--foreground", "--force", "--socket=" + dir / "munge.sock",
                       "--key-file=" + dir / "munge.key", "--pid-file=" + dir / "munge.pid",
                       "--seed-file=" + dir / "munge.seed"}},
             dir / "munge.log"));
  REQUIRE(Eventually([&] { return std::filesystem::exists(dir / "munge.sock"); }));
  WriteSiteConf(site_lines);
  ReplaceProvider();
}

PrivateSlurm::~PrivateSlurm() = default;

void PrivateSlurm::WriteSiteConf(const std::string& site_lines) {
  Must(WriteFile(dir / "gres.conf", "Include " + dir / "mgmt/gres.conf\n"));
  Must(
      WriteFile(dir / "slurm.conf",
                absl::StrReplaceAll(kBaseConf + site_lines + "\nInclude $DIR/mgmt/mgmt.conf\n",
                                    {{"$DIR", dir.path().string()},
                                     {"$USER", getpwuid(geteuid())->pw_name},
                                     {"$CONTROLLER", absl::StrCat(first_port_)},
                                     {"$DYNAMIC", absl::StrCat(first_port_ + kPortsPerCluster - 1)},
                                     {"$PORT", absl::StrCat(first_port_ + 1)}})));
}

v1::SlurmSettings PrivateSlurm::settings() const {
  v1::SlurmSettings settings;
  settings.set_conf(dir / "slurm.conf");
  settings.set_managed_dir(dir / "mgmt");
  settings.set_client_program(dir / "client");
  settings.set_bin_dir(bin_dir);
  if (node_ports) settings.set_first_node_port(first_port_ + 2);
  return settings;
}

void PrivateSlurm::ReplaceProvider() {
  provider_.reset();
  provider_ =
      Must(MakeProvider({.settings = settings(),
                         .socket = dir / "mgmtd.sock",
                         .can_restart = [this] { return agent; },
                         .restart_slurmctld =
                             [this] {
                               ++restarts;
                               return restart();
                             },
                         .can_run_steps = [this] { return manages_host; },
                         .run_steps = [this](const auto& steps) { return run_steps(steps); }}));
}

absl::Status PrivateSlurm::RestartSlurmctld() {
  if (slurmctld_ != 0) {
    kill(slurmctld_, SIGTERM);
    Reap(std::exchange(slurmctld_, 0));
  }
  const size_t old_log = Log().size();
  ASSIGN_OR_RETURN(slurmctld_,
                   Spawn({.argv = {"slurmctld", "-D"}, .env = {{"SLURM_CONF", dir / "slurm.conf"}}},
                         dir / "slurmctld.log"));
  const bool runs = Eventually([&] {
    if (waitpid(slurmctld_, nullptr, WNOHANG) != 0) slurmctld_ = 0;
    return slurmctld_ == 0 || absl::StrContains(Log().substr(old_log), "Running as primary");
  });
  return runs && slurmctld_ != 0 ? absl::OkStatus() : absl::UnknownError("slurmctld did not start");
}

void PrivateSlurm::SignalSlurmctld(int signal) const {
  REQUIRE(slurmctld_ != 0);
  kill(slurmctld_, signal);
}

void PrivateSlurm::Boot(const std::string& node, const std::vector<std::string>& wrapper) {
  // Slurm can date a boot a second early, and ignores one from before the resume.
  const absl::Time now = absl::Now();
  absl::SleepFor(absl::FromUnixSeconds(absl::ToUnixSeconds(now) + 1) - now +
                 absl::Milliseconds(20));
  BootAtOnce(node, wrapper);
}

void PrivateSlurm::BootAtOnce(const std::string& node, const std::vector<std::string>& wrapper) {
  Must(MakeDirectories(dir / ("spool/" + node)));
  Command slurmd{.argv = wrapper, .env = {{"SLURM_CONF", dir / "node/slurm.conf"}}};
  slurmd.argv.insert(slurmd.argv.end(), {"slurmd", "-D", "-b", "-N", node});
  slurmds_[node] = Must(Spawn(slurmd, dir / (node + ".log")));
}

void PrivateSlurm::Join(const std::string& node, const std::string& conf) {
  const int shared_port = first_port_ + kPortsPerCluster - 1;
  const int port =
      dynamic_ports_.try_emplace(node, shared_port - std::ssize(dynamic_ports_)).first->second;
  const std::string line =
      "CPUs=2 Boards=1 SocketsPerBoard=1 CoresPerSocket=1 ThreadsPerCore=2 RealMemory=1000 " + conf;
  if (port != shared_port) {
    std::vector<std::string> argv =
        absl::StrSplit(absl::StrCat("scontrol create NodeName=", node,
                                    " State=FUTURE NodeAddr=127.0.0.1 Port=", port, " ", line),
                       ' ');
    Client(std::move(argv));
  }
  const std::string own_conf = dir / ("node/" + node + ".conf");
  Must(WriteFile(own_conf, absl::StrCat(Read("node/slurm.conf"), "\nSlurmdPort=", port, "\n")));
  Must(MakeDirectories(dir / ("spool/" + node)));
  slurmds_[node] = Must(Spawn({.argv = {"slurmd", "-D", "-N", node, "-Z", "--conf",
                                        line + " State=DRAIN Reason=\"mgmt: joining\""},
                               .env = {{"SLURM_CONF", own_conf}}},
                              dir / (node + ".log")));
  const bool joined = Eventually([&] {
    return std::ranges::any_of(Do(ReadNodes{}), [&](const SlurmNode& listed) {
      return listed.name == node && listed.slurmd_started_at > 0;
    });
  });
  INFO(Log() << Read(node + ".log"));
  REQUIRE(joined);
}

Version PrivateSlurm::version() const { return Must(Commands({}).ReadVersion()); }

void PrivateSlurm::KillSlurmd(const std::string& node) {
  kill(slurmds_.at(node), SIGKILL);
  Reap(slurmds_.at(node));
  slurmds_.erase(node);
}

std::future<Outcome> PrivateSlurm::Start(const Effect& effect) {
  const auto promise = std::make_shared<std::promise<Outcome>>();
  std::future<Outcome> future = promise->get_future();
  provider_->Send(effect, {},
                  [promise](Reply reply) { promise->set_value(std::get<Outcome>(reply)); });
  return future;
}

Failure PrivateSlurm::Refused(const Effect& effect) {
  const Outcome outcome = Start(effect).get();
  REQUIRE(std::holds_alternative<Failure>(outcome));
  return std::get<Failure>(outcome);
}

SlurmAction PrivateSlurm::Configure(const SlurmModel& model) {
  const SlurmConfigured configured = Do(ConfigureSlurm{.model = model});
  Must(MakeDirectories(dir / "node"));
  for (const v1::NodeFiles::File& file : configured.node_files->files()) {
    const std::string more = file.name() == "slurm.conf" ? "\n" + node_lines : "";
    Must(WriteFile(dir / ("node/" + file.name()), file.content() + more));
  }
  topology_note = configured.topology_note;
  return configured.action;
}

void PrivateSlurm::Act(UpdateNodes::Action action, std::vector<std::string> nodes,
                       std::string reason) {
  Do(UpdateNodes{.action = action, .nodes = std::move(nodes), .reason = std::move(reason)});
}

SlurmNode PrivateSlurm::Node(const std::string& name) {
  for (const SlurmNode& node : Do(ReadNodes{})) {
    if (node.name == name) return node;
  }
  throw std::runtime_error("Slurm has no node " + name);
}

bool PrivateSlurm::Reaches(const std::string& name, SlurmNode::Power power) {
  if (Eventually([&] { return Node(name).power == power; })) return true;
  WARN(Client({"scontrol", "show", "node", name}) << Log() << Read(name + ".log"));
  return false;
}

std::optional<SlurmJob> PrivateSlurm::Job(uint32_t id) {
  for (const SlurmJob& job : Do(ReadJobs{})) {
    if (job.id == id) return job;
  }
  return std::nullopt;
}

bool PrivateSlurm::Reaches(uint32_t id, SlurmJob::State state) {
  const bool reached = Eventually([&] {
    const std::optional<SlurmJob> job = Job(id);
    return job && job->state == state;
  });
  if (!reached) WARN(Client({"scontrol", "show", "jobs"}) << Log());
  return reached;
}

std::string PrivateSlurm::Client(std::vector<std::string> argv) const {
  return Must(RunChecked({.argv = std::move(argv), .env = {{"SLURM_CONF", dir / "slurm.conf"}}}));
}

uint32_t PrivateSlurm::Submit(const std::string& script,
                              const std::vector<std::string>& options) const {
  std::vector<std::string> argv = {"sbatch", "--parsable", "--chdir=" + dir.path().string(),
                                   "--wrap=" + script};
  argv.insert(argv.end(), options.begin(), options.end());
  return std::stoul(Client(std::move(argv)));
}

std::string PrivateSlurm::Read(const std::string& name) const {
  return ReadFile(dir / name).value_or("");
}

}  // namespace mgmt::slurm
