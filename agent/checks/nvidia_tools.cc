// The checks that NVIDIA's own programs make.
#include <sched.h>

#include <algorithm>
#include <thread>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "agent/checks/probes.h"

namespace mgmt::agent::checks {
namespace {

// Reasons that healthy nodes give, or that another check judges by the shape and the site's
// settings. IMEX is down whenever no job has a domain, any busy GPU meets its power limit, and a
// link that was never wired counts as down.
constexpr const char* kIgnoredReasons[] = {"imex", "power violation", "is currently down", "xid "};

// dcgmi cuts a reason into pieces at its spaces, and keeps them beside the state.
void CollectReasons(const nlohmann::json& node, const std::string& state, int depth,
                    std::vector<std::string>& reasons) {
  if (!node.is_structured() || depth > 16) return;
  const nlohmann::json& pieces = At(node, {"overflow"});
  if (TextOf(At(node, {"value"})) == state && pieces.is_array()) {
    std::string& reason = reasons.emplace_back();
    for (const nlohmann::json& piece : pieces) absl::StrAppend(&reason, TextOf(piece), " ");
  }
  for (const nlohmann::json& child : node) CollectReasons(child, state, depth + 1, reasons);
}

// Each job step has a slurmstepd that calls itself "slurmstepd: [JOB.STEP]".
bool HasJobs(const Boundary& boundary) {
  return absl::c_any_of(NamesIn(boundary.proc_dir), [&](const std::string& pid) {
    const std::string dir = absl::StrCat(boundary.proc_dir, "/", pid);
    if (ReadValue(dir + "/comm") != "slurmstepd") return false;
    const std::string title = ReadValue(dir + "/cmdline");
    const size_t job = title.find('[');
    return job != std::string::npos && absl::ascii_isdigit(title[job + 1]);
  });
}

// Keeps this thread and its children on the CPUs of a list such as 0-55,112-167.
void StayOn(const std::string& list) {
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  for (absl::string_view range : absl::StrSplit(list, ',')) {
    const std::vector<absl::string_view> ends = absl::StrSplit(range, '-');
    unsigned first = 0, last = 0;
    if (!absl::SimpleAtoi(ends.front(), &first) || !absl::SimpleAtoi(ends.back(), &last)) return;
    for (unsigned cpu = first; cpu <= last && cpu < CPU_SETSIZE; ++cpu) CPU_SET(cpu, &cpus);
  }
  sched_setaffinity(0, sizeof cpus, &cpus);
}

// In GB/s. Each row has a size and a rate.
std::vector<double> CopyRates(const std::string& output) {
  std::vector<double> rates;
  for (absl::string_view line : absl::StrSplit(output, '\n')) {
    const std::vector<absl::string_view> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
    int64_t size = 0;
    double rate = 0;
    if (words.size() == 2 && absl::SimpleAtoi(words[0], &size) &&
        absl::SimpleAtod(words[1], &rate)) {
      rates.push_back(rate);
    }
  }
  if (absl::StrContains(output, "(MB/s)")) {
    for (double& rate : rates) rate /= 1000;
  }
  return rates;
}

}  // namespace

Findings CheckDcgm(const Host& host) {
  const auto ask = [&] { return host.Tool({"dcgmi", "health", "-c", "-j"}); };
  absl::StatusOr<Output> output = ask();
  if (output.ok() && absl::StrContains(output->out + output->err, "watches not enabled")) {
    output = host.Tool({"dcgmi", "health", "-s", "a"});
    if (output.ok() && output->exit_code == 0) output = ask();
  }
  if (!output.ok()) return {ToolTrouble("dcgm", output.status())};
  if (absl::StrContains(output->out + output->err, "establish a connection")) {
    return {Found("dcgm", "no-tool", kWarning,
                  "DCGM does not run; start nvidia-dcgm, or add dcgm to health.skip")};
  }
  const nlohmann::json answer = ParseJson(output->out);
  const std::string state = TextOf(At(answer, {"body", "Overall Health", "value"}));
  if (state == "Healthy") return {};
  if (state != "Warning" && state != "Failure") return {NotUnderstood("dcgm", "dcgmi", *output)};
  std::vector<std::string> reasons;
  CollectReasons(answer, state, 0, reasons);
  if (reasons.empty()) return {Found("dcgm", "warning", kWarning, "DCGM says " + state)};
  std::erase_if(reasons, [](const std::string& reason) {
    const std::string text = absl::AsciiStrToLower(reason);
    return absl::c_any_of(kIgnoredReasons,
                          [&](const char* words) { return absl::StrContains(text, words); });
  });
  if (reasons.empty()) return {};
  return {Found("dcgm", absl::AsciiStrToLower(state), state == "Failure" ? kNeedsReboot : kWarning,
                absl::StrCat("DCGM: ", absl::StripAsciiWhitespace(reasons.front())))};
}

Findings CheckGpuBandwidth(const Host& host) {
  constexpr char kCheck[] = "gpu_bandwidth";
  const double least = host.order.expected().pcie_gb_per_s();
  const std::vector<std::string> gpus = GpusOnBus(host.boundary, "nvidia");
  if (gpus.empty()) return {Found(kCheck, "unreadable", kWarning, "there is no GPU to measure")};
  Findings findings;
  for (size_t index = 0; index < gpus.size(); ++index) {
    if (HasJobs(host.boundary)) {
      findings.push_back(
          Found(kCheck, "busy", kWarning, "not measured, because a job was running"));
      break;
    }
    absl::StatusOr<Output> output;
    std::thread([&] {
      StayOn(ReadValue(PciFolder(host.boundary, gpus[index]) + "/local_cpulist"));
      output =
          host.run({.argv = {"bandwidthTest", absl::StrCat("--device=", index), "--htod", "--dtoh"},
                    .env = {{"CUDA_DEVICE_ORDER", "PCI_BUS_ID"}, {"CUDA_VISIBLE_DEVICES", ""}},
                    .timeout = absl::Seconds(host.boundary.tool_seconds)});
    }).join();
    if (!output.ok()) return {ToolTrouble(kCheck, output.status(), Settling(kNeedsReboot))};
    const std::vector<double> rates = CopyRates(output->out);
    if (output->exit_code != 0 || rates.size() != 2) {
      return {NotUnderstood(kCheck, "bandwidthTest", *output, Settling(kDrain))};
    }
    if (rates[0] >= least && rates[1] >= least) continue;
    findings.push_back(
        Found(kCheck, "slow", kBadHardware,
              absl::StrCat("GPU ", gpus[index], " copies less than ", least, " GB/s")));
  }
  return findings;
}

}  // namespace mgmt::agent::checks
