// mgmt benchmark run, mgmt nodes bisect
#include <algorithm>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/hostlist.h"
#include "base/text.h"
#include "client/benchmark/groups.h"
#include "client/connection.h"
#include "client/output.h"
#include "client/remote/node_call.h"
#include "client/shared_options.h"
#include "mgmt/v1/benchmarks.grpc.pb.h"
#include "proto/check_job.h"

namespace mgmt::client {
namespace {

constexpr char kRunDetails[] =
    R"(It is one Slurm job on all GPUs of the nodes, with ranks in the order of the
racks. The result is kept. An interrupt ends the job, unless it was detached.

  mgmt benchmark run --cluster train --label 'new image'
  mgmt benchmark run --count 16 --collective alltoall --max-bytes 2G)";

constexpr char kBisectDetails[] =
    R"(Runs an all-reduce on groups of the nodes side by side, round after round, and
judges them against each other and the shape's figure. A crash or a hang counts
as slow. It drains nothing, and exits 0 whenever it comes to a verdict.

  mgmt nodes bisect --nodes 'gpu-[1-64]'
  mgmt nodes bisect --cluster train --only-free --format json)";

// Such as 4096, 64K, 8M or 16G. Zero for anything else.
int64_t BytesOf(absl::string_view text) {
  const size_t unit =
      text.empty() ? text.npos : std::string("KMG").find(absl::ascii_toupper(text.back()));
  if (unit != text.npos) text.remove_suffix(1);
  const int shift = unit == text.npos ? 0 : 10 * static_cast<int>(unit + 1);
  int64_t number = 0;
  const bool fits = absl::SimpleAtoi(text, &number) && number > 0 && number <= (1LL << 40) >> shift;
  return fits ? number << shift : 0;
}

absl::Status CheckBytes(const std::string& text) {
  if (BytesOf(text) > 0) return absl::OkStatus();
  return absl::InvalidArgumentError("expected a size of at most 1024G, such as 4096, 8M or 16G");
}

struct MeasureOptions {
  NodeChoice nodes;
  std::string collective;
  std::string min_bytes;
  std::string max_bytes;
  std::string timeout;
  int iterations = 0;
  int tolerance = 0;
  int expected = 0;
  bool only_free = false;
  bool wait = false;
  bool dry_run = false;
  bool detach = false;

  Options Shared() {
    return JoinOptions(
        {nodes.AsOptions(),
         {{.names = "--only-free",
           .help = "Leave out nodes that are busy, drained or reserved",
           .target = &only_free,
           .one_of = "if not free"},
          {.names = "--wait",
           .help = "Wait for such nodes, in the queue like any job",
           .target = &wait,
           .one_of = "if not free"},
          {"--reservation", "Run in this reservation, which must admit Slurm's user",
           nodes.request.mutable_reservation(), "NAME"},
          {.names = "--collective",
           .help = "Default: all_reduce",
           .target = &collective,
           .value_name = "NAME",
           .choices = {std::begin(kCollectives), std::end(kCollectives)}},
          {"--min-bytes", "The smallest message. Default: 1G", &min_bytes, "SIZE", false,
           CheckBytes},
          {"--max-bytes", "The largest message. Default: 16G", &max_bytes, "SIZE", false,
           CheckBytes},
          {.names = "--iterations",
           .help = "At each size. Default: 50",
           .target = &iterations,
           .value_name = "N",
           .least = 1,
           .most = 100000},
          {"--timeout", "How long a job may run before it counts as hung. Default: 10m", &timeout,
           "TIME", false, [](const std::string& text) { return ParseTaskTimeout(text).status(); }},
          DryRunOption(&dry_run)}});
  }

