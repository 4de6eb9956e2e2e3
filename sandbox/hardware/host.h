// One host's hardware: what is wrong with it, and what it remembers since it was powered on.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "sandbox/cloud/faults.h"
#include "sandbox/hardware/models.h"

namespace mgmt::hardware {

using emulator::Fault;

// What mends a defect. Each also mends those before it.
enum class Until { kService, kReset, kReboot, kNever };

struct Defect : Fault {
  Until until = Until::kNever;
};

inline constexpr int kAnyPart = -1;

struct Host {
  // Of its last instance.
  emulator::Boot boot;
  Model model;
  std::vector<Defect> defects;

  // All of this begins anew with each boot.
  struct Run {
    // Empty while the host is off.
    std::string folder;
    std::string boot_id;
    absl::Time began;
    // What Slurm calls it, once that is known.
    std::string node;
    // What `folder` holds, by relative path.
    std::map<std::string, std::string> files;
    // Seconds since the boot, and text.
    std::vector<std::pair<double, std::string>> kernel_log;
    std::vector<std::pair<double, std::string>> supplicant_log;
    std::set<std::string> active_units;
    bool dcgm_watches = false;
    // The ports on which a server of perftest waits, with its NIC.
    std::map<std::string, int> listeners;
    int measurements = 0;
    // Stops or continues all its processes.
    std::function<void(bool)> freeze;
    bool frozen = false;
  } run;

  // The defect of that name, on the GPU, NIC or drive with this index. Null for none.
  const Defect* Find(absl::string_view name, int part = kAnyPart) const;
  bool Has(absl::string_view name, int part = kAnyPart) const {
    return Find(name, part) != nullptr;
  }
  // What a `tool` fault makes it do. Empty for none.
  std::string Tampering(const std::string& tool) const;
  // The share of its speed that a defect leaves.
  double Speed(absl::string_view name, int part = kAnyPart) const;

  // The GPUs that the driver found, by their places on the board.
  std::vector<int> Gpus() const;
  std::string GpuUuid(int gpu) const;
  int PcieWidth(int gpu) const;
  bool FabricIsUp() const;
  // Whether a program can compute on all its GPUs.
  bool CanCompute() const;
  double Uptime() const;
  // `value`, off by a little that is the host's own and a little that differs each time.
  double Measure(double value);

  void LogToKernel(const std::string& text);
  // Logs what the kernel or a daemon says when the defect appears.
  void Announce(const Defect& defect);
  // Drops the defects that `remedy` mends. The GPUs' others show themselves again.
  void Restart(Until remedy);
};

// By serial number, or for a virtual machine by instance.
using Hosts = std::map<std::string, Host>;

// The running host with this name in Slurm, display name or address. Null for none.
Host* FindHost(Hosts& hosts, const std::string& name);

// The share of its speed that the slowest link between any two of `group` has.
double LinkSpeed(const Hosts& hosts, const std::vector<Host*>& group);

// The host itself, its rack or its rail, by the `level` of a slow link.
std::string PlaceOf(const emulator::Boot& boot, const std::string& level);

}  // namespace mgmt::hardware
