// RenderSlurmScripts of render.h.
#include <filesystem>
#include <map>

#include "absl/strings/match.h"
#include "proto/sources.h"
#include "providers/slurm/site/parameters.h"
#include "providers/slurm/site/render.h"
#include "providers/slurm/site/section_lines.h"

namespace mgmt::slurm {
namespace {

// The content of each script, by its path.
using ScriptTexts = std::map<std::string, std::string>;

// A path with * is a folder of scripts. Of several sources the first counts, unless all are to, and
// then the first that has a name.
void AddScriptsOf(const v1::Site& site, const std::string& parameter, ScriptTexts& scripts) {
  const v1::SlurmSpec& spec = site.slurm();
  const std::filesystem::path path = TextOf(spec, parameter);
  std::vector<std::string> sources = TextsOf(spec, Parameter(parameter + "_source"));
  if (path.empty() || sources.empty() || TextOf(spec, "manage_" + parameter) == "no") return;
  if (!absl::StrContains(path.string(), '*')) {
    scripts.emplace(path, SourceOf(site, "slurm", sources[0]));
    return;
  }
  if (TextOf(spec, parameter + "_sourceselect") != "all") sources.resize(1);
  for (const std::string& source : sources) {
    for (const v1::Site::Source* file : SourcesUnder(site, "slurm", source)) {
      const std::filesystem::path found = file->path();
      // Slurm's pattern does not reach into further folders.
      if (found != source && found.lexically_relative(source).has_parent_path()) continue;
      scripts.emplace(path.parent_path() / found.filename(), file->content());
    }
  }
}

}  // namespace

std::vector<DeclaredFile> RenderSlurmScripts(const v1::Site& site) {
  const v1::SlurmSpec& spec = site.slurm();
  if (spec.has_manage_scripts() && !spec.manage_scripts()) return {};
  ScriptTexts scripts;
  for (const char* parameter : {"prolog", "epilog", "task_prolog", "task_epilog"}) {
    AddScriptsOf(site, parameter, scripts);
  }
  const std::string health = spec.health_check_program().empty() && spec.use_nhc()
                                 ? kNhcProgram
                                 : spec.health_check_program();
  if (!health.empty() && !spec.health_check_program_source().empty()) {
    scripts.emplace(health, SourceOf(site, "slurm", spec.health_check_program_source()));
  }
  std::vector<DeclaredFile> files;
  for (const auto& [path, content] : scripts) {
    files.push_back({.path = path, .content = content, .mode = 0755, .shown = content});
  }
  return files;
}

}  // namespace mgmt::slurm
