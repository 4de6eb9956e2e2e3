#include "providers/slurm/changes/trial.h"

#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstddef>
#include <filesystem>
#include <set>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/hostlist.h"
#include "base/status.h"
#include "providers/slurm/changes/files.h"
#include "providers/slurm/changes/scratch.h"
#include "providers/slurm/node_files.h"

namespace mgmt::slurm::changes {
namespace {

constexpr char kTrialSeconds[] = "120";
constexpr char kTrialNode[] = "mgmt-trial";
constexpr char kStarted[] = "Running as primary";
constexpr size_t kMostErrorsQuoted = 3;

// These name the real cluster's hosts and files, or run a program as slurmctld starts.
constexpr const char* kLeftOut[] = {"slurmctldhost",
                                    "slurmctldaddr",
                                    "controlmachine",
                                    "controladdr",
                                    "backupcontroller",
                                    "backupaddr",
                                    "slurmuser",
                                    "statesavelocation",
                                    "slurmctldpidfile",
                                    "slurmctldlogfile",
                                    "slurmschedlogfile",
                                    "slurmschedloglevel",
                                    "slurmctlddebug",
                                    "slurmctldsyslogdebug",
                                    "slurmctldprimaryonprog",
                                    "slurmctldprimaryoffprog",
                                    "burstbuffertype",
                                    "powerplugin",
                                    "slurmctldplugstack",
                                    "downnodes",
                                    "communicationparameters"};

// Rewrites a line for the trial. False if it is to be left out.
bool Defuse(const Trial& trial, const Scratch& scratch, Statement& line) {
  const std::string& key = line.key;
  if (std::ranges::count(kLeftOut, key) > 0) return false;
  if (key == "topologyplugin") return trial.with_topology;
  if (key == "plugstackconfig") return line.value != Beside(trial.conf.path, "plugstack.conf");
  if (key == "jobcomptype") return !absl::EndsWith(line.value, "mysql");
  if (key == "jobcomploc" && absl::EndsWith(trial.conf.Value("jobcomptype"), "filetxt")) {
    line.value = scratch / "completed";
  }
  if (key == "resumeprogram" || key == "suspendprogram" || key == "resumefailprogram") {
    line.value = "/bin/true";
  }
  if (key == "slurmctldparameters") {
    std::vector<std::string> items = SplitList(line.value);
    std::erase_if(items,
                  [](const auto& item) { return absl::EqualsIgnoreCase(item, "cloud_dns"); });
    line.value = absl::StrJoin(items, ",");
  }
  if (key == "nodename" &&
      !(trial.checks_gres && absl::EqualsIgnoreCase(line.Attribute("state"), "CLOUD"))) {
    line.attributes["state"] = "FUTURE";
  }
  if (!trial.with_topology) line.attributes.erase("topology");
  if (!UsesSlurmdbd(trial.conf)) return true;
  // What only the database can vouch for.
  for (const char* name : {"qos", "allowqos", "denyqos", "allowaccounts", "denyaccounts",
                           "tresbillingweights", "tresweights"}) {
    line.attributes.erase(name);
  }
  return !absl::StartsWith(key, "accountingstor") && key != "priorityweighttres";
}

std::string TrialConf(const Trial& trial, const Scratch& scratch) {
  std::string host = "localhost";
  for (const Statement& line : trial.conf.statements) {
    if (!trial.checks_host || line.key != "slurmctldhost") continue;
    host = line.value.substr(0, line.value.find_first_of("(,"));
    break;
  }
  std::string text = absl::StrCat("SlurmctldHost=", host, "(127.0.0.1)\nSlurmUser=", geteuid(),
                                  "\nStateSaveLocation=", scratch / "state",
                                  "\nSlurmctldPidFile=", scratch / "pid",
                                  "\nSlurmctldDebug=debug3\nSlurmctldSyslogDebug=quiet\n",
                                  // slurmctld reads gres.conf only for cloud nodes.
                                  "NodeName=", kTrialNode, " State=CLOUD\n");
  if (!trial.dynamic_nodes.empty()) {
    absl::StrAppend(&text, "NodeName=", FoldHostlist(trial.dynamic_nodes), " State=FUTURE\n");
  }
  std::vector<Statement> lines;
  std::ranges::copy_if(trial.conf.statements, std::back_inserter(lines),
                       [](const Statement& line) { return line.key != "nodename"; });
  for (Statement& line : trial.conf.Definitions("nodename")) lines.push_back(std::move(line));
  for (Statement& line : lines) {
    if (Defuse(trial, scratch, line)) absl::StrAppend(&text, LineOf(line), "\n");
  }
  if (absl::EndsWith(trial.conf.Value("authtype"), "slurm")) {
    // Or it would take the real slurmctld's socket.
    absl::StrAppend(&text, "AuthInfo=disable_sack\n");
  }
  return text;
}

absl::Status WriteTrialFiles(const Trial& trial, const Scratch& scratch) {
  RETURN_IF_ERROR(WriteFile(scratch / "slurm.conf", TrialConf(trial, scratch)));
  RETURN_IF_ERROR(MakeDirectories(scratch / "state"));
  ASSIGN_OR_RETURN(const v1::NodeFiles siblings,
                   CollectNodeFiles(trial.conf, trial.with_topology, trial.overlay));
  for (const v1::NodeFiles::File& file : siblings.files()) {
    if (file.name() != "slurm.conf")
      RETURN_IF_ERROR(WriteFile(scratch / file.name(), file.content()));
  }
  RETURN_IF_ERROR(WriteFile(
      scratch / "gres.conf",
      absl::StrCat(siblings.site_gres_conf(), "NodeName=", kTrialNode, " AutoDetect=off\n")));
  for (const std::string name : {"job_submit.lua", "jobcomp.lua"}) {
    const absl::StatusOr<std::string> script = trial.overlay.Read(Beside(trial.conf.path, name));
    if (script.ok()) RETURN_IF_ERROR(WriteFile(scratch / name, *script));
  }
  // Keys are read where they are.
  for (const auto& [key, link] :
       {std::pair(Beside(trial.conf.path, "slurm.key"), "slurm.key"),
        {Beside(trial.conf.path, "slurm.jwks"), "slurm.jwks"},
        {trial.conf.Value("statesavelocation", "/var/spool") + "/jwt_hs256.key",
         "state/jwt_hs256.key"}}) {
    if (trial.overlay.Exists(key) && symlink(key.c_str(), (scratch / link).c_str()) != 0) {
      return SystemError("cannot link " + key);
    }
  }
  return absl::OkStatus();
}

// For this thread and what it starts: connect fails, and bind takes no port. An address is known by
// its size, so that munged can still be reached, and the list of interfaces be read.
absl::Status CutOffNetwork() {
  constexpr uint32_t kAddressSize = offsetof(seccomp_data, args) + 2 * sizeof(uint64_t);
  sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_bind, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, kAddressSize),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, sizeof(sockaddr_nl), 5, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_connect, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, kAddressSize),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, sizeof(sockaddr_un), 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENETUNREACH),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const sock_fprog program{std::size(rules), rules};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0) {
    return absl::OkStatus();
  }
  return absl::UnavailableError(SystemError("cannot isolate a trial slurmctld").message());
}

