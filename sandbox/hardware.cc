#include "sandbox/hardware.h"

#include <unistd.h>

#include "absl/strings/ascii.h"
#include "absl/strings/substitute.h"
#include "base/files.h"
#include "base/status.h"

namespace mgmt::sandbox {
namespace {

// Firmware and the kernel take the rest.
constexpr double kUsableMemory = 0.97;
constexpr int kFirstRenderDevice = 128;
constexpr size_t kMaxHostnameLength = 63;

constexpr char kGpuReport[] = R"(
GPU 0000000$0:01:00.0
    Product Architecture                  : Blackwell
    Minor Number                          : $0
    Platform Info
        Slot Number                       : $1
        Tray Index                        : $2
        Host ID                           : 1
        Peer Type                         : Switch Connected
)";

constexpr char kNvidiaSmi[] = R"(#!/bin/sh
if [ "$$*" != -q ]; then
  echo "the emulated nvidia-smi takes only -q" >&2
  exit 2
fi
cat <<'REPORT'

==============NVSMI LOG==============

Attached GPUs                             : $0
$1REPORT
)";

absl::Status WriteNvidiaSmi(int gpus, int tray, const std::string& folder) {
  std::string reports;
  for (int gpu = 0; gpu < gpus; ++gpu) reports += absl::Substitute(kGpuReport, gpu, tray + 1, tray);
  RETURN_IF_ERROR(MakeDirectories(folder));
  return WriteFile(folder + "/nvidia-smi", absl::Substitute(kNvidiaSmi, gpus, reports), 0755);
}

}  // namespace

absl::Status WriteHardware(const emulator::Boot& boot, const std::string& folder) {
  const bool amd = boot.gpu_vendor == "amd";
  RETURN_IF_ERROR(MakeDirectories(folder + (amd ? "/dev/dri" : "/dev")));
  for (int gpu = 0; gpu < boot.gpus; ++gpu) {
    const std::string path =
        amd ? absl::StrCat(folder, "/dev/dri/renderD", kFirstRenderDevice + gpu)
            : absl::StrCat(folder, "/dev/nvidia", gpu);
    // Slurm sets CUDA_VISIBLE_DEVICES only for character devices.
    if (symlink("/dev/null", path.c_str()) != 0) return SystemError("cannot create " + path);
  }
  if (boot.tray) RETURN_IF_ERROR(WriteNvidiaSmi(boot.gpus, *boot.tray, folder + "/bin"));
  RETURN_IF_ERROR(
      WriteFile(folder + "/serial", (boot.serial.empty() ? "Not Specified" : boot.serial) + "\n"));
  const auto kilobytes = static_cast<int64_t>(boot.memory_gb * kUsableMemory * (1 << 20));
  return WriteFile(folder + "/meminfo", absl::StrCat("MemTotal:       ", kilobytes, " kB\n"));
}

std::string HostnameOf(const std::string& display_name) {
  std::string name = display_name.substr(0, kMaxHostnameLength);
  for (char& c : name) {
    if (!absl::ascii_isalnum(c)) c = '-';
  }
  return name.empty() ? "instance" : name;
}

}  // namespace mgmt::sandbox
