// mgmt benchmark dgxc install, submit and collect
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/hostlist.h"
#include "client/benchmark/groups.h"
#include "client/benchmark/llmb.h"
#include "client/connection.h"
#include "client/output.h"
#include "client/shared_options.h"
#include "mgmt/v1/benchmarks.grpc.pb.h"

namespace mgmt::client {
namespace {

constexpr absl::Duration kRecipePoll = absl::Seconds(30);

constexpr char kRecipeDetails[] =
    R"(These run NVIDIA's own programs as you, with your HF_TOKEN and registry
credentials. The nodes need Pyxis and Enroot, and Slurm needs accounting.

  mgmt benchmark dgxc install --dir /shared/dgxc --cluster train \
      --account ml --workload pretrain_llama3.1
  export LLMB_INSTALL=/shared/dgxc/install
  mgmt benchmark dgxc submit --workload pretrain_llama3.1_70b --count 8
  mgmt benchmark dgxc collect --wait)";

struct RecipeOptions {
  std::string folder = EnvironmentValue("LLMB_INSTALL");
  LlmbInstall install{.source = "https://github.com/NVIDIA/dgxc-benchmarking.git",
                      .ref = "v26.06.01"};
  NodeChoice nodes;
  std::string workload;
  std::string dtype = "fp8";
  int scale = 0;
  std::vector<std::string> more;
  std::vector<std::string> jobs;
  std::string label;
  bool wait = false;