absl::StatusOr<pid_t> StartTrial(const Commands& commands, const Scratch& scratch) {
  const std::string& bin = commands.settings().bin_dir();
  const char* path = getenv("PATH");
  // Under `timeout`, it ends even if this process is killed.
  const Command command{
      .argv = {"timeout", "--signal=KILL", kTrialSeconds, "slurmctld", "-D", "-i"},
      .env = {{"SLURM_CONF", scratch / "slurm.conf"},
              {"NOTIFY_SOCKET", ""},
              {"PATH",
               absl::StrCat(bin.empty() ? "" : bin + ":" + bin + "/../sbin:",
                            path != nullptr ? path : "/usr/bin", ":/usr/local/sbin:/usr/sbin")}}};
  absl::StatusOr<pid_t> pid;
  std::thread([&] {
    const absl::Status isolated = CutOffNetwork();
    pid = isolated.ok() ? Spawn(command, scratch / "log") : absl::StatusOr<pid_t>(isolated);
  }).join();
  return pid;
}

// Errors that any new slurmctld may log, or that only repeat an earlier one.
constexpr const char* kNoise[] = {"state file",
                                  "may be lost",
                                  "pmix",
                                  "_parser",
                                  "MailProg",
                                  "default partition",
                                  "more than once",
                                  "but not stored",
                                  "High latency",
                                  "load specified plugin",
                                  "looking at all files"};

