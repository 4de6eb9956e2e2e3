// nvidia-smi, dcgmi, nvidia-imex-ctl, gpu-fryer and CUDA's bandwidthTest.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "sandbox/hardware/tools.h"

namespace mgmt::hardware {
namespace {

std::string GpuTitle(const Host& host, size_t index, int gpu) {
  return absl::StrFormat("GPU %d: %s (UUID: GPU-%s)\n", index, host.model.gpu->product,
                         host.GpuUuid(gpu));
}

std::string LongAddress(int gpu) { return absl::StrFormat("00000000:%02X:00.0", GpuBus(gpu)); }

std::string QueryReport(const Host& host, size_t index, int gpu) {
  std::string text = absl::StrCat("GPU ", LongAddress(gpu), "\n");
  const auto add = [&](int depth, const std::string& name, const absl::AlphaNum& value = "") {
    const std::string label = std::string(4UL * depth, ' ') + name;
    text += value.size() == 0 ? label + "\n" : absl::StrFormat("%-42s: %s\n", label, value.Piece());
  };
  const auto yes = [&](const char* defect) { return host.Has(defect, gpu) ? "Yes" : "No"; };
  const std::optional<int>& tray = host.boot.tray;
  const Defect* ecc = host.Find("ecc", gpu);
  add(1, "Product Name", host.model.gpu->product);
  add(1, "Product Architecture", host.model.gpu->architecture);
  add(1, "GPU UUID", "GPU-" + host.GpuUuid(gpu));
  add(1, "Minor Number", index);
  add(1, "Platform Info");
  add(2, "Slot Number", tray ? absl::StrCat(*tray + 1) : "N/A");
  add(2, "Tray Index", tray ? absl::StrCat(*tray) : "N/A");
  add(1, "PCI");
  add(2, "Bus Id", LongAddress(gpu));
  add(2, "GPU Link Info");
  add(3, "Link Width");
  add(4, "Max", "16x");
  add(4, "Current", absl::StrCat(host.PcieWidth(gpu), "x"));
  add(1, "ECC Errors");
  add(2, "Volatile");
  add(3, "DRAM Uncorrectable", ecc != nullptr ? ecc->Number("errors", 8) : 0);
  add(1, "Remapped Rows");
  add(2, "Pending", yes("row-remap"));
  add(2, "Remapping Failure Occurred", yes("row-remap-failure"));
  const bool registers = host.model.registers();
  add(1, "Fabric");
  add(2, "State", !registers ? "N/A" : host.FabricIsUp() ? "Completed" : "In Progress");
  add(2, "Status", registers && host.FabricIsUp() ? "Success" : "N/A");
  return text + "\n";
}

std::string LinkReport(const Host& host, int gpu) {
  const GpuModel& model = *host.model.gpu;
  std::string text;
  for (int link = 0; link < model.nvlinks; ++link) {
    const bool down = host.Has("nvlink", gpu) && link == model.nvlinks - 1;
    absl::StrAppend(&text, "\t Link ", link, ": ",
                    down ? "<inactive>" : absl::StrCat(model.nvlink_gb_per_s, " GB/s"), "\n");
  }
  return text;
}

Printed ResetNvidiaGpus(Call& call, const std::vector<int>& gpus) {
  Host& host = call.host;
  if (!call.IsRoot()) return {"Insufficient Permissions\n", "", 4};
  if (host.Has("gpu-bus")) return {"Unable to reset the GPUs: GPU is lost\n", "", 15};
  if (!host.run.active_units.empty()) {
    return {absl::StrCat("The following GPUs could not be reset:\n  GPU ", LongAddress(gpus[0]),
                         ": In use by another client\n"),
            "", 255};
  }
  Printed printed;
  if (const Defect* slow = host.Find("slow-reset")) printed.takes = slow->Seconds();
  host.Restart(Until::kReset);
  for (const int gpu : gpus) {
    absl::StrAppend(&printed.out, "GPU ", LongAddress(gpu), " was successfully reset.\n");
  }
  printed.out += "All done.\n";
  return printed;
}

Printed NvidiaSmi(Call& call) {
  const Host& host = call.host;
  const bool links = call.operands == Words{"nvlink"};
  if (links != call.Has("-s") || (!links && !call.operands.empty()) ||
      links + call.Has("-q") + call.Has("-L") + call.Has("-r") > 1) {
    return {"Invalid combination of input arguments. Please run 'nvidia-smi -h' for help.\n", "",
            2};
  }
  const std::vector<int> gpus = host.Gpus();
  const double only = call.Number("-i", 0);
  if (only < 0 || only >= static_cast<double>(gpus.size()))
    return {"No devices were found\n", "", 6};
  if (call.Has("-r")) return ResetNvidiaGpus(call, gpus);
  Printed printed;
  if (call.Has("-q")) {
    printed.out =
        absl::StrFormat("\n==============NVSMI LOG==============\n\n%-42s: %s\n\n%-42s: %d\n",
                        "Driver Version", "570.86.15", "Attached GPUs", gpus.size());
  }
  for (size_t index = 0; index < gpus.size(); ++index) {
    const int gpu = gpus[index];
    if (call.Has("-i") && index != static_cast<size_t>(only)) continue;
    if (host.Has("gpu-bus", gpu)) {
      absl::StrAppend(&printed.out, "Unable to determine the device handle for GPU", index, ": ",
                      host.model.GpuAddress(gpu), ": Unknown Error\n");
      printed.exit_code = 255;
    } else {
      printed.out += call.Has("-q") ? QueryReport(host, index, gpu) : GpuTitle(host, index, gpu);
      if (links) printed.out += LinkReport(host, gpu);
    }
  }
  return printed;
}

Printed DcgmHealth(Call& call) {
  Host& host = call.host;
  if (call.Has("-s")) {
    host.run.dcgm_watches = true;
    return {"Health monitor systems set successfully.\n"};
  }
  if (!call.Has("-c") || !call.Has("-j"))
    return Failure(2, "dcgmi: only -s and -c -j are emulated");
  if (!host.run.dcgm_watches) {
    return {"Error: Health watches not enabled. Please enable watches. \n", "", 253};
  }
  nlohmann::json report = {{"header", {"Health Monitor Report"}}};
  nlohmann::json& body = report["body"];
  body["Overall Health"]["value"] = host.Has("dcgm") ? "Failure" : "Healthy";
  for (const int gpu : host.Gpus()) {
    if (!host.Has("dcgm", gpu)) continue;
    nlohmann::json& entity = body["GPU"]["children"][absl::StrCat(gpu)];
    entity["value"] = "Failure";
    entity["children"]["Errors"]["children"]["InfoROM system"] = {
        {"value", "Failure"},
        {"overflow",
         {absl::StrCat("A corrupt InfoROM has been detected in GPU ", gpu, "."),
          "Flash the InfoROM to clear this corruption."}}};
  }
  return {report.dump(1, '\t') + "\n"};
}

Printed DcgmDiag(Call& call) {
  struct Test {
    const char* name;
    const char* title;
    const char* category;
    const char* defect;
    const char* warning;
  };
  constexpr Test kTests[] = {
      {"memory", "GPU Memory", "Hardware", "ecc", "A memory mismatch was detected on GPU "},
      {"diagnostic", "Diagnostic", "Hardware", "corruption",
       "Found 12 faulty memory elements on GPU "},
      {"targeted_stress", "Targeted Stress", "Stress", "burn",
       "Max stress level did not reach the desired stress level for GPU "}};
  const Host& host = call.host;
  if (!call.Has("-r") || !call.Has("-j")) return Failure(2, "dcgmi: only -r TESTS -j is emulated");
  std::map<std::string, nlohmann::json> categories;
  Printed printed;
  for (const absl::string_view name : absl::StrSplit(call.Text("-r"), ',')) {
    const Test* test = std::ranges::find(kTests, name, &Test::name);
    if (test == std::end(kTests)) return Failure(2, absl::StrCat("dcgmi: no emulated test ", name));
    nlohmann::json results;
    for (const int gpu : host.Gpus()) {
      nlohmann::json result = {{"gpu_id", absl::StrCat(gpu)}, {"status", "Pass"}};
      if (host.Has(test->defect, gpu) || !host.CanCompute()) {
        result["status"] = "Fail";
        result["warnings"][0]["warning"] = absl::StrCat(
            host.CanCompute() ? test->warning : "Unable to initialize CUDA for GPU ", gpu);
        printed.exit_code = 226;
      }
      results.push_back(result);
    }
    categories[test->category].push_back({{"name", test->title}, {"results", results}});
  }
  nlohmann::json report = {{"version", "3.3.9"}};
  for (const auto& [category, tests] : categories) {
    report["DCGM GPU Diagnostic"]["test_categories"].push_back(
        {{"category", category}, {"tests", tests}});
  }
  printed.out = report.dump(1, '\t') + "\n";
  return printed;
}

Printed Dcgmi(Call& call) {
  if (!call.host.run.active_units.contains("nvidia-dcgm")) {
    return {
        "Error: unable to establish a connection to the specified host: localhost\n"
        "Error: Unable to connect to host engine. Host engine connection invalid/disconnected.\n",
        "", 255};
  }
  if (call.operands == Words{"health"}) return DcgmHealth(call);
  if (call.operands == Words{"diag"}) return DcgmDiag(call);
  return Failure(2, "dcgmi: only health and diag are emulated");
}

Printed ImexControl(Call& call) {
  if (call.host.run.active_units.contains("nvidia-imex")) return {"READY\n"};
  return Failure(1, "Failed to connect to the IMEX service");
}

Printed GpuFryer(Call& call) {
  Host& host = call.host;
  if (call.operands.size() > 1 ||
      (!call.operands.empty() && !std::ranges::all_of(call.operands[0], absl::ascii_isdigit))) {
    return Failure(2, "error: invalid value for '[DURATION_SECS]'");
  }
  if (!host.CanCompute()) return Failure(1, "Error: DriverError(CUDA_ERROR_SYSTEM_NOT_READY)");
  Printed printed;
  std::string reasons;
  for (const int gpu : host.Gpus()) {
    const bool hot = host.Has("burn", gpu);
    const double flops = host.Measure(hot ? 28'000 : 51'400);
    absl::StrAppendFormat(&printed.out,
                          "GPU #%d: %6.0f Gflops/s (min: %.2f, max: %.2f, dev: %.2f)\n"
                          "         Temperature: %.2f°C (min: 47.00, max: %.2f)\n"
                          "         Throttling HW: false, Thermal SW: %s, Thermal HW: false\n",
                          gpu, flops, flops * 0.98, flops * 1.004, flops, hot ? 86.4 : 48.8,
                          hot ? 90.0 : 50.0, hot ? "true" : "false");
    if (!hot) continue;
    absl::StrAppend(&reasons, "  - GPU ", gpu,
                    " - GPU is throttled. Check the throttling reasons and temperatures\n");
  }
  absl::StrAppend(&printed.out,
                  reasons.empty() ? "All GPUs seem healthy\n"
                                  : "Some GPUs are not healthy. Reasons:\n" + reasons,
                  "Freeing GPUs...\n");
  printed.exit_code = reasons.empty() ? 0 : 1;
  return printed;
}

Printed BandwidthTest(Call& call) {
  Host& host = call.host;
  const std::vector<int> gpus = host.Gpus();
  const double index = call.Number("--device", 0);
  if (!host.CanCompute() || index < 0 || index >= static_cast<double>(gpus.size())) {
    return {"cudaGetDeviceProperties returned 802\n-> system not yet initialized\n", "", 1};
  }
  const int gpu = gpus[static_cast<size_t>(index)];
  const double speed =
      (host.model.tray() ? 210 : 55.2 * host.PcieWidth(gpu) / 16) * host.Speed("slow-pcie", gpu);
  std::string text = absl::StrCat("[CUDA Bandwidth Test] - Starting...\nRunning on...\n\n Device ",
                                  index, ": ", host.model.gpu->product, "\n Quick Mode\n\n");
  for (const auto& [flag, way] :
       {std::pair{"--htod", "Host to Device"}, {"--dtoh", "Device to Host"}}) {
    if (!call.Has(flag) && (call.Has("--htod") || call.Has("--dtoh"))) continue;
    absl::StrAppendFormat(&text,
                          " %s Bandwidth, 1 Device(s)\n PINNED Memory Transfers\n"
                          "   Transfer Size (Bytes)\tBandwidth(GB/s)\n   32000000\t\t\t%.1f\n\n",
                          way, host.Measure(speed));
  }
  return {text + "Result = PASS\n"};
}

}  // namespace

std::vector<Tool> NvidiaTools() {
  const auto nvidia = [](const Model& model) { return model.nvidia(); };
  return {{"nvidia-smi", nvidia, "-q,--query -L,--list-gpus -r,--gpu-reset -i,--id= -s,--status",
           NvidiaSmi},
          {"dcgmi", nvidia, "-c,--check -s,--set= -j,--json -r,--run= -p,--parameters=", Dcgmi},
          {"nvidia-imex-ctl", [](const Model& model) { return model.tray(); }, "-q", ImexControl},
          {"gpu-fryer", nvidia,
           "--nvml-lib-path= --tolerate-software-throttling --use-fp32 --use-bf16", GpuFryer},
          {"bandwidthTest", nvidia, "--device,-device= --htod,-htod --dtoh,-dtoh", BandwidthTest}};
}

}  // namespace mgmt::hardware
