#include "agent/health/diagnostics.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <thread>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "agent/checks/tools.h"
#include "agent/folder.h"
#include "agent/health/verdict.h"
#include "base/files.h"

namespace mgmt::agent::health {
namespace {

constexpr size_t kLongestSection = 2 << 20;

struct ToolSection {
  const char* file;
  const char* command;
};

// A tool that the node lacks is left out.
constexpr ToolSection kToolSections[] = {
    {"uname.txt", "uname -a"},
    {"nvidia-smi.txt", "nvidia-smi -q"},
    {"nvlink.txt", "nvidia-smi nvlink -s"},
    {"amd-smi-static.txt", "amd-smi static"},
    {"amd-smi-metric.txt", "amd-smi metric"},
    {"amd-smi-bad-pages.txt", "amd-smi bad-pages"},
    {"pci.txt", "lspci -nn"},
    {"nvme.txt", "nvme list"},
};

// Also reads /dev/kmsg, which gives one record at a time and tells of those that were overwritten.
std::string EndOfLog(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  lseek(file.get(), -static_cast<off_t>(kLongestSection), SEEK_END);
  std::string text;
  char buffer[16384];
  for (size_t reads = 0; reads < 1'000'000; ++reads) {
    const ssize_t count = read(file.get(), buffer, sizeof buffer);
    if (count < 0 && errno == EPIPE) continue;
    if (count <= 0) break;
    text.append(buffer, count);
    if (text.size() > 2 * kLongestSection) text.erase(0, kLongestSection);
  }
  return text;
}

std::string RdmaPorts(const std::string& sys_dir) {
  std::vector<std::filesystem::path> nics = FolderEntries(sys_dir + "/class/infiniband");
  std::ranges::sort(nics);
  std::string text;
  for (const std::filesystem::path& nic : nics) {
    for (const char* name : {"fw_ver", "ports/1/state", "ports/1/phys_state", "ports/1/rate",
                             "ports/1/counters/link_downed", "ports/1/counters/symbol_error"}) {
      const absl::StatusOr<std::string> value = ReadFile(nic / name, 4096);
      if (!value.ok()) continue;
      absl::StrAppend(&text, nic.filename().string(), " ", name, " ",
                      absl::StripAsciiWhitespace(*value), "\n");
    }
  }
  return text;
}

std::string ToolText(const DiagnosticSources& sources, const char* command,
                     const std::stop_token& stop) {
  std::vector<std::string> argv = absl::StrSplit(command, ' ');
  const auto tool = checks::FindTool(sources.order, sources.boundary.root_dir, argv[0]);
  if (!tool.ok()) return "";
  argv[0] = *tool;
  const absl::StatusOr<Output> output =
      checks::RunTool({.argv = argv, .timeout = absl::Seconds(25)}, stop, 2 * kLongestSection);
  return output.ok() ? output->out + output->err : absl::StrCat(output.status().message(), "\n");
}

// The short ones stay whole, and the others share what is left.
std::string JoinSections(const std::map<std::string, std::string>& sections, size_t limit) {
  std::multimap<size_t, std::string> by_size;
  for (const auto& [name, text] : sections) {
    if (!text.empty()) by_size.emplace(text.size(), name);
  }
  std::string joined;
  size_t left = by_size.size();
  for (const auto& [size, name] : by_size) {
    const size_t share = (limit - joined.size()) / left--;
    if (share <= name.size() + 2) continue;
    std::string text = sections.at(name);
    const size_t room = share - name.size() - 2;
    // At a line's end, so that no secret loses the word that gives it away.
    if (size > room) text.erase(0, text.find('\n', size - room));
    std::ranges::replace(text, '\0', ' ');
    absl::StrAppend(&joined, absl::string_view("\0", 1), name, "\n", text);
  }
  return joined;
}

}  // namespace

std::string CollectDiagnostics(const DiagnosticSources& sources, size_t limit,
                               const std::stop_token& stop) {
  const checks::Boundary& host = sources.boundary;
  std::map<std::string, std::string> sections = {
      {"agent.log", EndOfLog(sources.dir + "/agent.log")},
      {"slurmd.log", EndOfLog(sources.dir + "/slurmd.log")},
      {"hooks.log", EndOfLog(sources.run_dir + kHookLogFile)},
      {"kernel.log", EndOfLog(host.kernel_log)},
      {"findings.txt", sources.report.DebugString()},
      {"os-release.txt", EndOfLog(std::filesystem::path(host.root_dir) / "etc/os-release")},
      {"uptime.txt", ReadFile(host.proc_dir + "/uptime").value_or("")},
      {"meminfo.txt", ReadFile(host.proc_dir + "/meminfo").value_or("")},
      {"mdstat.txt", ReadFile(host.proc_dir + "/mdstat").value_or("")},
      {"rdma.txt", RdmaPorts(host.sys_dir)}};
  std::vector<ToolSection> tools(std::begin(kToolSections), std::end(kToolSections));
  if (sections["agent.log"].empty()) {
    tools.push_back({"agent.log", "journalctl --no-pager -o cat -n 5000 -u mgmt-agent"});
  }
  std::vector<std::jthread> threads;
  for (const ToolSection& tool : tools) {
    std::string* text = &sections[tool.file];
    threads.emplace_back([&, text, tool] { *text = ToolText(sources, tool.command, stop); });
  }
  threads.clear();
  return JoinSections(sections, limit);
}

}  // namespace mgmt::agent::health
