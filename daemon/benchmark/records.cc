#include "daemon/benchmark/records.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "base/digest.h"
#include "base/hostlist.h"
#include "base/status.h"
#include "base/text.h"
#include "daemon/config/health/shapes.h"

namespace mgmt::benchmark {
namespace {

constexpr size_t kLargestRecipeRecord = 64 << 10;

void AddOption(v1::CheckSpec& check, const std::string& key, const std::string& value) {
  v1::Setting& option = *check.add_options();
  option.set_key(key);
  option.add_value(value);
}

}  // namespace

const v1::Figure* HeadlineOf(const v1::CheckRun& run) {
  for (const v1::Figure& figure : run.status().result().figures()) {
    if (figure.part().empty()) return &figure;
  }
  return nullptr;
}

std::string ErrorOf(const v1::CheckRun& run) {
  const v1::CheckRun::Status& status = run.status();
  if (!status.result().findings().empty()) return status.result().findings(0).message();
  return status.error().empty() ? "it gave no figure" : status.error();
}

v1::Benchmark Describe(const v1::CheckRun& run, bool in_full) {
  const v1::CheckRun::Spec& spec = run.spec();
  const v1::CheckRun::Status& status = run.status();
  const v1::CheckSpec& check = spec.check();
  v1::Benchmark out;
  out.set_id(run.meta().name());
  *out.mutable_created_at() = run.meta().created_at();
  const bool is_amd =
      absl::string_view(config::GpuVendorOf(config::ExpectedOf(spec.shape(), {}))) == "amd";
  out.set_kind(check.kind() == v1::CheckSpec::RECIPE ? "dgxc" : is_amd ? "rccl" : "nccl");
  out.set_test("all_reduce");
  int gpus = check.nodes_size() * check.gpus_per_node();
  for (const v1::Setting& option : check.options()) {
    if (option.value().empty()) continue;
    if (option.key() == "collective" || option.key() == "workload") {
      out.set_test(option.value(0));
    } else if (option.key() != "gpus" || !absl::SimpleAtoi(option.value(0), &gpus)) {
      *out.add_options() = option;
    }
  }
  out.set_gpus(gpus);
  const v1::Figure* headline = HeadlineOf(run);
  if (!status.has_finished_at()) {
    out.set_state(status.has_started_at() ? "running" : "pending");
  } else {
    out.set_state(headline != nullptr ? "done" : "failed");
    if (headline == nullptr) out.set_error(ErrorOf(run));
  }
  out.set_nodes(FoldHostlist({check.nodes().begin(), check.nodes().end()}));
  out.set_cluster(spec.cluster());
  out.set_shape(spec.shape());
  out.set_image(spec.image());
  out.set_label(spec.label());
  out.set_actor(spec.actor());
  out.set_job(status.job());
  if (headline != nullptr) *out.add_figures() = *headline;
  if (!in_full) return out;
  for (const v1::Figure& figure : status.result().figures()) {
    if (&figure != headline) *out.add_figures() = figure;
  }
  if (check.kind() != v1::CheckSpec::RECIPE) *out.mutable_ranks() = check.nodes();
  out.set_log(status.result().log());
  return out;
}

absl::Status List(const v1::ListBenchmarksRequest& request, const View& view,
                  v1::ListBenchmarksResponse& response) {
  std::vector<const v1::CheckRun*> runs;
  view.All<v1::CheckRun>().ForEach([&](const std::string&, const v1::CheckRun& run) {
    if (run.spec().purpose() == v1::CheckRun::BENCHMARK) runs.push_back(&run);
  });
  if (request.ids().empty()) {
    std::ranges::sort(runs, std::greater(), [](const v1::CheckRun* run) {
      return std::pair(CreatedAt(*run), run->meta().name());
    });
    for (const v1::CheckRun* run : runs) *response.add_benchmarks() = Describe(*run, false);
  }
  if (request.ids_size() > 2) return absl::InvalidArgumentError("at most two are shown in full");
  for (const std::string& id : request.ids()) {
    const auto matches = [&](const v1::CheckRun* run) {
      return run->meta().name().starts_with(id);
    };
    const auto count = std::ranges::count_if(runs, matches);
    if (count != 1) {
      return absl::InvalidArgumentError(
          absl::StrCat(count == 0 ? "no benchmark has an id that starts" : "several ids start",
                       " with '", OneLine(id, 80), "'; see `mgmt benchmark list`"));
    }
    *response.add_benchmarks() = Describe(**std::ranges::find_if(runs, matches), true);
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Benchmark> KeepRecipe(const v1::Benchmark& recipe, const std::string& actor,
                                         Context& context) {
  if (recipe.ByteSizeLong() > kLargestRecipeRecord || recipe.job() == 0 || recipe.test().empty() ||
      !std::ranges::all_of(recipe.figures(),
                           [](auto& one) { return std::isfinite(one.value()); })) {
    return absl::InvalidArgumentError(
        "a recipe needs a job, a workload and finite figures, in 64 KiB");
  }
  v1::CheckRun run;
  v1::CheckRun::Spec& spec = *run.mutable_spec();
  v1::CheckSpec& check = *spec.mutable_check();
  check.set_kind(v1::CheckSpec::RECIPE);
  *check.mutable_options() = recipe.options();
  AddOption(check, "workload", OneLine(recipe.test(), 200));
  AddOption(check, "gpus", absl::StrCat(recipe.gpus()));
  const std::string name =
      Sha256Hex(absl::StrCat(recipe.job(), " ", check.SerializeAsString())).substr(0, 32);
  if (const auto* kept = context.view.Find<v1::CheckRun>(name)) return Describe(*kept, false);
  run.mutable_meta()->set_name(name);
  *run.mutable_meta()->mutable_created_at() = context.stamp();
  ASSIGN_OR_RETURN(const std::vector<std::string> nodes, ExpandHostlist(recipe.nodes()));
  check.mutable_nodes()->Assign(nodes.begin(), nodes.end());
  if (const v1::Machine* first = nodes.empty() ? nullptr : context.view.CurrentMachine(nodes[0])) {
    spec.set_cluster(first->spec().cluster());
    spec.set_shape(first->spec().offer().shape());
    spec.set_image(first->spec().offer().image());
  }
  spec.set_purpose(v1::CheckRun::BENCHMARK);
  spec.set_label(OneLine(recipe.label(), 200));
  spec.set_actor(actor);
  v1::CheckRun::Status& status = *run.mutable_status();
  status.set_job(recipe.job());
  status.set_error(OneLine(recipe.error()));
  *status.mutable_result()->mutable_figures() = recipe.figures();
  *status.mutable_finished_at() = context.stamp();
  context.Put(run);
  return Describe(run, false);
}

}  // namespace mgmt::benchmark
