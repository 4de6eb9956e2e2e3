// The RDMA NICs, and the cloud's agent that configures them.
#include <algorithm>
#include <iterator>
#include <set>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "agent/checks/kernel_log.h"
#include "agent/checks/probes.h"

namespace mgmt::agent::checks {
namespace {

constexpr double kMostBitErrorRate = 1e-7;
// Links go down and up while they are being configured.
constexpr double kFlapsCountFromSeconds = 30 * 60;
constexpr double kFlapsLastSeconds = 6 * 60 * 60;

std::string NicFolder(const Host& host, const std::string& nic) {
  return absl::StrCat(host.boundary.sys_dir, "/class/infiniband/", nic);
}

std::string PortState(const Host& host, const std::string& nic) {
  return ReadValue(NicFolder(host, nic) + "/ports/1/state");
}

bool IsActive(const Host& host, const std::string& nic) {
  return PortState(host, nic) == "4: ACTIVE";
}

bool AwaitsOca(const Host& host) {
  if (!host.order.expected().rdma_configured() || !host.Runs("oca_state")) return false;
  const nlohmann::json note =
      ParseJson(ReadValue(host.boundary.root_dir + "/run/oci-hpc/oci-hpc-rdma-configure.json"));
  return TextOf(At(note, {"state"})) != "COMPLETED";
}

v1::Finding WaitingForOca(const char* check) {
  return Found(check, kWaiting, Settling(kWarning), "not checked until the NICs are configured");
}

// RoCE sends from the port's GIDs, which follow the interface's addresses.
bool HasAddress(const Host& host, const std::string& nic) {
  for (int index = 0; index < 32; ++index) {
    const std::string gid = ReadValue(absl::StrCat(NicFolder(host, nic), "/ports/1/gids/", index));
    if (gid.find_first_not_of("0:") != std::string::npos && !absl::StartsWith(gid, "fe80:")) {
      return true;
    }
  }
  return false;
}

Findings JudgeLink(const Host& host, const std::string& nic) {
  const absl::StatusOr<Output> output = host.Tool({"mlxlink", "-d", nic, "-c", "--json"});
  if (!output.ok()) return {ToolTrouble("rdma_link", output.status(), Settling(kNeedsReboot))};
  const std::string tool = "mlxlink for " + nic;
  if (output->exit_code != 0) {
    return {NotUnderstood("rdma_link", tool, *output, Settling(kNeedsReboot))};
  }
  const nlohmann::json answer = ParseJson(output->out);
  const nlohmann::json& link = At(answer, {"result", "output"});
  const std::string state = TextOf(At(link, {"Operational Info", "State"}));
  const std::string advice = TextOf(At(link, {"Troubleshooting Info", "Recommendation"}));
  if (state.empty() || advice.empty()) return {NotUnderstood("rdma_link", tool, *output)};
  if (state != "Active") {
    return {Found("rdma_link", "down", Settling(kBadHardware),
                  absl::StrCat(nic, " is in the state ", state, ": ", advice))};
  }
  double rate = 0;
  const bool few_errors =
      absl::SimpleAtod(TextOf(At(link, {"Physical Counters and BER Info", "Raw Physical BER"})),
                       &rate) &&
      rate < kMostBitErrorRate;
  if (absl::StrContains(advice, "No issue was observed") ||
      (absl::StrContains(advice, "Bad signal integrity") && few_errors)) {
    return {};
  }
  return {Found("rdma_link", "signal", kBadHardware, absl::StrCat(nic, ": ", advice))};
}

Findings JudgeRttcc(const Host& host, const std::string& nic) {
  const absl::StatusOr<Output> output =
      host.Tool({"mlxreg", "-d", nic, "-y", "--get", "--reg_name=PPCC",
                 "--indexes=local_port=1,pnat=0,lp_msb=0,algo_slot=0,algo_param_index=0"});
  if (!output.ok()) return {ToolTrouble("rttcc", output.status())};
  for (absl::string_view line : absl::StrSplit(output->out, '\n')) {
    const std::vector<absl::string_view> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t|"), absl::SkipEmpty());
    if (words.size() != 2 || words[0] != "value") continue;
    if (words[1].size() != 10 || !absl::StartsWith(words[1], "0x")) break;
    if (words[1] != "0x00000001") return {};
    return {Found("rttcc", "", kDrain, nic + " has round-trip congestion control turned on")};
  }
  // Older NICs have no such register.
  const std::string said = absl::AsciiStrToLower(output->out + output->err);
  if (absl::StrContains(said, "not supported") || absl::StrContains(said, "not_supp")) return {};
  return {NotUnderstood("rttcc", "mlxreg", *output)};
}

std::set<std::string> RdmaInterfaces(const Host& host) {
  std::set<std::string> names;
  for (const std::string& nic : host.order.expected().rdma_nics()) {
    for (const std::string& name : NamesIn(NicFolder(host, nic) + "/device/net"))
      names.insert(name);
  }
  return names;
}

// `events` has interfaces with an uptime. One interface only warns.
Findings JudgeFlaps(const Host& host, const std::vector<std::pair<std::string, double>>& events,
                    const char* code, const Verdict& verdict, absl::string_view what) {
  const std::set<std::string> ours = RdmaInterfaces(host);
  const double from = std::max(kFlapsCountFromSeconds, Uptime(host.boundary) - kFlapsLastSeconds);
  std::set<std::string> names;
  for (const auto& [name, uptime] : events) {
    if (uptime > from && ours.contains(name)) names.insert(name);
  }
  if (names.empty()) return {};
  return {Found("rdma_flap", code, names.size() > 1 ? verdict : kWarning,
                absl::StrCat(absl::StrJoin(names, ", "), " ", what, " in the last 6 hours"))};
}

}  // namespace

v1::HealthOrder WithNicsOfFabric(v1::HealthOrder order, const Boundary& boundary) {
  constexpr int kRails = 4;
  const auto& nics = order.expected().rdma_nics();
  const auto is_rail = [](const std::string& nic) { return nic.starts_with("rdma_vf_rail"); };
  if (nics.empty() || !nics[0].starts_with("mlx5_") ||
      absl::c_none_of(NamesIn(boundary.sys_dir + "/class/infiniband"), is_rail)) {
    return order;
  }
  v1::Expected& expected = *order.mutable_expected();
  expected.clear_rdma_nics();
  for (int rail = 0; rail < kRails; ++rail)
    expected.add_rdma_nics(absl::StrCat("rdma_vf_rail", rail));
  expected.clear_nic_gbit_per_s();
  return order;
}

Findings CheckPorts(const Host& host) {
  if (AwaitsOca(host)) {
    return {Found("oca_state", "", Settling(kNeedsReboot),
                  "Oracle Cloud Agent has not configured the RDMA NICs")};
  }
  Findings findings;
  const auto& nics = host.order.expected().rdma_nics();
  const auto is_there = [&](const std::string& nic) { return !PortState(host, nic).empty(); };
  // Cards fail one at a time. This is an image that lacks a driver, or names the NICs otherwise.
  if (2 * absl::c_count_if(nics, is_there) < nics.size()) {
    return {
        Found("rdma_link", "driver", Settling(kNeedsReboot),
              "most RDMA NICs are not there; see to the driver, or to rdma_nics in health.shapes")};
  }
  for (const std::string& nic : nics) {
    if (!is_there(nic)) {
      findings.push_back(
          Found("rdma_link", "missing", Settling(kBadHardware), nic + " is missing"));
    } else if (!IsActive(host, nic)) {
      findings.push_back(Found("rdma_link", "down", Settling(kBadHardware), nic + " has no link"));
    } else if (!HasAddress(host, nic)) {
      findings.push_back(
          Found("rdma_addresses", "", Settling(kNeedsReboot), nic + " has no address"));
    }
  }
  return findings;
}

Findings CheckNicFirmware(const Host& host) {
  const bool link = host.Runs("rdma_link");
  const bool rttcc = host.Runs("rttcc") && host.order.gpu_vendor() == "nvidia";
  if (AwaitsOca(host)) return {WaitingForOca(link ? "rdma_link" : "rttcc")};
  const auto& nics = host.order.expected().rdma_nics();
  return ForEachPart({nics.begin(), nics.end()}, [&](const std::string& nic) -> Findings {
    // CheckPorts reports a link that is down.
    if (!absl::StartsWith(nic, "mlx") || !IsActive(host, nic)) return {};
    Findings findings = link ? JudgeLink(host, nic) : Findings();
    if (rttcc) absl::c_move(JudgeRttcc(host, nic), std::back_inserter(findings));
    return findings;
  });
}

Findings CheckWpa(const Host& host) {
  if (AwaitsOca(host)) return {WaitingForOca("wpa_auth")};
  std::vector<std::string> names;
  for (int index = 0; index < host.order.expected().wpa_interfaces(); ++index) {
    names.push_back(absl::StrCat("rdma", index));
  }
  return ForEachPart(names, [&](const std::string& name) -> Findings {
    const absl::StatusOr<Output> output = host.Tool({"wpa_cli", "-i", name, "status"});
    if (!output.ok()) return {ToolTrouble("wpa_auth", output.status(), Settling(kNeedsReboot))};
    if (absl::StrContains(output->out, "Supplicant PAE state=AUTHENTICATED")) return {};
    return {Found("wpa_auth", "", Settling(kNeedsReboot), name + " is not authenticated")};
  });
}

Findings CheckLinkFlaps(const Host& host) {
  const absl::StatusOr<std::vector<KernelEvent>> events = host.log->Events();
  if (!events.ok()) return {Found("rdma_flap", "unreadable", kWarning, events.status().message())};
  std::vector<std::pair<std::string, double>> downs;
  for (const KernelEvent& event : *events) {
    if (event.part == Part::kNics) downs.emplace_back(event.device, event.uptime);
  }
  return JudgeFlaps(host, downs, "link", kBadHardware, "lost the link");
}

// Unlike syslog, the journal knows who wrote a line.
Findings CheckWpaFlaps(const Host& host) {
  const absl::StatusOr<Output> output =
      host.Tool({"journalctl", "-b", "-q", "-o", "short-monotonic", "-n", "2000",
                 "_COMM=wpa_supplicant", "_UID=0"});
  if (!output.ok()) return {ToolTrouble("rdma_flap", output.status())};
  if (output->exit_code != 0) return {NotUnderstood("rdma_flap", "journalctl", *output)};
  std::vector<std::pair<std::string, double>> failures;
  for (absl::string_view line : absl::StrSplit(output->out, '\n', absl::SkipEmpty())) {
    // The further lines of a message are indented.
    if (line[0] == ' ') continue;
    double uptime = 0;
    if (line[0] != '[' || !absl::SimpleAtod(line.substr(1, line.find(']') - 1), &uptime)) {
      return {NotUnderstood("rdma_flap", "journalctl", *output)};
    }
    const size_t end = line.find(": CTRL-EVENT-EAP-FAILURE");
    if (end == absl::string_view::npos) continue;
    const size_t start = line.rfind(' ', end) + 1;
    failures.emplace_back(std::string(line.substr(start, end - start)), uptime);
  }
  return JudgeFlaps(host, failures, "auth", kNeedsReboot, "failed to authenticate");
}

Findings CheckOcaVersion(const Host& host) {
  constexpr absl::string_view kKey = "\nversion:";
  std::string text =
      "\n" + ReadValue(host.boundary.root_dir + "/snap/oracle-cloud-agent/current/meta/snap.yaml");
  if (const size_t key = text.find(kKey.data()); key != std::string::npos) {
    text.erase(0, key + kKey.size());
  } else {
    const auto output = host.Tool({"rpm", "-q", "--qf", "%{VERSION}", "oracle-cloud-agent"});
    text = output.ok() && output->exit_code == 0 ? output->out : "";
  }
  const std::vector<absl::string_view> words =
      absl::StrSplit(text, absl::ByAnyChar(" '\"."), absl::SkipEmpty());
  std::pair<int, int> version;
  if (words.size() < 3 || !absl::SimpleAtoi(words[0], &version.first) ||
      !absl::SimpleAtoi(words[1], &version.second)) {
    return {Found("oca_version", "unreadable", kWarning,
                  "neither snap nor rpm knows the version of Oracle Cloud Agent")};
  }
  if (version >= std::pair(1, 39)) return {};
  return {Found("oca_version", "", Settling(kDrain), "Oracle Cloud Agent is older than 1.39.0")};
}

std::string NicHint(const Host& host) {
  std::string hint = AwaitsOca(host) ? "-" : "+";
  for (const std::string& nic : host.order.expected().rdma_nics()) {
    const std::string counters = NicFolder(host, nic) + "/ports/1/counters/";
    absl::StrAppend(&hint, PortState(host, nic), ",", ReadValue(counters + "link_downed"), ",",
                    ReadValue(counters + "symbol_error"), ";");
  }
  return hint;
}

}  // namespace mgmt::agent::checks