// The last errors of a log.
std::string Complaint(const std::string& log) {
  std::vector<std::string> errors;
  for (const absl::string_view line : absl::StrSplit(log, '\n')) {
    const size_t at = std::min(line.find("error: "), line.find("fatal: "));
    const auto has = [&](const char* words) { return absl::StrContains(line, words); };
    if (at == line.npos || (!has("fatal: ") && std::ranges::any_of(kNoise, has))) continue;
    errors.emplace_back(line.substr(at + absl::string_view("error: ").size()));
  }
  if (errors.size() > kMostErrorsQuoted)
    errors.erase(errors.begin(), errors.end() - kMostErrorsQuoted);
  return absl::StrJoin(errors, "; ");
}

std::string PluginFolder(const std::string& log) {
  constexpr absl::string_view kLoads = "Trying to load plugin ";
  const size_t at = log.find(kLoads.data());
  if (at == log.npos) return "";
  const std::string path = log.substr(at + kLoads.size(), log.find('\n', at) - at - kLoads.size());
  return std::filesystem::path(path).parent_path();
}

}  // namespace

bool UsesSlurmdbd(const SiteConf& conf) {
  return absl::EndsWith(conf.Value("accountingstoragetype"), "slurmdbd");
}

absl::StatusOr<std::string> RunTrial(const Commands& commands, const Trial& trial) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Scratch> folder, Scratch::Make());
  const Scratch& scratch = *folder;
  const auto refusal = [&](const std::string& log) {
    return absl::InvalidArgumentError(
        absl::StrReplaceAll(Complaint(log), {{scratch.path() + "/", Beside(trial.conf.path, "")}}));
  };
  RETURN_IF_ERROR(WriteTrialFiles(trial, scratch));
  ASSIGN_OR_RETURN(const pid_t pid, StartTrial(commands, scratch));
  std::string log;
  siginfo_t ended{};
  while (ended.si_pid == 0 && !absl::StrContains(log, kStarted) &&
         commands.Sleep(absl::Milliseconds(10) + absl::Microseconds(log.size() / 50))) {
    if (waitid(P_PID, pid, &ended, WEXITED | WNOHANG | WNOWAIT) != 0) break;
    log = ReadFile(scratch / "log", SIZE_MAX / 2).value_or("");
  }
  kill(-pid, SIGKILL);
  const int exit_code = Reap(pid);
  if (!absl::StrContains(log, kStarted)) {
    if (exit_code != 128 + SIGKILL && !Complaint(log).empty()) return refusal(log);
    return absl::UnavailableError(absl::StrCat(
        "a trial slurmctld ended with ", exit_code, " before it could check the configuration: ",
        log.substr(log.size() - std::min<size_t>(log.size(), 300))));
  }
  if (trial.checks_clients) {
    ASSIGN_OR_RETURN(const Output sbatch,
                     commands.RunRaw({.argv = {"sbatch", "--version"},
                                      .env = {{"SLURM_CONF", scratch / "slurm.conf"}}}));
    if (sbatch.exit_code != 0) return refusal(sbatch.err);
  }
  return PluginFolder(log);
}

}  // namespace mgmt::slurm::changes
