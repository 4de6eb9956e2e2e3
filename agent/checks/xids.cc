#include "agent/checks/xids.h"

#include <charconv>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "agent/checks/kernel_log.h"

namespace mgmt::agent::checks {
namespace {

struct XidClass {
  int xid;
  Verdict verdict;
  const char* meaning;
};

// Every Xid for which the catalogue asks for a reset or a reboot, and the common rest.
constexpr XidClass kXidClasses[] = {
    {13, kWarning, "an application's exception"},
    {31, kWarning, "an application's page fault"},
    {43, kWarning, "an application was stopped"},
    {45, kWarning, "work was cleared away"},
    {46, Fatal(kBadGpu), "it stopped processing"},
    {48, Fatal(kBadGpu), "a double-bit memory error"},
    {54, kBadHardware, "its auxiliary power is not connected"},
    {62, Fatal(kBadGpu), "a micro-controller has halted"},
    {63, kWarning, "memory is to be remapped"},
    {64, kBadGpu, "memory could not be remapped"},
    {74, kBadGpu, "an NVLink error"},
    {79, Fatal(kBadHardware), "it has fallen off the bus"},
    {92, kWarning, "many single-bit memory errors"},
    {94, kWarning, "a contained memory error"},
    {95, Fatal(kBadGpu), "an uncontained memory error"},
    {109, kNeedsReset, "a context switch timed out"},
    {110, kBadGpu, "a security fault"},
    {119, Fatal(kBadGpu), "its system processor does not answer"},
    {120, Fatal(kBadGpu), "an error of its system processor"},
    {136, kBadGpu, "a link failed to train"},
    {140, Fatal(kBadGpu), "an unrecovered memory error"},
    {143, Fatal(kBadGpu), "it failed to start"},
    {151, kNeedsReboot, "a key could not be rotated"},
    {155, kNeedsReset, "software took an NVLink down"},
    {156, kBadGpu, "a part of it is to be retired"},
    {158, Fatal(kBadGpu), "a fatal timeout"},
    {159, kNeedsReset, "an error on its link to the CPU"},
};

// The actions that Xid 154 may end with.
constexpr std::pair<const char*, Verdict> kRecoveryActions[] = {
    {"(Node Reboot Required)", Fatal(kBadHardware)},
    {"(GPU Reset Required)", Fatal(kBadGpu)},
    {"(Drain and Reset)", kBadGpu},
    {"(Drain P2P)", kNeedsReset},
};

struct AmdMessage {
  const char* start;
  const char* also;
  const char* code;
  Verdict verdict;
  const char* meaning;
};

// The driver resets a GPU by itself when an application hangs it.
constexpr AmdMessage kAmdMessages[] = {
    {"GPU reset begin", "", "amd-reset", kWarning, "was reset by its driver"},
    {"GPU reset(", "failed", "amd-reset-failed", Fatal(kBadHardware), "could not be reset"},
    {"ASIC reset failed", "", "amd-reset-failed", Fatal(kBadHardware), "could not be reset"},
    {"device lost from bus", "", "amd-lost", Fatal(kBadHardware), "has fallen off the bus"},
    {"", "uncorrectable hardware error", "amd-ras", Fatal(kBadHardware),
     "had an uncorrectable error"},
};

// Takes a run of these characters from the front.
absl::string_view TakeRun(absl::string_view& text, absl::string_view characters) {
  const absl::string_view run = text.substr(0, text.find_first_not_of(characters));
  text.remove_prefix(run.size());
  return run;
}

constexpr char kDigits[] = "0123456789";
constexpr char kAddressCharacters[] = "0123456789abcdefABCDEF:.";

KernelEvent GpuEvent(absl::string_view device, const std::string& code, const Verdict& verdict,
                     absl::string_view message) {
  return {.device = std::string(device), .finding = Found("xid", code, verdict, message)};
}

// The catalogue ignores two causes of a lost link. `end` is like " XC0 i0 Link 04 (0x026485c6 ...".
bool IsHarmlessLinkLoss(absl::string_view end) {
  const size_t start = end.find("0x");
  uint32_t interrupt = 0;
  if (start == absl::string_view::npos) return false;
  std::from_chars(end.data() + start + 2, end.data() + end.size(), interrupt, 16);
  const uint32_t cause = interrupt >> 20 & 0x3f;
  return cause == 0x26 || cause == 0x28;
}

// A process's name may come early in `details`, so only its end is believed.
KernelEvent ClassXid(absl::string_view device, int xid, absl::string_view details) {
  const auto event = [&](const Verdict& verdict, absl::string_view meaning) {
    return GpuEvent(
        device, absl::StrCat(xid), verdict,
        absl::StrCat("Xid ", xid, " on GPU ", device, meaning.empty() ? "" : ": ", meaning));
  };
  if (xid >= 144 && xid <= 150) {
    const absl::string_view before = details.substr(0, details.rfind(" XC"));
    return absl::EndsWith(absl::StripTrailingAsciiWhitespace(before), " Fatal") &&
                   !(xid == 149 && IsHarmlessLinkLoss(details.substr(before.size())))
               ? event(Fatal(kBadGpu), "a fatal NVLink error")
               : event(kWarning, "an NVLink error that is not fatal");
  }
  if (xid == 154) {
    for (const auto& [action, verdict] : kRecoveryActions) {
      if (absl::EndsWith(details, action)) return event(verdict, absl::StrCat("recovery ", action));
    }
    KernelEvent other = event(kWarning, "its recovery action has changed");
    other.withdraws = absl::EndsWith(details, "(None)");
    return other;
  }
  for (const XidClass& known : kXidClasses) {
    if (known.xid == xid) return event(known.verdict, known.meaning);
  }
  return event(kWarning, "");
}

// `text` goes on as "0000:9b:00): 119, ...", or with MIG as "0000:9b:00 GPU-I:05 GPU-CI:00): 94".
std::optional<KernelEvent> ParseXid(absl::string_view text, bool of_switch) {
  const absl::string_view device = TakeRun(text, kAddressCharacters);
  if (absl::ConsumePrefix(&text, " GPU-I:")) TakeRun(text, " GPUCI-:0123456789");
  int xid = 0;
  if (device.size() > 20 || !absl::ConsumePrefix(&text, "): ") ||
      !absl::SimpleAtoi(TakeRun(text, kDigits), &xid)) {
    return std::nullopt;
  }
  if (!of_switch) return ClassXid(device, xid, text);
  // Further lines only add details.
  const bool fatal = absl::StartsWith(text, ", Fatal");
  if (!fatal && !absl::StartsWith(text, ", Non-fatal")) return std::nullopt;
  return GpuEvent(device, absl::StrCat("sxid-", xid), fatal ? Fatal(kBadGpu) : kWarning,
                  absl::StrCat("SXid ", xid, " on NVSwitch ", device, fatal ? ": fatal" : ""));
}

// `text` goes on as "0000:0c:00.0: amdgpu: ...".
std::optional<KernelEvent> ParseAmd(absl::string_view text) {
  const absl::string_view device = absl::StripSuffix(TakeRun(text, kAddressCharacters), ":");
  if (device.empty() || device.size() > 20 || !absl::ConsumePrefix(&text, " ")) return std::nullopt;
  absl::ConsumePrefix(&text, "amdgpu: ");
  // The driver also says when there are none.
  const std::string spaced = absl::StrCat(" ", text);
  for (const char* none : {" 0 uncorrectable", "}0 uncorrectable", " 0 new ", "no uncorrectable"}) {
    if (absl::StrContains(spaced, none)) return std::nullopt;
  }
  for (const AmdMessage& known : kAmdMessages) {
    if (!absl::StartsWith(text, known.start) || !absl::StrContains(text, known.also)) continue;
    return GpuEvent(device, known.code, known.verdict,
                    absl::StrCat("GPU ", device, " ", known.meaning));
  }
  return std::nullopt;
}

}  // namespace

// Every pattern starts at the first character, and is longer than a process's name can be.
std::optional<KernelEvent> ParseKernelMessage(absl::string_view text) {
  if (text == kLogOverran) {
    return GpuEvent("", "overrun", kWarning, "the kernel's log overran, so an Xid may be lost");
  }
  // The log escapes a line break that a driver's message ends with.
  text = absl::StripSuffix(absl::StripTrailingAsciiWhitespace(text), "\\x0a");
  if (absl::ConsumePrefix(&text, "NVRM: Xid (PCI:")) return ParseXid(text, /*of_switch=*/false);
  if (absl::ConsumePrefix(&text, "nvidia-nvswitch")) {
    TakeRun(text, kDigits);
    if (!absl::ConsumePrefix(&text, ": SXid (PCI:")) return std::nullopt;
    return ParseXid(text, /*of_switch=*/true);
  }
  if (absl::ConsumePrefix(&text, "amdgpu ")) return ParseAmd(text);
  if (absl::ConsumePrefix(&text, "mlx5_core ") && absl::ConsumeSuffix(&text, ": Link down")) {
    return KernelEvent{.part = Part::kNics,
                       .device = std::string(text.substr(text.rfind(' ') + 1))};
  }
  return std::nullopt;
}

std::optional<v1::Finding> SiteFinding(const KernelEvent& event, const v1::HealthOrder& order) {
  v1::Finding finding = event.finding;
  for (const v1::Setting& setting : order.xids()) {
    if (setting.key() != finding.code() || setting.value().empty()) continue;
    if (setting.value(0) == "ignore") return std::nullopt;
    const bool of_hardware = absl::c_linear_search(finding.remedies(), v1::REPLACE);
    Verdict verdict = kWarning;
    if (setting.value(0) == "reset") verdict = of_hardware ? kBadGpu : kNeedsReset;
    if (setting.value(0) == "reboot") verdict = of_hardware ? kBadHardware : kNeedsReboot;
    if (verdict.severity == v1::Finding::FAULT && finding.severity() == v1::Finding::FATAL) {
      verdict = Fatal(verdict);
    }
    return Found("xid", finding.code(), verdict, finding.message());
  }
  return finding;
}

Findings CheckXids(const Host& host) {
  const absl::StatusOr<std::vector<KernelEvent>> events = host.log->Events();
  if (!events.ok()) return {Found("xid", "unreadable", kWarning, events.status().message())};
  const double oldest = Uptime(host.boundary) - kWarningsLastSeconds;
  Findings findings;
  for (const KernelEvent& event : *events) {
    if (event.part != Part::kGpus) continue;
    const std::optional<v1::Finding> finding = SiteFinding(event, host.order);
    if (finding && (finding->severity() != v1::Finding::WARNING || event.uptime > oldest)) {
      findings.push_back(*finding);
    }
  }
  return findings;
}

}  // namespace mgmt::agent::checks
