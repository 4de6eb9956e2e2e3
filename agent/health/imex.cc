#include "agent/health/imex.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "agent/folder.h"
#include "agent/health/ask_slurm.h"
#include "agent/health/job_steps.h"
#include "agent/health/services.h"
#include "agent/health/verdict.h"
#include "base/hostlist.h"

namespace mgmt::agent::health {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ImexSettings, root_dir, device_dir, proc_dir, service_command,
                                   gpus, makes_channel, peers, rack)

namespace {

constexpr int kTraysInRack = 18;
constexpr char kImexUnit[] = "nvidia-imex";
constexpr char kChannelDriver[] = "nvidia-caps-imex-channels";
// Has a file for each job that uses the service.
constexpr char kImexJobsFolder[] = "/imex-jobs";

// From such as gpu:GB200:2(IDX:0,3),nic:1(IDX:0).
int CountGpus(absl::string_view gres) {
  int total = 0;
  for (absl::string_view item : absl::StrSplit(gres, ')')) {
    item = item.substr(0, item.find('('));
    item = item.substr(item.rfind(',') + 1);
    int count = 0;
    if (absl::StartsWith(item, "gpu:") &&
        absl::SimpleAtoi(item.substr(item.rfind(':') + 1), &count))
      total += count;
  }
  return total;
}

// By node, and only where it has any.
std::map<std::string, int> GpusOfJob(const std::string& id, const std::string& details) {
  std::map<std::string, int> gpus;
  bool is_ours = false;
  for (const absl::string_view line : absl::StrSplit(details, '\n')) {
    // An array's id stands for all its tasks.
    if (absl::StartsWith(line, "JobId=")) is_ours = absl::StartsWith(line, "JobId=" + id + " ");
    std::vector<absl::string_view> words = absl::StrSplit(line, ' ', absl::SkipEmpty());
    if (!is_ours || words.size() < 2 || !absl::ConsumePrefix(&words[0], "Nodes=") ||
        !absl::ConsumePrefix(&words.back(), "GRES=")) {
      continue;
    }
    const int count = CountGpus(words.back());
    const absl::StatusOr<std::vector<std::string>> nodes = ExpandHostlist(words[0]);
    if (count == 0 || !nodes.ok()) continue;
    for (const std::string& node : *nodes) gpus[node] = count;
  }
  return gpus;
}

absl::StatusOr<ImexSettings> ReadImexSettings(const std::string& run_dir) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(run_dir + kImexFile));
  try {
    return nlohmann::json::parse(text).get<ImexSettings>();
  } catch (const nlohmann::json::exception& error) {
    return absl::DataLossError(error.what());
  }
}

std::string NodesConfigOf(const ImexSettings& settings) {
  return std::filesystem::path(settings.root_dir) / "etc/nvidia-imex/nodes_config.cfg";
}

// Channels are lost at each boot, and CUDA refuses to share memory without one.
absl::Status MakeImexChannel(const ImexSettings& settings) {
  const std::string folder = absl::StrCat(settings.device_dir, "/", kChannelDriver);
  if (!settings.makes_channel || !FolderEntries(folder).empty()) return absl::OkStatus();
  const std::string devices = ReadFile(settings.proc_dir + "/devices").value_or("");
  for (absl::string_view line : absl::StrSplit(devices, '\n')) {
    unsigned driver = 0;
    if (!absl::ConsumeSuffix(&line, kChannelDriver) || !absl::SimpleAtoi(line, &driver)) continue;
    RETURN_IF_ERROR(MakeDirectories(folder));
    const std::string path = folder + "/channel0";
    if (mknod(path.c_str(), S_IFCHR, makedev(driver, 0)) != 0 || chmod(path.c_str(), 0666) != 0) {
      return SystemError("cannot make " + path);
    }
  }
  return absl::OkStatus();
}

// Hooks of different jobs run side by side.
absl::StatusOr<Fd> LockImexJobs(const std::string& folder) {
  RETURN_IF_ERROR(MakeDirectories(folder));
  Fd lock(open(folder.c_str(), O_RDONLY | O_CLOEXEC));
  if (flock(lock.get(), LOCK_EX) != 0) return SystemError("cannot lock " + folder);
  return lock;
}

// Forgets those whose epilog never ran.
bool OthersUseImex(const std::string& folder, const HookJob& job) {
  unlink(absl::StrCat(folder, "/", job.id).c_str());
  const std::vector<std::filesystem::path> others = FolderEntries(folder);
  if (others.empty()) return false;
  const absl::StatusOr<std::string> rows =
      AskSlurm({"squeue", "--noheader", "--all", "--nodelist", job.node, "--Format", "JobID:24"});
  if (!rows.ok()) return true;
  const std::set<std::string> present = absl::StrSplit(*rows, absl::ByAnyChar(" \n"));
  for (const std::filesystem::path& other : others) {
    if (!present.contains(other.filename())) unlink(other.c_str());
  }
  return !FolderEntries(folder).empty();
}

}  // namespace

