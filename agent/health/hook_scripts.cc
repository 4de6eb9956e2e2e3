#include "agent/health/hook_scripts.h"

#include <unistd.h>

#include <cstdio>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "agent/health/hook.h"
#include "agent/health/verdict.h"
#include "base/digest.h"
#include "base/files.h"
#include "base/process.h"
#include "base/shell.h"
#include "base/status.h"

namespace mgmt::agent::health {
namespace {

// Only a refusal fails it: not an agent that is missing, older or broken.
constexpr char kScriptStart[] = R"(#!/bin/sh
# Written by mgmt-agent.
if [ -e %s ] || [ -e %s ]; then
  PATH=%s %s hook %s %s
  [ $? -ne %d ] || exit 1
fi
)";

// As Slurm does: in reverse order, until one fails, and a pattern that matches nothing fails too.
constexpr char kScriptForPattern[] = R"(mgmt_pattern=%s
IFS=
set --
for mgmt_script in $mgmt_pattern; do set -- "$mgmt_script" "$@"; done
for mgmt_script; do "$mgmt_script" || exit; done
)";

// Nothing if the line sets something else.
std::optional<std::string> SettingIn(absl::string_view line, absl::string_view key) {
  const size_t equals = line.find('=');
  if (equals == line.npos ||
      !absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(line.substr(0, equals)), key)) {
    return std::nullopt;
  }
  std::string value;
  for (size_t i = equals + 1; i < line.size() && line[i] != '#'; ++i) {
    if (line[i] == '\\' && i + 1 < line.size()) ++i;
    value += line[i];
  }
  absl::StripAsciiWhitespace(&value);
  const bool quoted = value.size() >= 2 && value.front() == '"' && value.back() == '"';
  return quoted ? value.substr(1, value.size() - 2) : value;
}

bool IsPattern(const std::string& path) { return path.find_first_of("*?[\\") != path.npos; }

// Before 24.05 only the last line counts.
absl::StatusOr<bool> RunsEveryLine(const SlurmPrograms& programs) {
  ASSIGN_OR_RETURN(const std::string said, RunChecked({.argv = {programs.Find("slurmd"), "-V"}}));
  std::pair<int, int> version;
  if (sscanf(said.c_str(), "%*s %d.%d", &version.first, &version.second) != 2) {
    return absl::UnknownError("slurmd -V gives no version");
  }
  return version >= std::pair(24, 5);
}

// `site` is what the script runs afterwards, and may be empty.
absl::StatusOr<std::string> WriteHookScript(const std::string& name, const std::string& site,
                                            const HookPlan& plan) {
  std::vector<std::string> search = plan.programs.bin_dirs;
  if (const char* own = getenv("PATH")) search.emplace_back(own);
  std::string text = absl::StrFormat(
      kScriptStart, ShellQuoted(plan.run_dir + kVerdictFile), ShellQuoted(plan.run_dir + kImexFile),
      ShellQuoted(absl::StrJoin(search, ":")), ShellQuoted(plan.agent), name,
      ShellQuoted(plan.run_dir), kJobRefused);
  if (IsPattern(site)) {
    absl::StrAppendFormat(&text, kScriptForPattern, ShellQuoted(site));
  } else if (!site.empty()) {
    absl::StrAppend(&text, "exec ", ShellQuoted(site), "\n");
  }
  std::string path = absl::StrCat(plan.scripts_dir, "/", name, "-", Sha256Hex(text).substr(0, 12));
  if (IsPattern(path) || path.find_first_of("#\"\n") != path.npos) {
    return absl::InvalidArgumentError("Slurm would misread the path " + path);
  }
  if (ReadFile(path).value_or("") != text) {
    RETURN_IF_ERROR(MakeDirectories(plan.scripts_dir));
    RETURN_IF_ERROR(WriteFile(path, text, 0755));
  }
  if (access(path.c_str(), X_OK) != 0) return SystemError("cannot execute " + path);
  return path;
}

absl::StatusOr<std::string> AddHook(const std::string& conf, const std::string& key,
                                    const HookPlan& plan) {
  std::vector<std::string> lines = absl::StrSplit(conf, '\n');
  std::vector<std::string> site;
  for (const std::string& line : lines) {
    if (const auto value = SettingIn(line, key)) site.push_back(*value);
  }
  // Where Slurm can run several scripts itself, each keeps a time limit of its own.
  bool left_to_slurm = site.empty();
  if (site.size() > 1 || (site.size() == 1 && IsPattern(site[0]))) {
    ASSIGN_OR_RETURN(left_to_slurm, RunsEveryLine(plan.programs));
  }
  ASSIGN_OR_RETURN(
      const std::string script,
      WriteHookScript(absl::AsciiStrToLower(key), left_to_slurm ? "" : site.back(), plan));
  // They stay as comments, since steps do not take back a file that slurm.conf names.
  for (std::string& line : lines) {
    if (!left_to_slurm && SettingIn(line, key)) line.insert(0, "#");
  }
  return absl::StrCat(key, "=\"", script, "\"\n", absl::StrJoin(lines, "\n"));
}

}  // namespace

absl::StatusOr<std::string> AddHooks(const std::string& conf, const HookPlan& plan) {
  ASSIGN_OR_RETURN(std::string hooked, AddHook(conf, "Prolog", plan));
  if (plan.with_epilog) return AddHook(hooked, "Epilog", plan);
  return hooked;
}

bool SlurmMakesImexChannels(const std::string& conf) {
  std::string type;
  for (const absl::string_view line : absl::StrSplit(conf, '\n')) {
    type = SettingIn(line, "SwitchType").value_or(type);
  }
  return absl::EndsWith(type, "nvidia_imex");
}

}  // namespace mgmt::agent::health
