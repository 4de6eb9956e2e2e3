#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "daemon/config/roles/formats.h"
#include "daemon/config/roles/parts.h"

namespace mgmt::config::roles {
namespace {

struct DaemonFlags {
  std::string name;
  const std::string& (v1::SlurmSpec::*options)() const;
  const google::protobuf::RepeatedPtrField<v1::Setting>& (v1::SlurmSpec::*limits)() const;
  // Letters of its options: those without and with a value, those that end jobs or drop their state
  // at every start, and those that make it another daemon or none.
  absl::string_view plain;
  absl::string_view with_value;
  absl::string_view destructive;
  absl::string_view reserved;
  std::vector<absl::string_view> long_options;
};

// A daemon does not start with an option that it lacks, or without an option's value.
void CheckOptions(const v1::SlurmSpec& spec, const Place& at, const DaemonFlags& daemon) {
  const std::string key = daemon.name + "_options";
  const std::string& options = (spec.*daemon.options)();
  CheckFormat(at, key, options, kDaemonOptions);
  const auto refuse = [&](absl::string_view option, bool reserved) {
    at.Refuse(key, absl::StrCat(option, reserved ? " cannot be given: mgmt starts the daemon with "
                                                   "its files and name"
                                                 : " is not an option of " + daemon.name));
  };
  std::string lacks_value;
  for (const absl::string_view word : absl::StrSplit(options, ' ', absl::SkipEmpty())) {
    if (!std::exchange(lacks_value, "").empty()) continue;
    if (absl::StartsWith(word, "--")) {
      if (std::ranges::count(daemon.long_options, word.substr(0, word.find('='))) == 0) {
        refuse(word, absl::StartsWith(word, "--conf"));
      }
      if (!absl::StrContains(word, '=')) lacks_value = std::string(word);
      continue;
    }
    // slurmrestd takes further addresses to listen on.
    if (word[0] != '-' && daemon.name == "slurmrestd") continue;
    if (word[0] != '-') refuse(word, false);
    for (size_t i = 1; i < word.size(); ++i) {
      const std::string flag = {'-', word[i]};
      if (absl::StrContains(daemon.with_value, word[i])) {
        if (i + 1 == word.size()) lacks_value = flag;
        break;
      }
      if (absl::StrContains(daemon.destructive, word[i])) {
        at.Refuse(key, flag + " would lose jobs whenever " + daemon.name + " restarts");
      } else if (!absl::StrContains(daemon.plain, word[i])) {
        refuse(flag, absl::StrContains(daemon.reserved, word[i]));
      }
    }
  }
  if (!lacks_value.empty()) at.Refuse(key, lacks_value + " needs a value");
}

void CheckLimits(const v1::SlurmSpec& spec, const Place& at, const DaemonFlags& daemon) {
  std::vector<std::string> known = {
      "LimitAS",      "LimitCORE",     "LimitCPU",        "LimitDATA",   "LimitFSIZE", "LimitLOCKS",
      "LimitMEMLOCK", "LimitMSGQUEUE", "LimitNICE",       "LimitNOFILE", "LimitNPROC", "LimitRSS",
      "LimitRTPRIO",  "LimitRTTIME",   "LimitSIGPENDING", "LimitSTACK"};
  // slurmd has no unit.
  if (daemon.name != "slurmd") {
    known.insert(known.end(), {"TasksMax", "MemoryHigh", "MemoryMax", "Nice", "OOMScoreAdjust",
                               "RestartSec", "TimeoutStartSec", "TimeoutStopSec"});
  }
  const Place limits = at.At(daemon.name + "_service_limits");
  for (const v1::Setting& limit : (spec.*daemon.limits)()) {
    if (std::ranges::count(known, limit.key()) == 0) {
      const std::string nearest = NearestSpelling(limit.key(), known);
      limits.Refuse(limit.key(),
                    absl::StrCat("is not a limit of ", daemon.name,
                                 nearest.empty() ? "" : "; did you mean " + nearest + "?"));
    }
    const std::string value = absl::StrJoin(limit.value(), ":");
    Require(limits, limit.key(), value);
    CheckFormat(limits, limit.key(), value,
                limit.key().starts_with("Limit") ? kLimitValue : kUnitValue);
  }
}

}  // namespace

void CheckServices(const SiteCheck& check, const Place& at) {
  using Spec = v1::SlurmSpec;
  const Spec& spec = check.site.slurm();
  const DaemonFlags daemons[] = {
      {.name = "slurmctld",
       .options = &Spec::slurmctld_options,
       .limits = &Spec::slurmctld_service_limits,
       .plain = "DRrsv",
       .with_value = "Ln",
       .destructive = "ci",
       .reserved = "fhV"},
      {.name = "slurmd",
       .options = &Spec::slurmd_options,
       .limits = &Spec::slurmd_service_limits,
       .plain = "DMsv",
       .with_value = "dLn",
       .destructive = "bc",
       .reserved = "CFGNVZfh",
       .long_options = {"--authinfo", "--ca-cert-file", "--extra", "--instance-id",
                        "--instance-type", "--parameters"}},
      {.name = "slurmdbd",
       .options = &Spec::slurmdbd_options,
       .limits = &Spec::slurmdbd_service_limits,
       .plain = "Dsv",
       .with_value = "n",
       .reserved = "RhuV"},
      {.name = "slurmrestd",
       .options = &Spec::slurmrestd_options,
       .limits = &Spec::slurmrestd_service_limits,
       .plain = "v",
       .with_value = "adgstu",
       .reserved = "fhV",
       .long_options = {"--max-connections"}}};
  for (const DaemonFlags& daemon : daemons) {
    CheckOptions(spec, at, daemon);
    CheckLimits(spec, at, daemon);
  }
  if (spec.slurmctld_service_ensure() == "stopped") {
    at.Refuse("slurmctld_service_ensure", "cannot be stopped, since mgmtd works through slurmctld");
  }
  CheckOneOf(at, "slurmctld_service_ensure", spec.slurmctld_service_ensure(), {"running"});
  CheckOneOf(at, "slurmdbd_service_ensure", spec.slurmdbd_service_ensure(), {"running", "stopped"});
  CheckOneOf(at, "slurmrestd_service_ensure", spec.slurmrestd_service_ensure(),
             {"running", "stopped"});
  CheckRange(at, "slurmrestd_port", spec.slurmrestd_port(), 1024, 65535);
  const std::string& user = spec.slurmrestd_user();
  if (user == "root" || user == (spec.slurm_user().empty() ? "slurm" : spec.slurm_user())) {
    at.Refuse("slurmrestd_user", "must be neither root nor Slurm's user, which slurmrestd refuses");
  }
  if (spec.configless() || !spec.conf_server().empty()) {
    check.notes.emplace_back(
        "slurm.configless and conf_server change nothing on mgmt's nodes, whose agents bring "
        "Slurm's files; enable_configless serves other hosts");
  }
}

}  // namespace mgmt::config::roles
