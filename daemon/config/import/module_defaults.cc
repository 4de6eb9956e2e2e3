#include "daemon/config/import/module_defaults.h"

#include "absl/strings/ascii.h"
#include "daemon/config/import/filling.h"

namespace mgmt::config {
namespace {

struct ModuleDefault {
  const char* name;
  const char* value;
  // A parameter that must be true for it to matter.
  const char* with = "";
};

// In order, since some depend on earlier ones.
constexpr ModuleDefault kDefaultParameters[] = {
    {"manage_slurm_conf", "true"},
    {"cluster_name", "linux", "manage_slurm_conf"},
    {"slurmctld_host", "slurm", "manage_slurm_conf"},
    {"slurmdbd_host", "slurmdbd", "manage_slurm_conf"},
    {"state_save_location", "/var/spool/slurmctld.state", "manage_slurm_conf"},
    {"slurmd_spool_dir", "/var/spool/slurmd", "manage_slurm_conf"},
    {"cgroup_plugin", "autodetect", "manage_slurm_conf"},
    {"slurm_user", "slurm"},
    {"log_dir", "/var/log/slurm"},
    {"manage_slurm_user", "true"},
    {"manage_firewall", "true"},
    {"manage_logrotate", "true"},
    {"manage_rsyslog", "true", "use_syslog"},
    {"tuning_net_core_somaxconn", "1024"},
    {"slurmdbd_archive_dir", "/var/lib/slurmdbd.archive", "slurmdbd"},
    {"manage_database", "true", "database"},
};

constexpr ModuleDefault kDefaultSettings[] = {
    {"GpuFreqDef", "high,memory=high"},
    {"JobAcctGatherType", "jobacct_gather/cgroup"},
    {"JobAcctGatherFrequency", "task=30,energy=0,network=0,filesystem=0"},
    {"PriorityType", "priority/multifactor"},
    {"ProctrackType", "proctrack/cgroup"},
    {"SelectType", "select/cons_tres"},
    {"SlurmctldSyslogDebug", "info"},
    {"SlurmdSyslogDebug", "info"},
    {"TaskPlugin", "task/affinity,task/cgroup"},
};

// With a source, the module writes that and nothing else.
bool IsReplacedBySource(const std::set<std::string>& named, const ModuleDefault& parameter) {
  if (parameter.name == absl::string_view("cgroup_plugin")) {
    return named.contains("cgroup_conf_source");
  }
  const bool in_conf = parameter.with == absl::string_view("manage_slurm_conf") ||
                       parameter.name == absl::string_view("slurm_user") ||
                       parameter.name == absl::string_view("log_dir");
  return in_conf && named.contains("slurm_conf_source");
}

}  // namespace

void AddModuleDefaults(const std::set<std::string>& named, v1::SlurmSpec& spec) {
  for (const ModuleDefault& parameter : kDefaultParameters) {
    if (named.contains(parameter.name) || IsReplacedBySource(named, parameter)) continue;
    if (*parameter.with != '\0' && slurm::TextOf(spec, parameter.with) != "yes") continue;
    FillField(spec, slurm::Parameter(parameter.name), {parameter.value});
  }
  for (v1::SlurmSpec::Spank& plugin : *spec.mutable_spank_plugins()) {
    if (!plugin.has_manage_package()) plugin.set_manage_package(true);
  }
  if (!spec.manage_slurm_conf() || named.contains("slurm_conf_source")) return;
  for (const ModuleDefault& setting : kDefaultSettings) {
    if (named.contains(absl::AsciiStrToLower(setting.name))) continue;
    AddOverride(spec, slurm::FileKinds()[0], setting.name, slurm::SplitList(setting.value));
  }
}

}  // namespace mgmt::config