  absl::StatusOr<v1::MeasureRequest> Request() const {
    if (nodes.empty()) return UsageError("give --nodes, --fields, --cluster or --count");
    v1::MeasureRequest request = nodes.request;
    request.set_count(nodes.count);
    request.set_only_free(only_free);
    request.set_wait(wait);
    request.set_dry_run(dry_run);
    request.set_detach(detach);
    request.set_tolerance_percent(tolerance);
    request.set_expected_gb_per_s(expected);
    ASSIGN_OR_RETURN(const absl::Duration limit, ParseTaskTimeout(timeout));
    request.set_limit_seconds(
        static_cast<int>(absl::ToInt64Seconds(absl::Ceil(limit, absl::Seconds(1)))));
    int64_t least = BytesOf(min_bytes);
    int64_t most = BytesOf(max_bytes);
    // One bound moves the other's default out of its way.
    if (least == 0 && most > 0 && most < BytesOf("1G")) least = most;
    if (most == 0 && least > BytesOf("8G")) most = least;
    if (most > 0 && least > most) return UsageError("--min-bytes is above --max-bytes");
    auto& options = *request.mutable_options();
    if (!collective.empty() && collective != "all_reduce")
      AddSetting(options, "collective", collective);
    if (least > 0) AddSetting(options, "min_bytes", absl::StrCat(least));
    if (most > 0) AddSetting(options, "max_bytes", absl::StrCat(most));
    if (iterations > 0) AddSetting(options, "iterations", absl::StrCat(iterations));
    return request;
  }
};

absl::Status ShowPlan(const Invocation& call, const v1::MeasureRequest& request) {
  return CallMeasure(call, request, [&](const v1::MeasureResponse& response) {
    call.json ? PrintJson(ToJson(response.plan()))
              : PrintLine("Would run on " + absl::StrJoin(response.plan().nodes(), ","));
  });
}

absl::Status RunBenchmark(const Invocation& call, const MeasureOptions& options) {
  ASSIGN_OR_RETURN(const v1::MeasureRequest request, options.Request());
  if (options.dry_run) return ShowPlan(call, request);
  v1::Benchmark last;
  RETURN_IF_ERROR(CallMeasure(call, request, [&](const v1::MeasureResponse& response) {
    if (!response.has_benchmark()) return;
    if (last.id().empty()) {
      PrintProgress(absl::StrCat("benchmark ", ShortId(response.benchmark()), " on ",
                                 response.benchmark().nodes()));
    }
    last = response.benchmark();
  }));
  call.json ? PrintJson(ToJson(last)) : PrintBenchmark(last);
  return last.state() == "failed" ? absl::AbortedError("the benchmark failed: " + last.error())
                                  : absl::OkStatus();
}

void PrintRound(const v1::MeasureResponse::Round& round) {
  std::vector<double> fine;
  std::vector<std::string> slow;
  for (const auto& group : round.groups()) {
    if (!group.slow()) {
      fine.push_back(group.gb_per_s());
    } else if (group.error().empty()) {
      slow.push_back(absl::StrFormat("%s: %.1f GB/s", group.nodes(), group.gb_per_s()));
    } else {
      slow.push_back(absl::StrCat(group.nodes(), ": ", group.error()));
    }
  }
  std::string line =
      absl::StrFormat("Round %d, %s: %d fine", round.number(), round.purpose(), fine.size());
  if (!fine.empty()) {
    const auto [least, most] = std::ranges::minmax(fine);
    line += fine.size() == 1 ? absl::StrFormat(" (%.1f GB/s)", least)
                             : absl::StrFormat(" (%.1f to %.1f GB/s)", least, most);
  }
  PrintLine(absl::StrCat(line, ", ", slow.size(), " slow"));
  for (const std::string& group : slow) std::cout << "  " << OneLine(group, group.size()) << "\n";
  std::cout.flush();
}

bool FindsNothing(const v1::MeasureResponse::Verdict& verdict) {
  return verdict.slow_nodes().empty() && verdict.slow_links().empty() &&
         verdict.unexplained().empty();
}

void PrintVerdict(const v1::MeasureResponse::Verdict& verdict) {
  const auto side = [](const std::string& nodes, const std::string& place) {
    return place.empty() ? nodes : absl::StrCat(nodes, " (in ", place, ")");
  };
  for (const std::string& node : verdict.slow_nodes()) PrintLine("Slow node: " + node);
  for (const auto& link : verdict.slow_links()) {
    PrintLine(absl::StrCat("Slow link: between ", side(link.one_side(), link.one_place()), " and ",
                           side(link.other_side(), link.other_place())));
  }
  if (!verdict.unexplained().empty()) {
    PrintLine("Slow together, with no one node or link to blame: " + verdict.unexplained());
  }
  if (FindsNothing(verdict)) {
    PrintLine(verdict.expected_gb_per_s() > 0
                  ? "Nothing is slow."
                  : "Nothing is slower than the rest. To judge them all, give --expect.");
  }
}

