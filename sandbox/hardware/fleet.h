// The hardware under all machines. It belongs to hosts, and so outlives instances.
#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sandbox/cloud/emulator.h"
#include "sandbox/hardware/host.h"

namespace mgmt::hardware {

// Thread-safe.
class Fleet : public emulator::Hardware {
 public:
  // `shims` is as for ShowHardware.
  explicit Fleet(std::string shims) : shims_(std::move(shims)) {}

  absl::Status Break(const Fault& fault, const std::optional<emulator::Boot>& host,
                     const std::optional<emulator::Boot>& peer) override;
  void Mend(const std::optional<emulator::Boot>& host) override;

  // Fills `folder`, which must have nothing of an earlier boot.
  absl::Status PowerOn(const emulator::Boot& boot, const std::string& folder);
  // `freeze` stops or continues the machine's processes. It is not called after PowerOff.
  void Supervise(const emulator::Boot& boot, std::function<void(bool)> freeze);
  void PowerOff(const emulator::Boot& boot);

  // The id of the running instance that Slurm has under this name, if any.
  std::optional<std::string> InstanceOf(const std::string& node);

  // The reply to a tool's request, both as in shims/protocol.h.
  std::string Answer(const std::vector<std::string>& request);

  // Does systemctl's `verb`, and says whether the unit then runs. NOT_FOUND for a unit that is not
  // one of the host's hardware.
  absl::StatusOr<bool> ControlUnit(const std::string& host_key, const std::string& verb,
                                   const std::string& unit);

 private:
  // These need mutex_.
  Host& HostOf(const emulator::Boot& boot);
  absl::Status Refresh(Host& host) const;

  const std::string shims_;
  std::mutex mutex_;
  // Guarded by mutex_.
  Hosts hosts_;
  // The faults that wait for boots of a shape or an image. Guarded by mutex_.
  std::vector<Defect> waiting_;
};

}  // namespace mgmt::hardware