void FindRack(const v1::HostTable& hosts, const std::string& node, ImexSettings& settings) {
  const auto own = std::ranges::find(hosts.hosts(), node, &v1::HostTable::Host::name);
  if (own == hosts.hosts().end() || own->nvlink_domain().empty()) return;
  const std::string stem = node.substr(0, node.rfind('-') + 1);
  bool named_for_trays = true;
  for (const v1::HostTable::Host& host : hosts.hosts()) {
    if (host.nvlink_domain() != own->nvlink_domain()) continue;
    settings.peers[host.name()] = host.address();
    named_for_trays &= !host.alternate_name().empty() && absl::StartsWith(host.name(), stem);
  }
  // Such a list stays the same while machines come and go.
  for (int tray = 0; named_for_trays && tray < kTraysInRack; ++tray) {
    settings.rack.push_back(absl::StrCat(stem, tray));
  }
  if (named_for_trays) return;
  for (const auto& [name, address] : settings.peers) settings.rack.push_back(address);
}

std::string ImexSettingsText(const ImexSettings& settings) {
  return nlohmann::json(settings).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::vector<std::string> ImexDomainOf(const HookJob& job, const std::string& details,
                                      const ImexSettings& settings) {
  const std::map<std::string, int> gpus = GpusOfJob(job.id, details);
  if (!gpus.contains(job.node)) return {};
  // Its other components are jobs of their own.
  if (job.is_component) return settings.rack;
  std::vector<std::string> members;
  bool has_all_gpus = true;
  for (const auto& [name, address] : settings.peers) {
    if (!gpus.contains(name)) continue;
    members.push_back(address);
    has_all_gpus &= gpus.at(name) >= settings.gpus;
  }
  if (has_all_gpus) return members;
  return members.size() > 1 ? settings.rack : std::vector<std::string>();
}

absl::Status JoinImexDomain(const std::string& run_dir, const HookJob& job) {
  const absl::StatusOr<ImexSettings> settings = ReadImexSettings(run_dir);
  if (!settings.ok())
    return absl::IsNotFound(settings.status()) ? absl::OkStatus() : settings.status();
  // SLURM_NODELIST names only the nodes of the step that happens to come first.
  ASSIGN_OR_RETURN(const std::string details,
                   AskSlurm({"scontrol", "--details", "show", "job", job.id}));
  const std::vector<std::string> domain = ImexDomainOf(job, details, *settings);
  const std::string folder = run_dir + kImexJobsFolder;
  ASSIGN_OR_RETURN(const Fd lock, LockImexJobs(folder));
  absl::Status status = MakeImexChannel(*settings);
  if (domain.empty()) return status;

  const Services services{settings->service_command};
  const std::string config = NodesConfigOf(*settings);
  const std::string wanted = absl::StrJoin(domain, "\n") + "\n";
  const bool shared = OthersUseImex(folder, job);
  const auto is_of_another = [&](const JobStep& step) { return step.job != job.id; };
  // The image's own service, which a job from before our time may be using.
  const bool inherited = !shared && domain == settings->rack &&
                         std::ranges::any_of(FindJobSteps({.node = job.node}), is_of_another) &&
                         services.Runs(kImexUnit);
  if (!inherited) RETURN_IF_ERROR(WriteFile(absl::StrCat(folder, "/", job.id), ""));
  if (!shared && !inherited) {
    RETURN_IF_ERROR(WriteFile(config, wanted));
    status.Update(services.Do("restart", kImexUnit));
  } else if (ReadFile(config).value_or("") != wanted) {
    status.Update(absl::FailedPreconditionError("another job uses it with other nodes"));
  } else {
    status.Update(services.Do("start", kImexUnit));
  }
  return status;
}

absl::Status LeaveImexDomain(const std::string& run_dir, const HookJob& job) {
  const std::string folder = run_dir + kImexJobsFolder;
  if (access(absl::StrCat(folder, "/", job.id).c_str(), F_OK) != 0) return absl::OkStatus();
  ASSIGN_OR_RETURN(const ImexSettings settings, ReadImexSettings(run_dir));
  ASSIGN_OR_RETURN(const Fd lock, LockImexJobs(folder));
  if (OthersUseImex(folder, job)) return absl::OkStatus();
  RETURN_IF_ERROR(Services{settings.service_command}.Do("stop", kImexUnit));
  // A service that someone starts by hand then joins no job's domain.
  return WriteFile(NodesConfigOf(settings), "");
}

}  // namespace mgmt::agent::health
