// mgmt benchmark list, show and compare
#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/benchmark/groups.h"
#include "client/connection.h"
#include "client/output.h"
#include "mgmt/v1/benchmarks.grpc.pb.h"

namespace mgmt::client {
namespace {

constexpr char kCompareDetails[] =
    R"(With one id, it is compared with the last one before it that had the same
test, options, shape and number of GPUs.

  mgmt benchmark compare 3f2a91c4 --tolerance 5)";

struct ResultOptions {
  std::string id;
  std::vector<std::string> ids;
  std::string cluster;
  bool log = false;
  std::optional<int> tolerance;
};

absl::StatusOr<v1::ListBenchmarksResponse> FetchBenchmarks(const Invocation& call,
                                                           const std::vector<std::string>& ids) {
  v1::ListBenchmarksRequest request;
  request.mutable_ids()->Assign(ids.begin(), ids.end());
  return Call(call.socket, &v1::Benchmarks::Stub::ListBenchmarks, request);
}

std::string FigureText(const v1::Figure& figure) {
  return absl::StrFormat("%.2f %s", figure.value(), figure.unit());
}

std::string FigureName(const v1::Figure& figure) {
  return figure.part().empty() ? figure.name() : absl::StrCat(figure.name(), " ", figure.part());
}

// Which installation ran a recipe does not change what it measures.
std::string OptionsText(const v1::Benchmark& benchmark) {
  std::vector<std::string> words;
  for (const v1::Setting& option : benchmark.options()) {
    if (option.key() == "install") continue;
    words.push_back(absl::StrCat(option.key(), "=", absl::StrJoin(option.value(), ",")));
  }
  return absl::StrJoin(words, " ");
}

// The first four say what was measured.
constexpr size_t kTraitsOfTest = 4;
std::vector<std::pair<std::string, std::string>> TraitsOf(const v1::Benchmark& benchmark) {
  return {{"test", benchmark.kind() + " " + benchmark.test()},
          {"options", OptionsText(benchmark)},
          {"shape", benchmark.shape()},
          {"gpus", absl::StrCat(benchmark.gpus())},
          {"nodes", benchmark.nodes()},
          {"cluster", benchmark.cluster()},
          {"image", benchmark.image()},
          {"label", benchmark.label()}};
}

absl::StatusOr<std::string> EarlierLike(const Invocation& call, const std::string& id) {
  ASSIGN_OR_RETURN(const auto named, FetchBenchmarks(call, {id}));
  ASSIGN_OR_RETURN(const auto all, FetchBenchmarks(call, {}));
  const auto traits = TraitsOf(named.benchmarks(0));
  bool is_earlier = false;
  for (const v1::Benchmark& other : all.benchmarks()) {
    if (is_earlier && other.state() == "done" &&
        std::equal(traits.begin(), traits.begin() + kTraitsOfTest, TraitsOf(other).begin())) {
      return other.id();
    }
    is_earlier |= other.id() == named.benchmarks(0).id();
  }
  return absl::NotFoundError("no earlier benchmark is like it; name the one to compare with");
}

absl::Status CompareBenchmarks(const Invocation& call, const ResultOptions& options) {
  std::vector<std::string> ids = options.ids;
  if (ids.size() > 2) return UsageError("give one id or two");
  if (ids.size() == 1) {
    ASSIGN_OR_RETURN(const std::string earlier, EarlierLike(call, ids[0]));
    ids.insert(ids.begin(), earlier);
  }
  ASSIGN_OR_RETURN(const auto both, FetchBenchmarks(call, ids));
  for (const v1::Benchmark& one : both.benchmarks()) {
    if (one.state() == "done") continue;
    return absl::FailedPreconditionError(ShortId(one) + " has no figures; it is " + one.state());
  }
  const v1::Benchmark& before = both.benchmarks(0);
  const v1::Benchmark& after = both.benchmarks(1);
  Json json = {{"before", before.id()},
               {"after", after.id()},
               {"differences", Json::array()},
               {"figures", Json::array()}};
  std::vector<Row> rows = {{"", ShortId(before), ShortId(after), "CHANGE"}};
  const auto old_traits = TraitsOf(before);
  const auto new_traits = TraitsOf(after);
  for (size_t i = 0; i < old_traits.size(); ++i) {
    const auto& [name, value] = old_traits[i];
    if (value == new_traits[i].second) continue;
    rows.push_back({name, value, new_traits[i].second});
    json["differences"].push_back(
        {{"name", name}, {"before", value}, {"after", new_traits[i].second}});
  }
  std::optional<double> loss;
  for (const v1::Figure& now : after.figures()) {
    const auto old = std::ranges::find(before.figures(), FigureName(now), FigureName);
    if (old == before.figures().end() || old->value() <= 0) continue;
    const double change = 100 * (now.value() / old->value() - 1);
    if (!loss) loss = now.lower_is_better() ? change : -change;
    rows.push_back(
        {FigureName(now), FigureText(*old), FigureText(now), absl::StrFormat("%+.1f%%", change)});
    json["figures"].push_back({{"name", now.name()},
                               {"part", now.part()},
                               {"unit", now.unit()},
                               {"before", old->value()},
                               {"after", now.value()},
                               {"change_percent", change}});
  }
  if (!loss) return absl::FailedPreconditionError("these two have no figure in common");
  rows[0][0] = "FIGURE";
  PrintData(call, json, rows);
  if (!options.tolerance || *loss <= *options.tolerance) return absl::OkStatus();
  return absl::AbortedError(absl::StrFormat("%s is %.1f%% worse", ShortId(after), *loss));
}

absl::Status ShowBenchmark(const Invocation& call, const ResultOptions& options) {
  ASSIGN_OR_RETURN(const auto found, FetchBenchmarks(call, {options.id}));
  const v1::Benchmark& benchmark = found.benchmarks(0);
  call.json ? PrintJson(ToJson(benchmark)) : PrintBenchmark(benchmark);
  if (options.log && !call.json) {
    PrintSection("Output", absl::StrSplit(benchmark.log(), '\n', absl::SkipEmpty()));
  }
  return absl::OkStatus();
}

absl::Status ListKept(const Invocation& call, const ResultOptions& options) {
  ASSIGN_OR_RETURN(const auto all, FetchBenchmarks(call, {}));
  v1::ListBenchmarksResponse chosen;
  for (const v1::Benchmark& one : all.benchmarks()) {
    if (options.cluster.empty() || one.cluster() == options.cluster) *chosen.add_benchmarks() = one;
  }
  PrintBenchmarks(call, chosen);
  return absl::OkStatus();
}

}  // namespace

