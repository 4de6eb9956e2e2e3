#include "providers/slurm/changes/key_rules.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "providers/slurm/changes/compare.h"
#include "providers/slurm/node_files.h"

namespace mgmt::slurm::changes {
namespace {

using enum KeyRule::Restart;
using enum KeyRule::Loses;

constexpr KeyRule kKeyRules[] = {
    {"ClusterName", kAlways, kState, true},
    {"StateSaveLocation", kAlways, kState, false, "/var/spool"},
    {"SlurmUser", kAlways, kState, true, "root"},
    {"SelectType", kUnlessReexecuted, kAllJobs, true},
    // The steps of a running job keep the values that they started with.
    {"AuthType", kAlways, kRunningJobs, true, "auth/munge"},
    {"CredType", kAlways, kRunningJobs, true, "cred/munge"},
    {"SlurmctldPort", kAlways, kRunningJobs, true, "6817"},
    {"SlurmdPort", kAlways, kRunningJobs, true, "6818"},
    {"SlurmdUser", kAlways, kRunningJobs, true, "root"},
    {"SlurmdSpoolDir", kNever, kRunningJobs, true, "/var/spool/slurmd"},
    {"ProctrackType", kUnlessReexecuted, kRunningJobs, true, "proctrack/cgroup"},
    {"SwitchType", kUnlessReexecuted, kRunningJobs, true},
    {"JobAcctGatherType", kUnlessReexecuted, kRunningJobs, true},
    {"JobContainerType", kUnlessReexecuted, kRunningJobs, true},
    {"NamespaceType", kUnlessReexecuted, kRunningJobs, true},
    {"BurstBufferType", kUnlessReexecuted, kRunningJobs},
    {"SlurmctldHost", kAlways},
    {"SlurmctldPidFile", kAlways, kNothing, false, "/var/run/slurmctld.pid"},
    {"AuthInfo"},
    {"AuthAltTypes", kAlways},
    {"AuthAltParameters", kAlways},
    {"TLSType", kAlways, kRunningJobs, true},
    {"PluginDir", kUnlessReexecuted, kNothing, true},
    {"GresTypes", kUnlessReexecuted, kNothing, true},
    {"CoreSpecPlugin", kNever, kNothing, true},
    {"AcctGatherEnergyType", kUnlessReexecuted, kNothing, true},
    {"AcctGatherFilesystemType", kUnlessReexecuted, kNothing, true},
    {"AcctGatherInterconnectType", kUnlessReexecuted, kNothing, true},
    {"AcctGatherProfileType", kUnlessReexecuted, kNothing, true},
    {"AccountingStorageType"},
    {"AccountingStorageEnforce"},
    {"AccountingStorageTRES"},
    {"AccountingStorageHost", kUnlessReexecuted, kNothing, false, "localhost"},
    {"AccountingStorageBackupHost"},
    {"AccountingStorageExternalHost"},
    {"AccountingStoragePort", kUnlessReexecuted, kNothing, false, "6819"},
    {"AccountingStoragePass"},
    {"ExtSensorsType"},
    {"JobCompType"},
    {"JobCompLoc"},
    {"MaxJobCount", kUnlessReexecuted, kNothing, false, "10000"},
    {"PowerPlugin"},
    {"PriorityType"},
    {"PrioritySiteFactorPlugin"},
    {"RoutePlugin", kUnlessReexecuted, kNothing, true, "route/default"},
    {"SchedulerType", kUnlessReexecuted, kNothing, false, "sched/backfill"},
    {"SelectTypeParameters"},
    {"SlurmctldPlugstack"},
    {"TopologyPlugin", kUnlessReexecuted, kNothing, true},
};

// Of these lists, only some items are read no more than once.
constexpr struct {
  KeyRule rule;
  const char* item;
} kItemRules[] = {
    {{"SlurmctldParameters"}, "enable_configless"},
    {{"LaunchParameters"}, "disable_send_gids"},
    {{"LaunchParameters"}, "enable_nss_slurm"},
    {{"CommunicationParameters", kAlways}, "NoCtldInAddrAny"},
    {{"CommunicationParameters", kAlways, kNothing, true}, "NoInAddrAny"},
    {{"CommunicationParameters", kAlways, kNothing, true}, "EnableIPv6"},
    {{"CommunicationParameters", kAlways, kNothing, true}, "DisableIPv4"},
};

std::string EffectiveValue(const SiteConf& conf, const KeyRule& rule, Version version) {
  const std::string key = absl::AsciiStrToLower(rule.name);
  if (key == "slurmctldhost") {
    std::string hosts;
    for (const Statement& line : conf.statements) {
      if (line.key == key) absl::StrAppend(&hosts, line.value, " ");
    }
    return hosts;
  }
  const char* select = version < kReexecutes ? "select/linear" : "select/cons_tres";
  std::string value = conf.Value(key, key == "selecttype" ? select : rule.otherwise);
  if (absl::StartsWith(value, "/")) {
    while (value.size() > 1 && value.back() == '/') value.pop_back();
    return value;
  }
  absl::AsciiStrToLower(&value);
  return value == "none" || (absl::EndsWith(value, "/none") && *rule.otherwise == '\0') ? ""
                                                                                        : value;
}

}  // namespace

bool KeyRule::NeedsRestart(Version version) const {
  return restart == kAlways || (restart == kUnlessReexecuted && version < kReexecutes);
}

bool HasItem(const SiteConf& conf, absl::string_view key, absl::string_view item) {
  return std::ranges::any_of(SplitList(conf.Value(key)), [&](const std::string& one) {
    return absl::EqualsIgnoreCase(one, item);
  });
}

std::vector<KeyRule> RulesOfChanges(const SiteConf& from, const SiteConf& to, Version version) {
  if (Flatten(from) == Flatten(to)) return {};
  const SiteConf before = Respelled(from, version);
  const SiteConf after = Respelled(to, version);
  std::vector<KeyRule> rules;
  for (const KeyRule& rule : kKeyRules) {
    const std::string old = EffectiveValue(before, rule, version);
    const std::string now = EffectiveValue(after, rule, version);
    if (old == now) continue;
    rules.push_back(rule);
    // The one change of this plugin that keeps every job.
    if (old == "select/cons_res" && now == "select/cons_tres") rules.back().loses = kNothing;
  }
  for (const auto& [rule, item] : kItemRules) {
    const std::string key = absl::AsciiStrToLower(rule.name);
    if (HasItem(before, key, item) != HasItem(after, key, item)) rules.push_back(rule);
  }
  return rules;
}

}  // namespace mgmt::slurm::changes
