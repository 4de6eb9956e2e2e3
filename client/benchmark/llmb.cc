#include "client/benchmark/llmb.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/hostlist.h"
#include "base/process.h"
#include "base/status.h"
#include "base/text.h"
#include "client/benchmark/groups.h"
#include "client/output.h"

namespace mgmt::client {
namespace {

namespace fs = std::filesystem;

constexpr absl::Duration kLlmbPatience = absl::Minutes(30);
// workloads/<name>/experiments, and the launchers' folders below that.
constexpr int kDeepestExperiment = 4;

// The rows of `llmb-run jobs show` that are figures, the one to go by first.
constexpr struct {
  const char* row;
  const char* name;
  const char* unit;
  bool lower_is_better;
} kRecipeFigures[] = {{"TFLOPS/GPU", "throughput", "TFLOPS/GPU", false},
                      {"Tokens/s/GPU", "tokens", "tokens/s/GPU", false},
                      {"s/iter", "step_time", "s", true}};

constexpr const char* kEndedStates[] = {"BOOT_FAIL", "CANCELLED",     "COMPLETED",
                                        "DEADLINE",  "FAILED",        "NODE_FAIL",
                                        "PURGED",    "OUT_OF_MEMORY", "TIMEOUT"};

bool IsInstallation(const fs::path& folder) {
  std::error_code error;
  return fs::exists(folder / "cluster_config.yaml", error);
}

// As the installer names it. Empty for a shape that has no recipes.
std::string GpuTypeOf(const std::string& shape) {
  for (const std::string type : {"h100", "b200", "b300", "gb200", "gb300"}) {
    if (absl::StrContains(absl::AsciiStrToLower(shape), "." + type)) return type;
  }
  return "";
}

absl::Status FetchRecipes(const LlmbInstall& install, const fs::path& checkout) {
  std::error_code error;
  if (fs::exists(checkout, error)) return absl::OkStatus();
  const fs::path partial = checkout.string() + ".partial";
  fs::remove_all(partial, error);
  PrintProgress("fetching " + install.source);
  RETURN_IF_ERROR(RunChecked({.argv = {"git", "clone", "--quiet", "--depth=1",
                                       "--branch=" + install.ref, "--", install.source, partial},
                              .timeout = kLlmbPatience})
                      .status());
  return rename(partial.c_str(), checkout.c_str()) == 0 ? absl::OkStatus()
                                                        : SystemError(checkout.string());
}

}  // namespace

absl::StatusOr<Llmb> Llmb::Open(const std::string& folder) {
  if (folder.empty()) return UsageError("give --dir, or set LLMB_INSTALL");
  std::error_code error;
  fs::path path = fs::weakly_canonical(fs::absolute(folder, error), error);
  if (!IsInstallation(path)) path /= "install";
  if (!IsInstallation(path)) {
    return absl::NotFoundError("no recipes are installed in " + folder +
                               "; see `mgmt benchmark dgxc install`");
  }
  // Others may then add to its history and experiments.
  umask(umask(0) & ~S_IRWXG);
  return Llmb(path);
}

absl::StatusOr<std::string> Llmb::RunLlmb(std::vector<std::string> arguments) const {
  arguments.insert(arguments.begin(), {"env", "--chdir=" + folder_, "./llmb-run"});
  ASSIGN_OR_RETURN(const Output output, Run({.argv = std::move(arguments),
                                             .env = {{"LLMB_INSTALL", folder_}},
                                             .timeout = kLlmbPatience}));
  if (output.exit_code == 0) return output.out;
  return absl::UnknownError(absl::StrCat("llmb-run failed:\n", output.out, output.err));
}

absl::StatusOr<std::vector<uint32_t>> Llmb::Submit(
    const std::vector<std::string>& arguments) const {
  std::vector<std::string> words = {"submit"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  ASSIGN_OR_RETURN(const std::string text, RunLlmb(std::move(words)));
  std::vector<uint32_t> jobs;
  for (absl::string_view word : absl::StrSplit(text, absl::ByAnyChar(" \n\033"))) {
    uint32_t job = 0;
    if (absl::ConsumePrefix(&word, "jobid=") && absl::SimpleAtoi(word, &job)) jobs.push_back(job);
  }
  if (jobs.empty()) return absl::UnknownError("llmb-run submitted no job:\n" + text);
  return jobs;
}

std::set<uint32_t> Llmb::Jobs() const {
  std::set<uint32_t> jobs;
  std::error_code error;
  for (const fs::directory_entry& workload :
       fs::directory_iterator(folder_ + "/workloads", error)) {
    fs::recursive_directory_iterator at(workload.path() / "experiments",
                                        fs::directory_options::skip_permission_denied, error);
    for (; at != fs::recursive_directory_iterator(); at.increment(error)) {
      if (at.depth() >= kDeepestExperiment) at.disable_recursion_pending();
      const std::string name = at->path().filename();
      absl::string_view id = name;
      uint32_t job = 0;
      if (absl::ConsumePrefix(&id, "llmb-config_") && absl::ConsumeSuffix(&id, ".yaml") &&
          absl::SimpleAtoi(id, &job)) {
        jobs.insert(job);
      }
    }
  }
  return jobs;
}

absl::StatusOr<v1::Benchmark> Llmb::Read(uint32_t job) const {
  ASSIGN_OR_RETURN(const std::string text, RunLlmb({"jobs", "show", absl::StrCat(job)}));
  std::map<std::string, std::string> rows;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::pair<absl::string_view, absl::string_view> row =
        absl::StrSplit(line, absl::MaxSplits(" :", 1));
    rows.emplace(OneLine(absl::StripAsciiWhitespace(row.first)),
                 OneLine(absl::StripAsciiWhitespace(row.second), 32 << 10));
  }
  int gpus = 0;
  if (rows["Job ID"] != absl::StrCat(job) || rows["Workload"].empty() ||
      !absl::SimpleAtoi(rows["Scale"], &gpus)) {
    return absl::UnknownError("llmb-run printed no such job: " + OneLine(text, 300));
  }
  v1::Benchmark recipe;
  recipe.set_job(job);
  recipe.set_gpus(gpus);
  recipe.set_test(rows["Workload"]);
  AddSetting(*recipe.mutable_options(), "model", rows["Model"]);
  AddSetting(*recipe.mutable_options(), "dtype", rows["DType"]);
  for (const std::string row : {"Profile", "Proxy"}) {
    if (rows[row] == "Yes")
      AddSetting(*recipe.mutable_options(), absl::AsciiStrToLower(row), "yes");
  }
  AddSetting(*recipe.mutable_options(), "install", folder_);
  const std::string state = rows["Status"].substr(0, rows["Status"].find(' '));
  recipe.set_state(std::ranges::count(kEndedStates, state) > 0 ? "done" : "pending");
  if (rows["Node List"] != "None assigned" && ExpandHostlist(rows["Node List"]).ok()) {
    recipe.set_nodes(rows["Node List"]);
  }
  for (const auto& [row, name, unit, lower_is_better] : kRecipeFigures) {
    double value = 0;
    if (!absl::SimpleAtod(rows[row], &value) || !std::isfinite(value)) continue;
    v1::Figure& figure = *recipe.add_figures();
    figure.set_name(name);
    figure.set_value(value);
    figure.set_unit(unit);
    figure.set_lower_is_better(lower_is_better);
  }
  // The figures of a training that has diverged mean nothing.
  if (rows["Perf Parse"].starts_with("invalid")) recipe.clear_figures();
  if (recipe.figures().empty()) {
    recipe.set_error(absl::StrCat("the job is ", state, ", and its log gave no figure (",
                                  rows["Perf Parse"], "); see ", rows["Log Dir"]));
  }
  return recipe;
}

absl::Status BecomeLlmbInstaller(const LlmbInstall& install) {
  const std::string gpu_type = GpuTypeOf(install.nodes.shape());
  if (gpu_type.empty()) {
    return absl::FailedPreconditionError(
        "the recipes are for H100, B200, B300, GB200 and GB300, not " + install.nodes.shape());
  }
  std::error_code error;
  const fs::path folder = fs::absolute(install.folder, error);
  if (IsInstallation(folder) || IsInstallation(folder / "install")) {
    return absl::AlreadyExistsError("recipes are installed in " + install.folder +
                                    " already; to add workloads, run llmb-install there");
  }
  // All of it is for the folder's group.
  umask(S_IWOTH);
  const bool is_new = !fs::exists(folder, error);
  RETURN_IF_ERROR(MakeDirectories(folder, 0775));
  if (is_new && chmod(folder.c_str(), 02775) != 0) return SystemError(folder.string());
  const fs::path checkout = folder / "source";
  RETURN_IF_ERROR(FetchRecipes(install, checkout));
  // JSON is YAML. A token in here would end up in the shared cluster_config.yaml.
  const Json play = {{"venv_type", "uv"},
                     {"install_path", (folder / "install").string()},
                     {"slurm",
                      {{"account", install.account},
                       {"gpu_partition", install.nodes.queue()},
                       {"cpu_partition", install.nodes.queue()},
                       {"gpu_partition_gres", install.nodes.gpus_per_node()},
                       {"cpu_partition_gres", install.nodes.gpus_per_node()}}},
                     {"gpu_type", gpu_type},
                     {"node_architecture", gpu_type.starts_with("gb") ? "aarch64" : "x86_64"},
                     {"install_method", "slurm"},
                     {"selected_workloads", install.workloads}};
  const std::string play_file = folder / "play.yaml";
  RETURN_IF_ERROR(
      WriteFile(play_file, play.dump(2, ' ', false, Json::error_handler_t::replace) + "\n", 0664));
  // Its Python would otherwise be in this user's home.
  setenv("UV_PYTHON_INSTALL_DIR", (folder / "python").c_str(), 0);
  if (chdir(checkout.c_str()) != 0) return SystemError(checkout.string());
  execl("./install.sh", "./install.sh", "--play", play_file.c_str(), nullptr);
  return SystemError((checkout / "install.sh").string());
}

}  // namespace mgmt::client