absl::Status RunBisection(const Invocation& call, const MeasureOptions& options) {
  ASSIGN_OR_RETURN(v1::MeasureRequest request, options.Request());
  request.set_bisect(true);
  if (options.dry_run) return ShowPlan(call, request);
  Json result = {{"nodes", nullptr}, {"rounds", Json::array()}};
  RETURN_IF_ERROR(CallMeasure(call, request, [&](const v1::MeasureResponse& response) {
    const auto& nodes = response.plan().nodes();
    if (response.has_plan()) result["nodes"] = FoldHostlist({nodes.begin(), nodes.end()});
    if (response.has_round()) {
      call.json ? result["rounds"].push_back(ToJson(response.round()))
                : PrintRound(response.round());
    }
    if (!response.has_verdict()) return;
    result["healthy"] = FindsNothing(response.verdict());
    result.update(ToJson(response.verdict()));
    call.json ? PrintJson(result) : PrintVerdict(response.verdict());
  }));
  return absl::OkStatus();
}

}  // namespace

bool NodeChoice::empty() const {
  return request.selector().nodes().empty() && request.selector().fields().empty() &&
         request.cluster().empty() && count == 0;
}

Options NodeChoice::AsOptions() {
  Options options = SelectorOptions(request.mutable_selector());
  for (Option& option : options) option.required = false;
  options.push_back({.names = "--cluster",
                     .help = "The GPU nodes of this cluster",
                     .target = request.mutable_cluster(),
                     .value_name = "NAME",
                     .completion = Completion::kClusters,
                     .one_of = options.front().one_of});
  options.push_back({.names = "--count",
                     .help = "So many free nodes, as close together as can be",
                     .target = &count,
                     .value_name = "N",
                     .least = 1});
  return options;
}

absl::Status CallMeasure(const Invocation& call, const v1::MeasureRequest& request,
                         const std::function<void(const v1::MeasureResponse&)>& take) {
  return CallStream(call.socket, &v1::Benchmarks::Stub::Measure, request,
                    request.dry_run() ? kCallTimeout : absl::InfiniteDuration(),
                    [&](const v1::MeasureResponse& response) {
                      response.note().empty() ? take(response) : PrintProgress(response.note());
                      return true;
                    });
}

Subcommands MeasureCommands() {
  const auto options = std::make_shared<MeasureOptions>();
  const Options run = {
      {"--label", "A note to keep with the result", options->nodes.request.mutable_label(), "TEXT"},
      {"--detach", "Return once it is submitted", &options->detach}};
  const Options bisect = {{.names = "--tolerance",
                           .help = "How far a group may fall short of its like. Default: 10",
                           .target = &options->tolerance,
                           .value_name = "PERCENT",
                           .least = 1,
                           .most = 90},
                          {.names = "--expect",
                           .help = "The least bus bandwidth of a pair. Default: the shape's",
                           .target = &options->expected,
                           .value_name = "GB/S",
                           .least = 1}};
  return {{.name = "benchmark run",
           .help = "Run an NCCL or RCCL test on any number of nodes",
           .options = JoinOptions({options->Shared(), run}),
           .prints_data = true,
           .run = [options](const Invocation& call) { return RunBenchmark(call, *options); },
           .details = kRunDetails},
          {.name = "nodes bisect",
           .help = "Find the slow node or link among many",
           .options = JoinOptions({options->Shared(), bisect}),
           .prints_data = true,
           .run = [options](const Invocation& call) { return RunBisection(call, *options); },
           .details = kBisectDetails}};
}

Subcommands BenchmarkCommands() {
  Subcommands all = {{.name = "benchmark", .help = "Measure GPU nodes, and compare the results"}};
  for (const auto group : {MeasureCommands, ResultCommands, RecipeCommands}) {
    for (Subcommand& command : group()) all.push_back(std::move(command));
  }
  return all;
}

}  // namespace mgmt::client
