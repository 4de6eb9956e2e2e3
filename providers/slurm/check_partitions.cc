#include "providers/slurm/check_partitions.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "providers/slurm/check_jobs.h"

namespace mgmt::slurm {
namespace {

constexpr char kCheckSuffix[] = "-healthcheck";

// What a PartitionName=DEFAULT may hand down that would keep a check from running.
constexpr struct {
  const char* key;
  const char* value;
} kUnrestricted[] = {{"AllocNodes", "ALL"},   {"AllowAccounts", "ALL"},
                     {"AllowGroups", "ALL"},  {"AllowQos", "ALL"},
                     {"MaxTime", "INFINITE"}, {"MaxNodes", "INFINITE"},
                     {"MinNodes", "0"},       {"MaxCPUsPerNode", "INFINITE"},
                     {"OverSubscribe", "NO"}, {"ReqResv", "NO"},
                     {"GraceTime", "0"},      {"State", "UP"}};

int TierOf(const Statement& partition) {
  int tier = 0;
  for (const char* key : {"prioritytier", "priority"}) {
    if (absl::SimpleAtoi(partition.Attribute(key), &tier)) return tier;
  }
  return 1;
}

}  // namespace

std::string CheckPartitionLines(const SlurmModel& model, const SiteConf& site) {
  std::set<std::string> types;
  std::set<std::string> taken;
  for (const SlurmModel::Partition& partition : model.partitions) {
    types.insert(partition.checked_types.begin(), partition.checked_types.end());
    taken.insert(partition.name);
  }
  if (types.empty()) return "";
  const Statement defaults = site.Defaults("partitionname");
  // From any higher tier, a check at the gate could preempt a user's job on its partner.
  int lowest_tier = TierOf(defaults);
  for (const Statement& partition : site.Definitions("partitionname")) {
    taken.insert(partition.value);
    if (partition.value.ends_with(kCheckSuffix)) continue;
    lowest_tier = std::min(lowest_tier, TierOf(partition));
  }
  std::string common = " Default=NO Hidden=YES RootOnly=YES";
  for (const auto& [key, value] : kUnrestricted) {
    if (!defaults.attributes.contains(absl::AsciiStrToLower(key))) continue;
    absl::StrAppend(&common, " ", key, "=", value);
  }
  if (absl::EndsWith(site.Value("preempttype"), "partition_prio")) common += " PreemptMode=CANCEL";
  std::string text = "\n";
  const auto add = [&](const std::string& name, const std::string& nodes, int tier) {
    if (taken.contains(name)) return;
    absl::StrAppend(&text, "PartitionName=", name, " Nodes=", nodes, " PriorityTier=", tier, common,
                    "\n");
  };
  for (const std::string& type : types) add(type + kCheckSuffix, type, 0);
  add(kGatePartition, absl::StrJoin(types, ","), lowest_tier);
  return text;
}

}  // namespace mgmt::slurm
