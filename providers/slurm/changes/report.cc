#include "providers/slurm/changes/report.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/process.h"
#include "base/status.h"
#include "providers/slurm/changes/compare.h"
#include "providers/slurm/changes/references.h"
#include "providers/slurm/changes/scratch.h"
#include "providers/slurm/gres_file.h"
#include "providers/slurm/node_files.h"
#include "providers/slurm/site/render.h"

namespace mgmt::slurm::changes {
namespace {

constexpr size_t kLongestDiff = 128 << 10;

absl::StatusOr<std::string> UnifiedDiff(const std::string& path, const std::string& before,
                                        const std::string& after) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Scratch> scratch, Scratch::Make());
  RETURN_IF_ERROR(WriteFile(*scratch / "before", before, 0600));
  ASSIGN_OR_RETURN(Output diff, Run({.argv = {"diff", "--unified", "--text", "--label", path,
                                              "--label", path, *scratch / "before", "-"},
                                     .input = after}));
  if (diff.exit_code > 1) return absl::UnavailableError(diff.err);
  if (diff.out.size() > kLongestDiff) {
    diff.out = diff.out.substr(0, diff.out.rfind('\n', kLongestDiff)) + "\n... and more\n";
  }
  // The API takes only UTF-8.
  const std::string quoted =
      nlohmann::json(diff.out).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return nlohmann::json::parse(quoted).get<std::string>();
}

absl::Status AddDiffs(const Tools& tools, const Plan& plan, SlurmConfigured& result) {
  const auto add = [&](const std::string& path, const std::string& before,
                       const std::string& after) -> absl::Status {
    if (before == after) return absl::OkStatus();
    ASSIGN_OR_RETURN(result.diffs[path], UnifiedDiff(path, before, after));
    return absl::OkStatus();
  };
  const bool conf_differs =
      !plan.changed_keys.empty() || !plan.changed_base_keys.empty() || !plan.on_disk.damage.ok();
  if (conf_differs) {
    RETURN_IF_ERROR(add(tools.folder.include_path(), plan.on_disk.include, plan.wanted.include));
  }
  for (const auto& [path, file] : plan.wanted.files) {
    if (!file.link().empty() && !IsSibling(NameOf(path))) continue;
    const bool differs = path == plan.wanted.base.path
                             ? conf_differs
                             : !SaysTheSame(path, plan.on_disk.overlay, plan.wanted.overlay,
                                            tools.folder.gres_path(), plan.version);
    if (!differs) continue;
    std::string before = plan.on_disk.overlay.Read(path).value_or("");
    std::string after = plan.wanted.overlay.Read(path).value_or("");
    if (HoldsSecret(path)) {
      before = WithoutPasswords(before);
      after = WithoutPasswords(after);
      if (before == after) result.notes.push_back("the password in " + path + " changes");
    }
    RETURN_IF_ERROR(add(path, before, after));
  }
  return absl::OkStatus();
}

void NoteFiles(const Plan& plan, std::vector<std::string>& notes) {
  for (const std::string& path : plan.edited) {
    notes.push_back(path + " was edited by hand; it will be kept aside and written anew");
  }
  for (const std::string& path : plan.wanted.ours) {
    const auto present = plan.on_disk.files.find(path);
    if (plan.taken.ours.contains(path) || present == plan.on_disk.files.end() ||
        present->second.absent() ||
        present->second.content() == plan.wanted.files.at(path).content()) {
      continue;
    }
    notes.push_back(path + " is taken over; the present file will be kept aside");
  }
}

void NoteSettings(const Plan& plan, std::vector<std::string>& notes) {
  std::vector<std::string> for_slurmd;
  for (const KeyRule& rule : plan.rules) {
    const bool reads_anew = plan.version >= kReexecutes && !rule.NeedsRestart(plan.version);
    if (rule.binds_slurmd && !reads_anew) for_slurmd.emplace_back(rule.name);
  }
  if (!for_slurmd.empty() && plan.HasSection()) {
    notes.push_back(absl::StrCat("a slurmd that is running takes the new ",
                                 absl::StrJoin(for_slurmd, ", "), " only when it is restarted"));
  }
  const std::vector<DeclaredFile> scripts = RenderSlurmScripts(plan.site);
  for (const Statement& line : plan.wanted.base.statements) {
    if (!IsDeclared(line) || line.IsDefinition()) continue;
    const std::string counts = plan.wanted.merged.Value(line.key);
    if ((line.key == "resumerate" || line.key == "suspendrate" || line.key == "suspendtimeout" ||
         line.key == "treewidth") &&
        counts != line.value) {
      notes.push_back(absl::StrCat(line.where, ": the queues need ", counts, ", which wins"));
    }
    const bool runs_on_nodes = line.key == "prolog" || line.key == "epilog" ||
                               line.key == "taskprolog" || line.key == "taskepilog";
    const auto brings = [&](const DeclaredFile& script) { return script.path == line.value; };
    if (runs_on_nodes && plan.changed_keys.contains(line.key) &&
        !absl::StrContains(line.value, '*') && !Overlay().Exists(line.value) &&
        std::ranges::none_of(scripts, brings)) {
      notes.push_back(absl::StrCat(line.where, ": ", line.value,
                                   " has no source and is not on the ",
                                   "controller. Jobs fail on a node that lacks it"));
    }
  }
}

void NoteSteps(const Plan& plan, std::vector<std::string>& notes) {
  notes.insert(notes.end(), plan.steps.notes.begin(), plan.steps.notes.end());
  if (!plan.steps_are_new) return;
  std::vector<std::string> names;
  for (const auto* stage : {&plan.steps.before, &plan.steps.after, &plan.steps.last}) {
    for (const v1::HostStep& step : *stage) names.push_back(step.name());
  }
  notes.push_back("the controller's agent sees to these steps: " + absl::StrJoin(names, ", "));
}

}  // namespace

absl::Status Describe(const Tools& tools, const Plan& plan, SlurmConfigured& result) {
  result.notes = plan.notes;
  NoteFiles(plan, result.notes);
  NoteSettings(plan, result.notes);
  NoteSteps(plan, result.notes);
  return AddDiffs(tools, plan, result);
}

absl::StatusOr<v1::NodeFiles> FilesForNodes(const Tools& tools, const SlurmModel& model,
                                            const State& state, Version version) {
  const auto generated = ParseStatements(tools.folder.include_path(),
                                         SplitAtTopology(WithoutDeclared(state.include)).first);
  const TopologyPlanner planner(model, state.base, tools.folder, version, state.overlay);
  ASSIGN_OR_RETURN(v1::NodeFiles files,
                   CollectNodeFiles(Merge(state.base, generated.value_or(std::vector<Statement>())),
                                    planner.SharesWithNodes(), state.overlay));
  files.set_site_gres_conf(
      WithoutOurGres(files.site_gres_conf(), tools.folder.gres_path(), state.overlay));
  // What is left are the files of other clusters, for their clients.
  for (const std::string& path : state.ours) {
    const std::string name = NameOf(path);
    if (path == state.base.path || IsSibling(name) || HoldsSecret(path) ||
        name == "job_submit.lua") {
      continue;
    }
    v1::NodeFiles::File* file = files.add_files();
    file->set_name(name);
    file->set_content(state.files.at(path).content());
  }
  return files;
}

}  // namespace mgmt::slurm::changes