void AddSetting(google::protobuf::RepeatedPtrField<v1::Setting>& settings, const std::string& key,
                const std::string& value) {
  v1::Setting& setting = *settings.Add();
  setting.set_key(key);
  setting.add_value(value);
}

std::string SettingOf(const v1::Benchmark& benchmark, const std::string& key) {
  const auto found = std::ranges::find(benchmark.options(), key, &v1::Setting::key);
  return found == benchmark.options().end() ? "" : absl::StrJoin(found->value(), ",");
}

std::string ShortId(const v1::Benchmark& benchmark) { return benchmark.id().substr(0, 8); }

void PrintBenchmark(const v1::Benchmark& benchmark) {
  auto fields = TraitsOf(benchmark);
  fields.insert(fields.begin(), {{"id", ShortId(benchmark)},
                                 {"time", TimeText(benchmark.created_at())},
                                 {"state", benchmark.state()},
                                 {"error", benchmark.error()},
                                 {"job", benchmark.job() > 0 ? absl::StrCat(benchmark.job()) : ""},
                                 {"by", benchmark.actor()}});
  for (const auto& [name, value] : fields) {
    if (!value.empty()) PrintLine(absl::StrFormat("%-9s%s", name + ":", value));
  }
  if (benchmark.figures().empty()) return;
  std::vector<Row> rows = {{"FIGURE", "VALUE"}};
  for (const v1::Figure& figure : benchmark.figures()) {
    rows.push_back({FigureName(figure), FigureText(figure)});
  }
  PrintLine("");
  PrintTable(rows);
}

void PrintBenchmarks(const Invocation& call, const v1::ListBenchmarksResponse& list) {
  std::vector<Row> rows = {{"ID", "TIME", "KIND", "TEST", "GPUS", "RESULT", "CLUSTER", "LABEL"}};
  for (const v1::Benchmark& one : list.benchmarks()) {
    rows.push_back({ShortId(one), TimeText(one.created_at()), one.kind(), one.test(),
                    absl::StrCat(one.gpus()),
                    one.state() == "done" ? FigureText(one.figures(0)) : one.state(), one.cluster(),
                    one.label()});
  }
  PrintData(call, ToJson(list)["benchmarks"], rows);
}

Subcommands ResultCommands() {
  const auto options = std::make_shared<ResultOptions>();
  return {{.name = "benchmark list",
           .help = "List the last 500 benchmarks, newest first",
           .options = {{.names = "--cluster",
                        .help = "Only this cluster's",
                        .target = &options->cluster,
                        .value_name = "NAME",
                        .completion = Completion::kClusters}},
           .run = [options](const Invocation& call) { return ListKept(call, *options); },
           .formats = {Format::kTable, Format::kJson, Format::kYaml, Format::kCsv}},
          {.name = "benchmark show",
           .help = "Show a benchmark with all its figures",
           .options = {{"id", "Its id, or the start of that", &options->id, "ID", true},
                       {"--log", "Also the end of its output", &options->log}},
           .prints_data = true,
           .run = [options](const Invocation& call) { return ShowBenchmark(call, *options); }},
          {.name = "benchmark compare",
           .help = "Compare a benchmark with an earlier one",
           .options = {{"ids", "The earlier and the later one, or only the later", &options->ids,
                        "ID", true},
                       {.names = "--tolerance",
                        .help = "Exit 1 if its first figure is worse by more than this",
                        .target = &options->tolerance,
                        .value_name = "PERCENT",
                        .most = 100}},
           .prints_data = true,
           .run = [options](const Invocation& call) { return CompareBenchmarks(call, *options); },
           .details = kCompareDetails}};
}

}  // namespace mgmt::client
