#include "daemon/config/slurm/parameter_checks.h"

#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "daemon/config/checks.h"
#include "daemon/config/slurm/values.h"
#include "providers/slurm/site/parameters.h"
#include "providers/slurm/site/password.h"
#include "providers/slurm/site/section_lines.h"

namespace mgmt::config {
namespace {

constexpr Format kLineOrder{"[0-9]{1,6}", "a whole number"};
constexpr Format kConfName{R"([A-Za-z0-9_][A-Za-z0-9_.-]*\.conf)",
                           "a file name that ends in .conf, without a folder"};
constexpr Format kPluginFile{"[A-Za-z0-9_/][A-Za-z0-9_./+-]*", "a library's name or path"};
constexpr Format kPluginArguments{R"([ !"$-~]+)", "plain text on one line, without #", 2000};
constexpr Format kNamespacePath{R"(none|/[!#-\[\]-~]*)", "an absolute path without spaces", 2000};

// Besides those of FileKinds.
constexpr const char* kOtherConfNames[] = {
    "acct_gather.conf", "burst_buffer.conf", "ext_sensors.conf", "helpers.conf",  "knl_cray.conf",
    "knl_generic.conf", "mgmt.conf",         "mpi.conf",         "plugstack.conf"};

void CheckOverrideKeys(const Place& map, slurm::KeyTable table,
                       const slurm::SettingList& settings) {
  std::map<const slurm::SlurmKey*, std::string> seen;
  for (const v1::Setting& setting : settings) {
    const slurm::SlurmKey* key = slurm::FindKey(table, setting.key());
    if (key == nullptr) key = slurm::FindRenamedKey(table, setting.key());
    if (key == nullptr) {
      map.Refuse(setting.key(), slurm::WhyNoKey(table, setting.key()));
    } else if (const auto [first, fresh] = seen.emplace(key, setting.key()); !fresh) {
      map.Refuse(setting.key(), absl::StrCat("is the same key to Slurm as ", first->second, " of ",
                                             map.At(first->second).Mention()));
    }
  }
}

void CheckFileParameters(const SiteCheck& check, const Place& section) {
  const v1::SlurmSpec& spec = check.site.slurm();
  for (const slurm::FileKind& kind : slurm::FileKinds()) {
    for (const std::string& source : kind.sources) {
      check.TakeSource("slurm", section, source, slurm::TextOf(spec, source));
    }
    CheckOverrideKeys(section.At(kind.overrides), kind.table, slurm::OverridesIn(spec, kind));
  }
  for (const std::string plugin : slurm::kLuaPlugins) {
    const std::string source = plugin + "_lua_source";
    check.TakeSource("slurm", section, source, slurm::TextOf(spec, source));
    if (section.Has(source) && section.Has(plugin + "_lua_content")) {
      section.Refuse(source, absl::StrCat("cannot go with ", plugin, "_lua_content"));
    }
  }
  const std::string& password = spec.slurmdbd_storage_pass_file();
  check.TakeSecret("slurm", section, "slurmdbd_storage_pass_file", password);
  if (password.starts_with('/') && check.given.contains("slurm") && !section.Flawed()) {
    const absl::Status read = slurm::ReadStoragePassword(spec).status();
    if (!read.ok()) section.Refuse("slurmdbd_storage_pass_file", read.message());
  }
}

// Returns the files that nodes and partitions may go to.
std::vector<std::string> CheckFurtherConfs(const SiteCheck& check, const Place& section) {
  std::set<std::string> taken(std::begin(kOtherConfNames), std::end(kOtherConfNames));
  for (const slurm::FileKind& kind : slurm::FileKinds()) taken.insert(kind.name);
  std::vector<std::string> targets = {"slurm.conf"};
  const auto& confs = check.site.slurm().confs();
  for (int i = 0; i < confs.size(); ++i) {
    const Place conf = section.At("confs").Item(i);
    const std::string name = slurm::FileNameOf(confs[i]);
    CheckFormat(conf, "config_name", name, kConfName);
    if (!taken.insert(name).second) {
      conf.Refuse("config_name", Quote(name) + " is the name of another of Slurm's files");
    }
    check.TakeSource("slurm", conf, "source", confs[i].source());
    CheckOverrideKeys(conf.At("configs"), slurm::KeyTable::kSlurm, confs[i].configs());
    targets.push_back(name);
  }
  return targets;
}

void CheckLineEntry(const Place& entry, const google::protobuf::Message& fields,
                    slurm::KeyTable table, const std::vector<std::string>& targets) {
  CheckFormat(entry, "order", slurm::TextOf(fields, "order"), kLineOrder);
  CheckOneOf(entry, "target", slurm::TextOf(fields, "target"), targets);
  const auto has = [&](const char* field) { return !slurm::TextOf(fields, field).empty(); };
  if (table == slurm::KeyTable::kJobContainer && !has("base_path") &&
      (has("node_name") || has("init_script") || !has("auto_base_path"))) {
    entry.Refuse("base_path", "is required");
  } else if (table == slurm::KeyTable::kNodeSet && !has("nodes") && !has("feature")) {
    entry.Refuse("nodes", "is required, unless there is a feature");
  } else if (table == slurm::KeyTable::kTopology && has("nodes") == has("switches")) {
    entry.Refuse("nodes", "a switch has either nodes or switches");
  }
}

void CheckLineEntries(const v1::SlurmSpec& spec, const Place& section,
                      const std::vector<std::string>& targets) {
  for (const slurm::LineKind& kind : slurm::LineKinds()) {
    const slurm::SpecField* field = slurm::Parameter(kind.parameter);
    const Place list = section.At(kind.parameter);
    for (int i = 0; i < spec.GetReflection()->FieldSize(spec, field); ++i) {
      const auto& fields = spec.GetReflection()->GetRepeatedMessage(spec, field, i);
      if (slurm::TextOf(fields, "key").empty()) list.Item(i).RefuseValue("\"\"", "is not a name");
      CheckLineEntry(list.Item(i), fields, kind.table, targets);
    }
  }
}

void CheckSpankPlugins(const v1::SlurmSpec& spec, const Place& list) {
  for (int i = 0; i < spec.spank_plugins_size(); ++i) {
    const v1::SlurmSpec::Spank& plugin = spec.spank_plugins(i);
    const Place entry = list.Item(i);
    CheckFormat(entry, "plugin", plugin.plugin().empty() ? plugin.key() + ".so" : plugin.plugin(),
                kPluginFile);
    CheckOneOf(entry, "ensure", plugin.ensure(), {"present", "absent"});
    CheckFormat(entry, "order", plugin.order(), kLineOrder);
    CheckFormat(entry, "arguments", absl::StrJoin(plugin.arguments(), " "), kPluginArguments);
  }
}

void CheckNamespaceOptions(const Place& map, const v1::SlurmSpec::NamespaceOptions& options) {
  for (const char* path : {"base_path", "dirs", "init_script", "clone_ns_script", "clone_ns_epilog",
                           "user_ns_script"}) {
    CheckFormat(map, path, slurm::TextOf(options, path), kNamespacePath);
  }
  for (const std::string& flag : options.clone_ns_flags()) {
    Require(map, "clone_ns_flags", flag, "to have no empty item");
    CheckOneOf(map, "clone_ns_flags", flag, {"CLONE_NEWNS", "CLONE_NEWPID", "CLONE_NEWUSER"});
  }
  CheckRange(map, "clone_ns_script_wait", options.clone_ns_script_wait(), 0, INT32_MAX);
  CheckRange(map, "clone_ns_epilog_wait", options.clone_ns_epilog_wait(), 0, INT32_MAX);
}

void CheckNamespaces(const v1::SlurmSpec& spec, const Place& section) {
  CheckNamespaceOptions(section.At("namespace_defaults"), spec.namespace_defaults());
  for (int i = 0; i < spec.namespace_node_confs_size(); ++i) {
    const v1::SlurmSpec::NamespaceNodes& conf = spec.namespace_node_confs(i);
    const Place entry = section.At("namespace_node_confs").Item(i);
    const std::string nodes = absl::StrJoin(conf.nodes(), ",");
    Require(entry, "nodes", nodes);
    size_t hosts = 0;
    const std::string fault = SlurmValueFault({slurm::ValueRule::kHosts}, nodes, hosts);
    if (!fault.empty()) entry.Refuse("nodes", fault);
    if (conf.options().ByteSizeLong() == 0) entry.Refuse("options", "is required");
    CheckNamespaceOptions(entry.At("options"), conf.options());
  }
}

}  // namespace

void CheckSlurmParameters(const SiteCheck& check) {
  const Place section = check.At("slurm");
  const v1::SlurmSpec& spec = check.site.slurm();
  CheckFileParameters(check, section);
  CheckLineEntries(spec, section, CheckFurtherConfs(check, section));
  CheckSpankPlugins(spec, section.At("spank_plugins"));
  CheckNamespaces(spec, section);
}

}  // namespace mgmt::config
