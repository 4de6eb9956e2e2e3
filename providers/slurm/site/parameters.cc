#include "providers/slurm/site/parameters.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"

namespace mgmt::slurm {
namespace {

struct NamedBinding {
  const char* parameter;
  KeyTable table;
  const char* key;
  bool plain = true;
};

// The other cgroup_* and oci_* parameters are named for their keys.
constexpr NamedBinding kNamedBindings[] = {
    {"cluster_name", KeyTable::kSlurm, "ClusterName"},
    {"slurmctld_host", KeyTable::kSlurm, "SlurmctldHost"},
    {"slurmctld_port", KeyTable::kSlurm, "SlurmctldPort"},
    {"slurmd_port", KeyTable::kSlurm, "SlurmdPort"},
    {"slurm_user", KeyTable::kSlurm, "SlurmUser"},
    {"slurmd_user", KeyTable::kSlurm, "SlurmdUser"},
    {"state_save_location", KeyTable::kSlurm, "StateSaveLocation"},
    {"slurmd_spool_dir", KeyTable::kSlurm, "SlurmdSpoolDir"},
    {"slurmctld_log_file", KeyTable::kSlurm, "SlurmctldLogFile"},
    {"slurmd_log_file", KeyTable::kSlurm, "SlurmdLogFile"},
    {"prolog", KeyTable::kSlurm, "Prolog"},
    {"epilog", KeyTable::kSlurm, "Epilog"},
    {"task_prolog", KeyTable::kSlurm, "TaskProlog"},
    {"task_epilog", KeyTable::kSlurm, "TaskEpilog"},
    {"health_check_program", KeyTable::kSlurm, "HealthCheckProgram"},
    {"auth_alt_types", KeyTable::kSlurm, "AuthAltTypes", false},
    {"slurmdbd_host", KeyTable::kSlurm, "AccountingStorageHost", false},
    {"slurmdbd_port", KeyTable::kSlurm, "AccountingStoragePort", false},
    {"auth_alt_types", KeyTable::kDbd, "AuthAltTypes", false},
    {"slurmdbd_host", KeyTable::kDbd, "DbdHost", false},
    {"slurmdbd_port", KeyTable::kDbd, "DbdPort", false},
    {"slurmdbd_log_file", KeyTable::kDbd, "LogFile"},
    {"slurmdbd_archive_dir", KeyTable::kDbd, "ArchiveDir"},
    {"slurmdbd_storage_type", KeyTable::kDbd, "StorageType"},
    {"slurmdbd_storage_host", KeyTable::kDbd, "StorageHost"},
    {"slurmdbd_storage_port", KeyTable::kDbd, "StoragePort"},
    {"slurmdbd_storage_loc", KeyTable::kDbd, "StorageLoc"},
    {"slurmdbd_storage_user", KeyTable::kDbd, "StorageUser"},
    {"cgroup_mountpoint", KeyTable::kCgroup, "CgroupMountpoint"},
    {"cgroup_plugin", KeyTable::kCgroup, "CgroupPlugin"},
    {"cgroup_signal_child_processes", KeyTable::kCgroup, "SignalChildrenProcesses"},
};

constexpr LineKind kLineKinds[] = {
    {"nodes", "slurm.conf", KeyTable::kNode, "node_name", 90},
    {"nodesets", "slurm.conf", KeyTable::kNodeSet, "node_set", 40},
    {"partitions", "slurm.conf", KeyTable::kPartition, "partition_name", 50},
    {"down_nodes", "slurm.conf", KeyTable::kDownNodes, "down_nodes", 75},
    {"switches", "topology.conf", KeyTable::kTopology, "switch_name", 50},
    {"greses", "gres.conf", KeyTable::kGres, "gres_name", 50},
    {"job_containers", "job_container.conf", KeyTable::kJobContainer, "", 50},
};

constexpr char kNoTemplates[] = "no Ruby template is run; use the overrides or a source";
constexpr char kNoExports[] = "there are no exported resources; name the database's host";
constexpr char kOwnWaits[] = "mgmtd has its own waits for Slurm's daemons";
constexpr char kAgentRunsSlurmd[] = "the agent runs slurmd on every compute node";

constexpr LeftOutParameter kLeftOut[] = {
    {"slurmdbd_storage_pass", LeftOutParameter::kSecret, "slurmdbd_storage_pass_file"},
    {"munge_key_content", LeftOutParameter::kSecret, "munge_key_source"},
    {"jwt_key_content", LeftOutParameter::kSecret, "jwt_key_source"},
    {"clusters", LeftOutParameter::kAccounting},
    {"qoses", LeftOutParameter::kAccounting},
    {"reservations", LeftOutParameter::kAccounting},
    {"accounts", LeftOutParameter::kAccounting},
    {"users", LeftOutParameter::kAccounting},
    {"licenses", LeftOutParameter::kAccounting},
    {"purge_qos", LeftOutParameter::kAccounting},
    {"slurm_conf_template", LeftOutParameter::kMeaningless, kNoTemplates},
    {"partition_template", LeftOutParameter::kMeaningless, kNoTemplates},
    {"node_template", LeftOutParameter::kMeaningless, kNoTemplates},
    {"switch_template", LeftOutParameter::kMeaningless, kNoTemplates},
    {"gres_template", LeftOutParameter::kMeaningless, kNoTemplates},
    {"cgroup_conf_template", LeftOutParameter::kMeaningless, kNoTemplates},
    {"oci_conf_template", LeftOutParameter::kMeaningless, kNoTemplates},
    {"slurm_sh_template", LeftOutParameter::kMeaningless,
     "no Ruby template is run; use profile_d_env_vars, or a file step"},
    {"slurm_csh_template", LeftOutParameter::kMeaningless,
     "no Ruby template is run; use profile_d_env_vars, or a file step"},
    {"conf_dir", LeftOutParameter::kMeaningless,
     "the files go to the folder of the daemon's setting slurm.conf"},
    {"reload_services", LeftOutParameter::kMeaningless,
     "Slurm is reconfigured wherever that is enough"},
    {"reconfig_ignore_errors", LeftOutParameter::kMeaningless,
     "a change that Slurm refuses is always taken back"},
    {"slurmctld_conn_validator_timeout", LeftOutParameter::kMeaningless, kOwnWaits},
    {"slurmdbd_conn_validator_timeout", LeftOutParameter::kMeaningless, kOwnWaits},
    {"slurmd_service_ensure", LeftOutParameter::kMeaningless, kAgentRunsSlurmd},
    {"slurmd_service_enable", LeftOutParameter::kMeaningless, kAgentRunsSlurmd},
    {"export_database", LeftOutParameter::kMeaningless, kNoExports},
    {"export_database_tag", LeftOutParameter::kMeaningless, kNoExports},
    {"include_nhc", LeftOutParameter::kMeaningless,
     "there is no class to include; install NHC with a step of `setup`"},
    {"include_resources", LeftOutParameter::kMeaningless,
     "the section `accounting` counts whenever it is there"},
};

constexpr LeftOutParameter kConfTemplate{"template", LeftOutParameter::kMeaningless, kNoTemplates};

std::vector<BoundParameter> BindParameters() {
  std::vector<BoundParameter> bound;
  for (const NamedBinding& named : kNamedBindings) {
    bound.push_back(
        {Parameter(named.parameter), named.table, FindKey(named.table, named.key), named.plain});
  }
  const google::protobuf::Descriptor& spec = *v1::SlurmSpec::descriptor();
  for (const auto& [prefix, table] :
       {std::pair("cgroup_", KeyTable::kCgroup), std::pair("oci_", KeyTable::kOci)}) {
    for (int i = 0; i < spec.field_count(); ++i) {
      absl::string_view name = spec.field(i)->name();
      if (!absl::ConsumePrefix(&name, prefix)) continue;
      if (const SlurmKey* key = FindKey(table, name)) {
        bound.push_back({spec.field(i), table, key, true});
      }
    }
  }
  return bound;
}

}  // namespace

const SpecField* Parameter(const std::string& name) {
  return v1::SlurmSpec::descriptor()->FindFieldByName(name);
}

const std::vector<BoundParameter>& BoundParameters() {
  static const auto* const bound = new std::vector<BoundParameter>(BindParameters());
  return *bound;
}

const std::vector<FileKind>& FileKinds() {
  static const auto* const kinds = new std::vector<FileKind>{
      {"slurm.conf",
       KeyTable::kSlurm,
       "slurm_conf_override",
       {"slurm_conf_source", "node_source", "partition_source"}},
      {"slurmdbd.conf", KeyTable::kDbd, "slurmdbd_conf_override", {}},
      {"cgroup.conf", KeyTable::kCgroup, "cgroup_conf_override", {"cgroup_conf_source"}},
      {"oci.conf", KeyTable::kOci, "", {"oci_conf_source"}},
      {"gres.conf", KeyTable::kGres, "", {"gres_source"}},
      {"topology.conf", KeyTable::kTopology, "", {"topology_source"}},
      {"job_container.conf", KeyTable::kJobContainer, "", {}},
  };
  return *kinds;
}

const SettingList& OverridesIn(const v1::SlurmSpec& spec, const FileKind& kind) {
  if (kind.table == KeyTable::kSlurm) return spec.slurm_conf_override();
  if (kind.table == KeyTable::kDbd) return spec.slurmdbd_conf_override();
  const bool of_cgroup = kind.table == KeyTable::kCgroup;
  return (of_cgroup ? spec : v1::SlurmSpec::default_instance()).cgroup_conf_override();
}

std::span<const LineKind> LineKinds() { return kLineKinds; }

const SlurmKey* AttributeOf(KeyTable table, const SpecField* field) {
  return FindKey(table, field->name() == "gres_name" ? "Name" : field->name());
}

std::vector<std::string> TextsOf(const google::protobuf::Message& message, const SpecField* field) {
  const google::protobuf::Reflection& fields = *message.GetReflection();
  if (field->is_repeated()) {
    std::vector<std::string> items;
    for (int i = 0; i < fields.FieldSize(message, field); ++i) {
      items.push_back(fields.GetRepeatedString(message, field, i));
    }
    return items;
  }
  if (!fields.HasField(message, field)) return {};
  switch (field->cpp_type()) {
    case SpecField::CPPTYPE_BOOL:
      return {fields.GetBool(message, field) ? "yes" : "no"};
    case SpecField::CPPTYPE_INT32:
      return {absl::StrCat(fields.GetInt32(message, field))};
    default:
      return {fields.GetString(message, field)};
  }
}

std::string TextOf(const google::protobuf::Message& message, const std::string& field) {
  const SpecField* found = message.GetDescriptor()->FindFieldByName(field);
  return found == nullptr ? "" : absl::StrJoin(TextsOf(message, found), ",");
}

std::string LeftOutParameter::Refusal() const {
  if (fate == kAccounting) return "belongs in the section `accounting`";
  if (fate == kMeaningless) return absl::StrCat("has no meaning here: ", instead);
  return absl::StrCat("a secret is never written here; put it in a file that only Slurm's user ",
                      "reads, and name that with ", instead);
}

std::span<const LeftOutParameter> LeftOutParameters() { return kLeftOut; }

const LeftOutParameter* FindLeftOut(const google::protobuf::Descriptor* type,
                                    absl::string_view name) {
  if (type == v1::SlurmSpec::Conf::descriptor() && name == "template") return &kConfTemplate;
  if (type != v1::SlurmSpec::descriptor()) return nullptr;
  for (const LeftOutParameter& parameter : kLeftOut) {
    if (parameter.name == name) return &parameter;
  }
  return nullptr;
}

}  // namespace mgmt::slurm
