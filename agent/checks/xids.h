// What the kernel's messages say about GPUs and NICs.
#pragma once

#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "agent/checks/probes.h"

namespace mgmt::agent::checks {

// A warning ends after this long without a repeat.
inline constexpr double kWarningsLastSeconds = 24 * 60 * 60;

// Stands in for records that were overwritten before they were read.
inline constexpr char kLogOverran[] = "mgmt: some records are lost";

struct KernelEvent {
  Part part = Part::kGpus;
  // A PCI address, or the name of an interface whose link went down.
  std::string device;
  // As NVIDIA's catalogue has it. It quotes nothing that a user can choose.
  v1::Finding finding;
  // Whether it takes back the device's earlier events of that code.
  bool withdraws = false;
  // When it last happened.
  double uptime = 0;
};

// Nothing for a message about something else.
std::optional<KernelEvent> ParseKernelMessage(absl::string_view text);

// The event's finding after the order's `xids`, or nothing where they ignore it.
std::optional<v1::Finding> SiteFinding(const KernelEvent& event, const v1::HealthOrder& order);

}  // namespace mgmt::agent::checks
