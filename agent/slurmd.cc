#include "agent/slurmd.h"

#include <signal.h>

#include <filesystem>
#include <fstream>
#include <set>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "agent/folder.h"
#include "agent/names.h"
#include "base/digest.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"

namespace mgmt::agent {
namespace {

// slurmd opens its port after loading every plugin and setting its signal handlers. Looking at its
// own sockets needs no port number, and is not fooled by another process on that port.
bool ListensOnTcp(pid_t pid) {
  const std::string proc = absl::StrCat("/proc/", pid);
  std::set<std::string> sockets;
  for (const std::filesystem::path& descriptor : FolderEntries(proc + "/fd")) {
    std::error_code closed;
    const std::string target = std::filesystem::read_symlink(descriptor, closed);
    if (absl::StartsWith(target, "socket:")) sockets.insert(target);
  }
  if (sockets.empty()) return false;
  constexpr size_t kState = 3;
  constexpr size_t kInode = 9;
  for (const char* table : {"/net/tcp", "/net/tcp6"}) {
    std::ifstream rows(proc + table);
    for (std::string row; std::getline(rows, row);) {
      const std::vector<absl::string_view> fields = absl::StrSplit(row, ' ', absl::SkipEmpty());
      if (fields.size() > kInode && fields[kState] == "0A" &&
          sockets.contains(absl::StrCat("socket:[", fields[kInode], "]"))) {
        return true;
      }
    }
  }
  return false;
}

// Slurm takes these only when it first learns of the node, so they never drain one that it has.
absl::StatusOr<std::string> DynamicNodeSettings(const v1::NodeAssignment& assignment) {
  for (const std::string& feature : assignment.features()) {
    if (!IsPlainName(feature)) {
      return absl::InvalidArgumentError(absl::StrCat("'", OneLine(feature), "' is not a feature"));
    }
  }
  const v1::Hardware& hardware = assignment.hardware();
  std::string settings = absl::StrFormat(
      "CPUs=%d Boards=1 SocketsPerBoard=%d CoresPerSocket=%d ThreadsPerCore=%d RealMemory=%d "
      "Feature=%s",
      hardware.sockets() * hardware.cores_per_socket() * hardware.threads_per_core(),
      hardware.sockets(), hardware.cores_per_socket(), hardware.threads_per_core(),
      assignment.real_memory_mb(), absl::StrJoin(assignment.features(), ","));
  if (hardware.gpus() > 0) {
    const std::string& model = hardware.gpu_model();
    absl::StrAppend(&settings, " Gres=gpu:", model, model.empty() ? "" : ":", hardware.gpus());
  }
  if (assignment.slurmd_generation() > 0) settings += " State=DRAIN Reason=\"mgmt: joining\"";
  return settings;
}

}  // namespace

absl::Status Slurmd::Configure(const std::map<std::string, std::string>& files) {
  if (!files.contains("slurm.conf")) return absl::InvalidArgumentError("there is no slurm.conf");
  std::string digests;
  for (const auto& [name, content] : files) {
    if (!IsPlainName(name)) {
      return absl::InvalidArgumentError(absl::StrCat("'", OneLine(name), "' is not a file's name"));
    }
    absl::StrAppend(&digests, name, " ", Sha256Hex(content), "\n");
  }
  // Every user's srun reads these.
  RETURN_IF_ERROR(MakeDirectories(conf_dir_, 0755));
  for (const auto& [name, content] : files) {
    const std::string path = absl::StrCat(conf_dir_, "/", name);
    const absl::StatusOr<std::string> old = ReadFile(path);
    if (!old.ok() || *old != content) RETURN_IF_ERROR(WriteFile(path, content, 0644));
  }
  for (const std::filesystem::path& path : FolderEntries(conf_dir_)) {
    if (!files.contains(path.filename()) && std::remove(path.c_str()) != 0) {
      return SystemError("cannot remove " + path.string());
    }
  }
  digest_ = Sha256Hex(digests);
  return absl::OkStatus();
}

absl::Status Slurmd::Ensure(const v1::NodeAssignment& assignment, bool booted_on_request) {
  const Background::Note note = process_.note();
  if (!process_.Running() || assignment.slurmd_generation() > note.generation) {
    return Start(assignment, booted_on_request);
  }
  RETURN_IF_ERROR(AwaitListening());
  if (note.digest == digest_) return absl::OkStatus();
  log::Info("slurmd rereads its files", {{"pid", process_.pid()}});
  process_.Signal(SIGHUP);
  return process_.SetNote({.generation = note.generation, .digest = digest_});
}

absl::Status Slurmd::Start(const v1::NodeAssignment& assignment, bool booted_on_request) {
  const int64_t generation = assignment.slurmd_generation();
  const int64_t earlier = process_.note().generation;
  Command command{.env = {{"SLURM_CONF", conf_dir_ + "/slurm.conf"}}};
  ASSIGN_OR_RETURN(command.argv, programs_.LimitWords());
  command.argv.push_back(programs_.Find("slurmd"));
  // They come first, so that ours win.
  const std::vector<std::string>& options = programs_.slurmd_options;
  command.argv.insert(command.argv.end(), options.begin(), options.end());
  // -s moves it to its log folder, as when it runs as a daemon.
  command.argv.insert(command.argv.end(), {"-D", "-s", "-N", assignment.node()});
  if (assignment.role() == v1::NodeAssignment::PERMANENT) {
    ASSIGN_OR_RETURN(const std::string settings, DynamicNodeSettings(assignment));
    command.argv.insert(command.argv.end(), {"-Z", "--conf", settings});
  } else if (generation > earlier && (generation > 1 || !booted_on_request)) {
    command.argv.push_back("-b");
  }
  // The generation counts as used from the start, since a second -b could end a job.
  absl::Status status =
      process_.Restart(command, {.generation = std::max(generation, earlier), .digest = digest_});
  if (status.ok()) status = AwaitListening();
  // One that never listened has not claimed its boot.
  if (!status.ok() && !process_.Running()) status.Update(process_.SetNote({.generation = earlier}));
  return status;
}

absl::Status Slurmd::AwaitListening() const {
  return process_.AwaitReady([&] { return ListensOnTcp(process_.pid()); });
}

}  // namespace mgmt::agent
