// amd-smi, rocminfo and the ROCm Validation Suite.
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "sandbox/hardware/tools.h"

namespace mgmt::hardware {
namespace {

Printed ResetAmdGpus(Call& call) {
  Host& host = call.host;
  if (!call.Has("-G") || !call.Has("-g")) {
    return Failure(2, "amd-smi reset: error: --gpureset and --gpu are required");
  }
  if (!call.IsRoot()) return Failure(1, "PermissionError: Command requires elevation");
  Printed printed;
  if (const Defect* slow = host.Find("slow-reset")) printed.takes = slow->Seconds();
  for (const int gpu : host.Gpus()) {
    const std::string prefix = absl::StrCat("amdgpu ", host.model.GpuAddress(gpu), ": amdgpu: ");
    host.LogToKernel(prefix + "GPU reset begin!");
    host.LogToKernel(prefix + "GPU reset(1) succeeded!");
    absl::StrAppend(&printed.out, "GPU: ", gpu, "\n    GPU_RESET: Successfully reset GPU\n\n");
  }
  host.Restart(Until::kReset);
  return printed;
}

Printed AmdSmi(Call& call) {
  const Host& host = call.host;
  const std::string command = call.operands.size() == 1 ? call.operands[0] : "";
  if (command == "reset") return ResetAmdGpus(call);
  if (!call.Has("--json") || (command != "list" && command != "metric" && command != "bad-pages")) {
    return Failure(2, "amd-smi: only reset, and list, metric and bad-pages in JSON, are emulated");
  }
  nlohmann::ordered_json all = nlohmann::ordered_json::array();
  for (const int gpu : host.Gpus()) {
    if (host.Has("gpu-bus", gpu)) continue;
    nlohmann::ordered_json one = {{"gpu", all.size()}};
    if (command == "list") {
      one["bdf"] = host.model.GpuAddress(gpu);
      one["uuid"] = host.GpuUuid(gpu);
    } else if (command == "bad-pages") {
      one["retired"] = one["pending"] = one["un_res"] = "No bad pages found.";
      if (host.Has("bad-pages", gpu)) {
        one["pending"] = {{"page_address", 258'588}, {"page_size", 4096}, {"status", "PENDING"}};
      }
    }
    if (command == "metric" && (call.Has("-P") || !call.Has("-e"))) {
      one["pcie"] = {{"width", host.PcieWidth(gpu)},
                     {"speed", {{"value", 32}, {"unit", "GT/s"}}},
                     {"replay_count", 0}};
    }
    if (command == "metric" && (call.Has("-e") || !call.Has("-P"))) {
      const Defect* ecc = host.Find("ecc", gpu);
      const int errors = ecc != nullptr ? static_cast<int>(ecc->Number("errors", 8)) : 0;
      one["ecc"] = {{"total_correctable_count", 0}, {"total_uncorrectable_count", errors}};
    }
    all.push_back(one);
  }
  return {all.dump(4) + "\n"};
}

Printed RocmInfo(Call& call) {
  const Host& host = call.host;
  std::string text = "\x1b[37mROCk module version 6.10.5 is loaded\x1b[0m\n";
  if (!host.CanCompute()) {
    return {text + "hsa api call failure\nCall returned HSA_STATUS_ERROR_OUT_OF_RESOURCES\n", "",
            8};
  }
  text +=
      "=====================\nHSA System Attributes\n=====================\n"
      "Runtime Version:         1.14\n\n==========\nHSA Agents\n==========\n";
  int agent = 0;
  for (const int gpu : host.Gpus()) {
    absl::StrAppendFormat(&text, R"(*******
Agent %d
*******
  Name:                    %s
  Uuid:                    GPU-%s
  Marketing Name:          %s
  Vendor Name:             AMD
  Feature:                 KERNEL_DISPATCH
  Profile:                 BASE_PROFILE
  Queue Type:              MULTI
  Device Type:             GPU
  Chip ID:                 %d(0x%x)
  BDFID:                   %d
  Wavefront Size:          64(0x40)
  Workgroup Max Size:      1024(0x400)
)",
                          ++agent, host.model.gpu->architecture, host.GpuUuid(gpu).substr(0, 8),
                          host.model.gpu->product, host.model.gpu->pci_device,
                          host.model.gpu->pci_device, GpuBus(gpu) << 8);
  }
  return {text + "*** Done ***             \n"};
}

// The value of a key in the configuration of one action.
std::string ActionValue(const std::string& config, const std::string& key) {
  for (absl::string_view line : absl::StrSplit(config, '\n')) {
    line = absl::StripAsciiWhitespace(absl::StripPrefix(absl::StripAsciiWhitespace(line), "-"));
    if (absl::ConsumePrefix(&line, key + ":")) return std::string(absl::StripAsciiWhitespace(line));
  }
  return "";
}

Printed Rvs(Call& call) {
  Host& host = call.host;
  const std::string& config = call.request[kFileWord];
  const std::string module = ActionValue(config, "module");
  const std::string action = ActionValue(config, "name");
  if (!absl::StrContains(config, "actions:") || action.empty() ||
      ActionValue(config, "device").empty() || module != "gst") {
    return Failure(
        1, "RVS-ERROR [CLI] only an action with a name, a device and the module gst is emulated");
  }
  if (!host.CanCompute()) return Failure(1, "RVS-ERROR [CLI] No supported GPUs available.");
  Printed printed;
  const auto result = [&](const std::string& line) {
    absl::StrAppendFormat(&printed.out, "[RESULT] [%.6f] %s\n", host.Uptime(), line);
  };
  result("Action name :" + action);
  result("Module name :" + module);
  for (const int gpu : host.Gpus()) {
    const std::string prefix = absl::StrCat("[", action, "] [GPU:: ", 28'851 + gpu, "] ");
    if (ActionValue(config, "self_check") == "true" && host.Has("corruption", gpu)) {
      result(prefix + "self-check error 0.125000");
    }
    const bool hot = host.Has("burn", gpu);
    const double target = std::atof(ActionValue(config, "target_stress").c_str());
    result(absl::StrFormat("%sGFLOPS %.0f Target GFLOPS: %.0f met: %s", prefix,
                           host.Measure(target * (hot ? 0.5 : 1.2)), target,
                           hot ? "FALSE" : "TRUE"));
  }
  return printed;
}

}  // namespace

std::vector<Tool> AmdTools() {
  const auto amd = [](const Model& model) { return model.amd(); };
  return {{"amd-smi", amd, "--json -g,--gpu= -G,--gpureset -P,--pcie -e,--ecc", AmdSmi},
          {"rocminfo", amd, "", RocmInfo},
          {"rvs", amd, "-c,--config= -d,--debugLevel=", Rvs}};
}

}  // namespace mgmt::hardware
