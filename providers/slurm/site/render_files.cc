// RenderSlurmFiles of render.h.
#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "proto/sources.h"
#include "providers/slurm/include_file.h"
#include "providers/slurm/site/fitting.h"
#include "providers/slurm/site/parameters.h"
#include "providers/slurm/site/password.h"
#include "providers/slurm/site/render.h"

namespace mgmt::slurm {
namespace {

constexpr Version kReadsNamespaces{25, 11};

// Before 23.02 this key is a flag.
void AdaptOci(Version version, DeclaredLines& file) {
  const std::string value = absl::AsciiStrToLower(file.Value("CreateEnvFile"));
  if (version >= Version{23, 2} || (value != "disabled" && value != "null")) return;
  const Origin origin = file.Find("CreateEnvFile")[0]->origin;
  file.Set("CreateEnvFile", {value == "null" ? "true" : "false"}, origin);
}

absl::Status AddPassword(const v1::SlurmSpec& spec, std::string& text) {
  if (spec.slurmdbd_storage_pass_file().empty()) return absl::OkStatus();
  const absl::StatusOr<std::string> password = ReadStoragePassword(spec);
  if (!password.ok()) {
    return SpecFault{{{"slurmdbd_storage_pass_file"}}, std::string(password.status().message())}
        .ToStatus();
  }
  absl::StrAppend(&text, "StoragePass=", ConfSpelling(*password), "\n");
  return absl::OkStatus();
}

absl::StatusOr<DeclaredFile> RenderLines(const v1::SlurmSpec& spec,
                                         const v1::SlurmSettings& settings, Version version,
                                         const std::string& slurm_user, DeclaredLines lines) {
  const bool is_dbd = lines.table == KeyTable::kDbd;
  if (is_dbd && lines.Find("SlurmUser").empty()) lines.Set("SlurmUser", {slurm_user}, {});
  if (lines.table == KeyTable::kOci) AdaptOci(version, lines);
  TakeFixedLines(settings, /*whole=*/true, lines);
  RETURN_IF_ERROR(CheckKeysExist(lines, version));
  DeclaredFile file{.path = lines.name, .content = kIncludeHeader};
  for (const DeclaredLine& line : lines.lines) absl::StrAppend(&file.content, line.Text(), "\n");
  if (lines.table == KeyTable::kGres) {
    absl::StrAppend(&file.content, "Include ", settings.managed_dir(), "/gres.conf\n");
  }
  if (is_dbd) {
    RETURN_IF_ERROR(AddPassword(spec, file.content));
    // slurmdbd refuses any other.
    file.mode = 0600;
    file.owner = slurm_user;
    file.secret = true;
  }
  return file;
}

std::string PlugstackText(const v1::SlurmSpec& spec) {
  std::string text = kIncludeHeader;
  for (const auto* entry : EntriesInOrder(spec, "spank_plugins", 50)) {
    const auto& plugin = static_cast<const v1::SlurmSpec::Spank&>(*entry);
    if (plugin.ensure() == "absent") continue;
    absl::StrAppend(&text, plugin.required() ? "required " : "optional ",
                    plugin.plugin().empty() ? plugin.key() + ".so" : plugin.plugin());
    for (const std::string& argument : plugin.arguments()) absl::StrAppend(&text, " ", argument);
    text += "\n";
  }
  return text;
}

// JSON's values are YAML's too.
std::string NamespaceOptionLines(const v1::SlurmSpec::NamespaceOptions& options, size_t indent) {
  std::vector<const SpecField*> fields;
  options.GetReflection()->ListFields(options, &fields);
  std::string text;
  for (const SpecField* field : fields) {
    const std::vector<std::string> items = TextsOf(options, field);
    std::string value = items[0];
    if (field->cpp_type() == SpecField::CPPTYPE_BOOL) value = value == "yes" ? "true" : "false";
    if (field->cpp_type() == SpecField::CPPTYPE_STRING) {
      value = (field->is_repeated() ? nlohmann::json(items) : nlohmann::json(items[0])).dump();
    }
    absl::StrAppend(&text, std::string(indent, ' '), field->name(), ": ", value, "\n");
  }
  return text;
}

std::string NamespaceText(const v1::SlurmSpec& spec) {
  std::string text = kIncludeHeader;
  const std::string defaults = NamespaceOptionLines(spec.namespace_defaults(), 2);
  if (!defaults.empty()) absl::StrAppend(&text, "defaults:\n", defaults);
  if (!spec.namespace_node_confs().empty()) text += "node_confs:\n";
  for (const v1::SlurmSpec::NamespaceNodes& conf : spec.namespace_node_confs()) {
    const std::vector<std::string> nodes(conf.nodes().begin(), conf.nodes().end());
    absl::StrAppend(&text, "  - nodes: ", nlohmann::json(nodes).dump(), "\n    options:\n",
                    NamespaceOptionLines(conf.options(), 6));
  }
  return text;
}

absl::Status AddOtherFiles(const v1::Site& site, Version version,
                           std::vector<DeclaredFile>& files) {
  const v1::SlurmSpec& spec = site.slurm();
  if (!spec.spank_plugins().empty()) files.push_back({"plugstack.conf", PlugstackText(spec)});
  for (const std::string plugin : kLuaPlugins) {
    const std::string source = TextOf(spec, plugin + "_lua_source");
    const std::string content = TextOf(spec, plugin + "_lua_content");
    if (source.empty() && content.empty()) continue;
    files.push_back({plugin + ".lua", source.empty() ? content : SourceOf(site, "slurm", source)});
  }
  const bool has_defaults = spec.namespace_defaults().ByteSizeLong() > 0;
  if (!has_defaults && spec.namespace_node_confs().empty()) return absl::OkStatus();
  if (version < kReadsNamespaces) {
    return SpecFault{{{has_defaults ? "namespace_defaults" : "namespace_node_confs"}},
                     "needs Slurm 25.11; before that, use job_containers"}
        .ToStatus();
  }
  files.push_back({"namespace.yaml", NamespaceText(spec)});
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<DeclaredFile>> RenderSlurmFiles(const v1::Site& site,
                                                           const v1::SlurmSettings& settings,
                                                           Version version, const SiteConf& own) {
  SectionLines section = LinesOf(site, settings);
  TakeFixedLines(settings, /*whole=*/true, section.files[0]);
  std::string user = section.files[0].Value("SlurmUser");
  if (user.empty()) user = own.Value("slurmuser", "root");
  std::vector<DeclaredFile> files;
  for (size_t i = 1; i < section.files.size(); ++i) {
    ASSIGN_OR_RETURN(DeclaredFile file, RenderLines(site.slurm(), settings, version, user,
                                                    std::move(section.files[i])));
    files.push_back(std::move(file));
  }
  RETURN_IF_ERROR(AddOtherFiles(site, version, files));
  for (DeclaredFile& file : files) {
    file.path = std::filesystem::path(settings.conf()).replace_filename(file.path);
    file.shown = file.secret ? WithoutPasswords(file.content) : file.content;
  }
  std::ranges::sort(files, {}, &DeclaredFile::path);
  return files;
}

}  // namespace mgmt::slurm