  Option FolderOption() {
    return {.names = "--dir",
            .help = "Where they are installed. Default: $LLMB_INSTALL",
            .target = &folder,
            .value_name = "DIR",
            .completion = Completion::kFiles};
  }
};

// Slurm queues the recipe's job, so the nodes need not be free.
absl::StatusOr<v1::MeasureResponse::Plan> PlanFor(const Invocation& call, const NodeChoice& nodes) {
  v1::MeasureRequest request = nodes.request;
  request.set_count(nodes.count);
  request.set_wait(true);
  request.set_dry_run(true);
  v1::MeasureResponse::Plan plan;
  RETURN_IF_ERROR(
      CallMeasure(call, request, [&](const auto& response) { plan = response.plan(); }));
  return plan;
}

absl::Status InstallRecipes(const Invocation& call, const RecipeOptions& options) {
  LlmbInstall install = options.install;
  ASSIGN_OR_RETURN(install.nodes, PlanFor(call, options.nodes));
  return BecomeLlmbInstaller(install);
}

absl::Status SubmitRecipe(const Invocation& call, const RecipeOptions& options) {
  if (options.nodes.empty() == (options.scale == 0)) {
    return UsageError("give either --scale, or --nodes, --fields, --cluster or --count");
  }
  std::vector<std::string> arguments = {"--workload", options.workload, "--dtype", options.dtype};
  int scale = options.scale;
  if (scale == 0) {
    ASSIGN_OR_RETURN(const auto plan, PlanFor(call, options.nodes));
    scale = plan.nodes_size() * plan.gpus_per_node();
    arguments.insert(arguments.end(),
                     {"--nodelist", FoldHostlist({plan.nodes().begin(), plan.nodes().end()})});
  }
  arguments.insert(arguments.end(), {"--scale", absl::StrCat(scale)});
  arguments.insert(arguments.end(), options.more.begin(), options.more.end());
  ASSIGN_OR_RETURN(const Llmb llmb, Llmb::Open(options.folder));
  ASSIGN_OR_RETURN(const std::vector<uint32_t> jobs, llmb.Submit(arguments));
  if (call.json) {
    PrintJson({{"jobs", jobs}, {"gpus", scale}});
  } else {
    for (const uint32_t job : jobs)
      PrintLine(absl::StrCat("Submitted job ", job, " on ", scale, " GPUs"));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::set<uint32_t>> JobsToCollect(const Invocation& call,
                                                 const RecipeOptions& options, const Llmb& llmb) {
  std::set<uint32_t> jobs;
  for (const std::string& word : options.jobs) {
    uint32_t job = 0;
    if (!absl::SimpleAtoi(word, &job)) return UsageError("'" + word + "' is no job id");
    jobs.insert(job);
  }
  if (!jobs.empty()) return jobs;
  jobs = llmb.Jobs();
  ASSIGN_OR_RETURN(const auto kept, Call(call.socket, &v1::Benchmarks::Stub::ListBenchmarks,
                                         v1::ListBenchmarksRequest()));
  for (const v1::Benchmark& one : kept.benchmarks()) {
    if (SettingOf(one, "install") == llmb.folder()) jobs.erase(one.job());
  }
  return jobs;
}

absl::Status CollectRecipes(const Invocation& call, const RecipeOptions& options) {
  ASSIGN_OR_RETURN(const Llmb llmb, Llmb::Open(options.folder));
  ASSIGN_OR_RETURN(std::set<uint32_t> jobs, JobsToCollect(call, options, llmb));
  v1::ListBenchmarksResponse collected;
  absl::Status failure;
  while (true) {
    for (const uint32_t job : std::exchange(jobs, {})) {
      absl::StatusOr<v1::Benchmark> recipe = llmb.Read(job);
      failure.Update(Annotate(recipe.status(), absl::StrCat("job ", job)));
      if (recipe.ok() && recipe->state() == "pending") jobs.insert(job);
      if (!recipe.ok() || jobs.contains(job)) continue;
      recipe->set_label(options.label);
      ASSIGN_OR_RETURN(*collected.add_benchmarks(),
                       Call(call.socket, &v1::Benchmarks::Stub::KeepRecipe, *recipe));
    }
    if (jobs.empty()) break;
    const std::string unfinished = "not ended yet: " + absl::StrJoin(jobs, ", ");
    options.wait ? PrintProgress(unfinished) : PrintError(unfinished);
    if (!options.wait) break;
    absl::SleepFor(kRecipePoll);
  }
  PrintBenchmarks(call, collected);
  return failure;
}

}  // namespace

Subcommands RecipeCommands() {
  const auto options = std::make_shared<RecipeOptions>();
  LlmbInstall& install = options->install;
  const Options installing = {
      {.names = "--dir",
       .help = "A new folder that all nodes share",
       .target = &install.folder,
       .value_name = "DIR",
       .required = true,
       .completion = Completion::kFiles},
      {"--workload", "Such as pretrain_llama3.1", &install.workloads, "NAME", true},
      {"--account", "The Slurm account of its jobs", &install.account, "NAME", true},
      {.names = "--cluster",
       .help = "Whose GPUs and queue it is for. Default: the only one with GPUs",
       .target = options->nodes.request.mutable_cluster(),
       .value_name = "NAME",
       .completion = Completion::kClusters},
      {"--source", "The recipes' Git repository. Default: NVIDIA's", &install.source, "URL"},
      {"--ref", "Its tag or branch. Default: " + install.ref, &install.ref, "REF"}};
  const Options submitting = {
      options->FolderOption(),
      {"--workload", "With its size, such as pretrain_llama3.1_70b", &options->workload, "NAME",
       true},
      {"--dtype", "Default: fp8", &options->dtype, "TYPE"},
      {.names = "--scale",
       .help = "So many GPUs, on nodes that Slurm chooses",
       .target = &options->scale,
       .value_name = "GPUS",
       .least = 1},
      {"more", "Further options of `llmb-run submit`, after --", &options->more, "WORD"}};
  return {{.name = "benchmark dgxc",
           .help = "Run NVIDIA's DGXC training recipes",
           .details = kRecipeDetails},
          {.name = "benchmark dgxc install",
           .help = "Install recipes once, for everyone",
           .options = installing,
           .run = [options](const Invocation& call) { return InstallRecipes(call, *options); }},
          {.name = "benchmark dgxc submit",
           .help = "Submit a recipe as a job of yours",
           .options = JoinOptions({options->nodes.AsOptions(), submitting}),
           .prints_data = true,
           .run = [options](const Invocation& call) { return SubmitRecipe(call, *options); }},
          {.name = "benchmark dgxc collect",
           .help = "Keep the figures of recipes that have ended",
           .options = {options->FolderOption(),
                       {"--label", "A note to keep with them", &options->label, "TEXT"},
                       {"--wait", "Until all have ended", &options->wait},
                       {"jobs", "Default: all that are not kept yet", &options->jobs, "JOB"}},
           .prints_data = true,
           .run = [options](const Invocation& call) { return CollectRecipes(call, *options); }}};
}

}  // namespace mgmt::client
