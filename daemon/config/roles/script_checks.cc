#include <fnmatch.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "daemon/config/roles/formats.h"
#include "daemon/config/roles/parts.h"
#include "proto/sources.h"

namespace mgmt::config::roles {
namespace {

struct ScriptKeys {
  std::string key;
  bool managed;
  const std::string& path;
  std::vector<std::string> sources;
  // Whether Slurm takes a pattern for it.
  bool takes_pattern = false;
};

// Slurm drains each node on which it cannot start the script.
void CheckStartable(const Place& at, const std::string& key, const v1::Site::Source& source) {
  const std::string& content = source.content();
  if (content.starts_with("\177ELF")) return;
  if (!content.starts_with("#!")) {
    at.Refuse(key, source.path() + " does not start with #!, so Slurm could not run it");
  } else if (absl::StrContains(content.substr(0, content.find('\n')), '\r')) {
    at.Refuse(key, source.path() + " has Windows line ends, so Slurm could not run it");
  }
}

void CheckScript(const SiteCheck& check, const Place& at, const ScriptKeys& script) {
  if (!script.managed || script.sources.empty()) return;
  const std::string source_key = script.key + "_source";
  Require(at, script.key, script.path, "with " + source_key);
  CheckFormat(at, script.key, script.path, kScriptPath);
  const bool is_pattern = absl::StrContains(script.path, '*');
  if (is_pattern && !script.takes_pattern) at.Refuse(script.key, "must name one file");
  for (const std::string& path : script.sources) {
    Require(at, source_key, path, "in each item");
    if (is_pattern) {
      check.TakeSources("slurm", at, source_key, path);
    } else {
      check.TakeSource("slurm", at, source_key, path);
    }
    for (const v1::Site::Source* source : SourcesUnder(check.site, "slurm", path)) {
      if (is_pattern && source->path() == path) {
        at.Refuse(source_key, path + " must be a folder, since " + script.key + " is a pattern");
      }
      // Of a folder, only what the pattern matches is run.
      const std::string folder = path.ends_with('/') ? path : path + "/";
      const std::string pattern = folder + script.path.substr(script.path.rfind('/') + 1);
      if (!is_pattern ||
          fnmatch(pattern.c_str(), source->path().c_str(), FNM_PATHNAME | FNM_PERIOD) == 0) {
        CheckStartable(at, source_key, *source);
      }
    }
  }
}

}  // namespace

void CheckScripts(const SiteCheck& check, const Place& at) {
  const v1::SlurmSpec& spec = check.site.slurm();
  const bool all = !spec.has_manage_scripts() || spec.manage_scripts();
  const auto list = [](const google::protobuf::RepeatedPtrField<std::string>& items) {
    return std::vector<std::string>(items.begin(), items.end());
  };
  const std::string health = spec.health_check_program().empty() && spec.use_nhc()
                                 ? "/usr/sbin/nhc"
                                 : spec.health_check_program();
  std::vector<std::string> health_source = {spec.health_check_program_source()};
  std::erase(health_source, "");
  const ScriptKeys scripts[] = {
      {"prolog", all && (!spec.has_manage_prolog() || spec.manage_prolog()), spec.prolog(),
       list(spec.prolog_source()), true},
      {"epilog", all && (!spec.has_manage_epilog() || spec.manage_epilog()), spec.epilog(),
       list(spec.epilog_source()), true},
      {"task_prolog", all && (!spec.has_manage_task_prolog() || spec.manage_task_prolog()),
       spec.task_prolog(), list(spec.task_prolog_source())},
      {"task_epilog", all && (!spec.has_manage_task_epilog() || spec.manage_task_epilog()),
       spec.task_epilog(), list(spec.task_epilog_source())},
      {"health_check_program", all, health, health_source}};
  for (const ScriptKeys& script : scripts) CheckScript(check, at, script);
  CheckOneOf(at, "prolog_sourceselect", spec.prolog_sourceselect(), {"first", "all"});
  CheckOneOf(at, "epilog_sourceselect", spec.epilog_sourceselect(), {"first", "all"});
}

}  // namespace mgmt::config::roles
