#include "providers/slurm/node_files.h"

#include <filesystem>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace mgmt::slurm {
namespace {

constexpr const char* kSiblings[] = {
    "acct_gather.conf", "cgroup.conf",  "cli_filter.lua",     "ext_sensors.conf",
    "gres.conf",        "helpers.conf", "job_container.conf", "knl_cray.conf",
    "knl_generic.conf", "mpi.conf",     "namespace.yaml",     "oci.conf",
    "plugstack.conf",   "scrun.lua",    "topology.conf",      "topology.yaml"};

std::string MungeSocket(const std::string& auth_info) {
  for (const std::string& item : SplitList(auth_info)) {
    absl::string_view path = item;
    if (absl::ConsumePrefix(&path, "socket=") || absl::StartsWith(path, "/")) {
      return std::string(path);
    }
  }
  return "/var/run/munge/munge.socket.2";
}

std::set<std::string> SlurmdFolders(const SiteConf& conf) {
  std::set<std::string> folders;
  const auto add = [&](const std::string& folder) {
    // A node's hostname is its name.
    if (!folder.empty()) folders.insert(absl::StrReplaceAll(folder, {{"%h", "%n"}}));
  };
  add(conf.Value("slurmdspooldir", "/var/spool/slurmd"));
  add(std::filesystem::path(conf.Value("slurmdpidfile")).parent_path());
  add(std::filesystem::path(conf.Value("slurmdlogfile")).parent_path());
  return folders;
}

}  // namespace

SiteConf Merge(const SiteConf& site, const std::vector<Statement>& ours) {
  std::set<std::string> overridden;
  for (const Statement& statement : ours) {
    if (!statement.IsDefinition()) overridden.insert(statement.key);
  }
  const auto include = site.statements.begin() +
                       static_cast<ptrdiff_t>(site.include_at.value_or(site.statements.size()));
  SiteConf merged{.path = site.path};
  std::copy_if(site.statements.begin(), include, std::back_inserter(merged.statements),
               [&](const Statement& statement) { return !overridden.contains(statement.key); });
  merged.statements.insert(merged.statements.end(), ours.begin(), ours.end());
  if (site.include_at) merged.include_at = merged.statements.size();
  merged.statements.insert(merged.statements.end(), include, site.statements.end());
  return merged;
}

std::string Flatten(const SiteConf& conf) {
  std::string text;
  for (const Statement& statement : conf.statements) absl::StrAppend(&text, statement.text, "\n");
  return text;
}

bool IsSibling(absl::string_view name) {
  return std::find(std::begin(kSiblings), std::end(kSiblings), name) != std::end(kSiblings);
}

absl::StatusOr<std::string> ReadSibling(const std::string& path, const Overlay& overlay) {
  // plugstack.conf has a syntax of its own, and names plugins that are each node's own.
  const bool has_includes =
      absl::EndsWith(path, ".conf") && !absl::EndsWith(path, "/plugstack.conf");
  return has_includes ? ReadFlattened(path, overlay) : overlay.Read(path);
}

absl::StatusOr<v1::NodeFiles> CollectNodeFiles(SiteConf conf, bool with_topology,
                                               const Overlay& overlay) {
  std::erase_if(conf.statements, [&](const Statement& statement) {
    return !with_topology && statement.key == "topologyplugin";
  });
  v1::NodeFiles files;
  const auto add = [&](const std::string& name, const std::string& content) {
    v1::NodeFiles::File* file = files.add_files();
    file->set_name(name);
    file->set_content(content);
  };
  add("slurm.conf", Flatten(conf));
  for (const std::string name : kSiblings) {
    if (!with_topology && absl::StartsWith(name, "topology.")) continue;
    const std::string path = std::filesystem::path(conf.path).replace_filename(name);
    const absl::StatusOr<std::string> content = ReadSibling(path, overlay);
    // What Slurm's user may not read, slurmctld would not send either.
    if (absl::IsNotFound(content.status()) || absl::IsPermissionDenied(content.status())) continue;
    if (!content.ok()) return absl::InvalidArgumentError(content.status().message());
    if (name == "gres.conf") {
      files.set_site_gres_conf(*content);
    } else {
      add(name, *content);
    }
  }
  files.set_munge_socket(MungeSocket(conf.Value("authinfo")));
  for (const std::string& folder : SlurmdFolders(conf)) files.add_directories(folder);
  return files;
}

}  // namespace mgmt::slurm
