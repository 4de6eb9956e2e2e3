#include <algorithm>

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
  // Letters of its options: those that take a value, those that end jobs or drop their state at
  // every start, and those that make it another daemon or none.
  absl::string_view with_value;
  absl::string_view destructive;
  absl::string_view reserved;
};

void CheckOptions(const v1::SlurmSpec& spec, const Place& at, const DaemonFlags& daemon) {
  const std::string key = daemon.name + "_options";
  const std::string& options = (spec.*daemon.options)();
  CheckFormat(at, key, options, kDaemonOptions);
  for (const absl::string_view word : absl::StrSplit(options, ' ', absl::SkipEmpty())) {
    if (absl::StartsWith(word, "--conf") || word == "--version" || word == "--help") {
      at.Refuse(key, absl::StrCat(word, " cannot be given: mgmt starts the daemon with its files"));
    }
    if (word[0] != '-' || absl::StartsWith(word, "--")) continue;
    for (const char letter : word.substr(1)) {
      const std::string flag = {'-', letter};
      if (absl::StrContains(daemon.destructive, letter)) {
        at.Refuse(key, flag + " would lose jobs whenever " + daemon.name + " restarts");
      } else if (absl::StrContains(daemon.reserved, letter)) {
        at.Refuse(key, flag + " cannot be given: mgmt starts the daemon with its files and name");
      }
      if (absl::StrContains(daemon.with_value, letter)) break;
    }
  }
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
      {"slurmctld", &Spec::slurmctld_options, &Spec::slurmctld_service_limits, "Ln", "ci", "fhV"},
      {"slurmd", &Spec::slurmd_options, &Spec::slurmd_service_limits, "dLn", "bc", "CFGNVZfh"},
      {"slurmdbd", &Spec::slurmdbd_options, &Spec::slurmdbd_service_limits, "nR", "", "huV"},
      {"slurmrestd", &Spec::slurmrestd_options, &Spec::slurmrestd_service_limits, "adgstu", "",
       "fhV"}};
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
