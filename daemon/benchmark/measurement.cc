#include "daemon/benchmark/measurement.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/hostlist.h"
#include "base/status.h"
#include "base/text.h"
#include "daemon/benchmark/choice.h"
#include "daemon/benchmark/records.h"
#include "daemon/benchmark/search.h"
#include "daemon/clusters/fresh.h"
#include "daemon/config/health/shapes.h"
#include "proto/check_job.h"
#include "reconcilers/health/policy.h"
#include "reconcilers/health/requests.h"

namespace mgmt::benchmark {
namespace {

// Behind users' waiting jobs, ours is started by a backfill pass.
constexpr absl::Duration kStartPatience = absl::Minutes(3);
constexpr absl::Duration kLookForLeaving = absl::Milliseconds(250);
constexpr int kDefaultLimitSeconds = 600;
constexpr int kLooksForReservation = 8;

absl::Status CheckMeasureRequest(const v1::MeasureRequest& request) {
  const auto refuse = absl::InvalidArgumentError;
  const bool selects = !request.selector().nodes().empty() || !request.selector().fields().empty();
  if (selects && !request.cluster().empty()) return refuse("name nodes or a cluster, not both");
  if (request.count() < 0 || request.expected_gb_per_s() < 0 || request.tolerance_percent() < 0 ||
      request.tolerance_percent() > 90) {
    return refuse("a number is out of its range");
  }
  if (request.limit_seconds() != 0 &&
      (request.limit_seconds() < 30 || request.limit_seconds() > 86400)) {
    return refuse("the timeout must be from 30s to 24h");
  }
  if (request.reservation().starts_with(GateReservationOf(""))) {
    return refuse("that reservation is the gate's, and runs no benchmark");
  }
  const std::set<std::string> numbers = {"min_bytes", "max_bytes", "factor", "iterations"};
  for (const v1::Setting& option : request.options()) {
    const std::string value = option.value_size() == 1 ? option.value(0) : "";
    int64_t number = 0;
    const bool is_valid =
        option.key() == "collective"
            ? std::ranges::count(kCollectives, value) > 0
            : numbers.contains(option.key()) && absl::SimpleAtoi(value, &number) && number > 0;
    if (!is_valid) return refuse(OneLine(option.key() + " cannot be '" + value + "'", 200));
  }
  return absl::OkStatus();
}

// Slurm marks the nodes of a new reservation only in a pass every 5 s.
absl::Status AwaitReservation(RunningLoop& loop, const std::string& reservation) {
  for (int look = 0; look < kLooksForReservation; ++look) {
    if (look > 0) absl::SleepFor(absl::Seconds(1));
    ASSIGN_OR_RETURN(const auto fresh, clusters::ReadAfresh(loop, {kSlurmNodes}));
    bool found = false;
    fresh->view.slurm_nodes.ForEach([&](const std::string&, const SlurmNode& node) {
      found |= node.reservation == reservation;
    });
    if (found) return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      absl::StrCat("no node is in an active reservation '", OneLine(reservation, 80),
                   "'; see `scontrol show reservations`. --wait waits for one"));
}

class Measurement {
 public:
  Measurement(const Parts& parts, const v1::MeasureRequest& request, const std::string& actor,
              const grpc::ServerContext& call, grpc::ServerWriter<v1::MeasureResponse>& stream,
              Choice choice)
      : loop_(parts.loop),
        request_(request),
        actor_(actor),
        call_(call),
        stream_(stream),
        choice_(std::move(choice)) {}
  Measurement(const Measurement&) = delete;
  Measurement& operator=(const Measurement&) = delete;

  ~Measurement() {
    if (open_.empty()) return;
    loop_
        .Execute(actor_,
                 [&](Context& context) {
                   for (const auto& run : open_) WithdrawRun(run.first, "its caller left", context);
                   return absl::OkStatus();
                 })
        .IgnoreError();
  }

  absl::Status Benchmark() {
    Group all(choice_.machines.size());
    for (size_t i = 0; i < all.size(); ++i) all[i] = static_cast<int>(i);
    RETURN_IF_ERROR(Start({all}));
    const std::string name = open_.begin()->first;
    v1::MeasureResponse response;
    RETURN_IF_ERROR(Await([&](const View& view) {
      const auto* run = view.Find<v1::CheckRun>(name);
      if (run != nullptr) *response.mutable_benchmark() = Describe(*run, true);
      return run != nullptr;
    }));
    stream_.Write(response);
    if (request_.detach()) {
      open_.clear();
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const std::vector<v1::CheckRun> runs, Finish());
    *response.mutable_benchmark() = Describe(runs.front(), true);
    stream_.Write(response);
    return absl::OkStatus();
  }

  absl::Status Bisect() {
    const Search::Options options = SearchOptions();
    Search search(choice_.places, options);
    for (int number = 1; !search.round().empty(); ++number) {
      const std::vector<Group> groups = search.round();
      v1::MeasureResponse response;
      v1::MeasureResponse::Round& round = *response.mutable_round();
      round.set_number(number);
      round.set_purpose(search.purpose());
      const std::string where = absl::StrCat("round ", number);
      RETURN_IF_ERROR(Annotate(Start(groups), where));
      ASSIGN_OR_RETURN(const std::vector<v1::CheckRun> runs, Finish());
      std::vector<double> figures;
      for (size_t i = 0; i < groups.size(); ++i) {
        v1::MeasureResponse::Round::Group& group = *round.add_groups();
        group.set_nodes(NamesOf(groups[i]));
        RETURN_IF_ERROR(Annotate(Read(runs[i], group), where + ", " + OneLine(group.nodes(), 200)));
        figures.push_back(group.gb_per_s());
      }
      search.Take(figures);
      for (size_t i = 0; i < groups.size(); ++i) {
        round.mutable_groups(static_cast<int>(i))->set_slow(search.IsSlow(groups[i], figures[i]));
      }
      stream_.Write(response);
    }
    stream_.Write(Tell(search.verdict(), options));
    return absl::OkStatus();
  }

 private:
  std::string NamesOf(const Group& group) const {
    std::vector<std::string> names;
    for (const int index : group) names.push_back(choice_.plan.nodes(index));
    return FoldHostlist(std::move(names));
  }

  // The narrowest place that holds all of `side`, unless it has some of `other` too.
  std::string PlaceOfSide(const Group& side, const Group& other) const {
    const Place& place = choice_.places[side.front()];
    const int levels = SharedLevels(place, choice_.places[side.back()]);
    if (levels <= SharedLevels(place, choice_.places[other.front()])) return "";
    if (place[levels - 1].empty()) return "";
    return absl::StrCat(kLevelNames[levels - 1], " ", place[levels - 1]);
  }

  Search::Options SearchOptions() const {
    const std::string& shape = choice_.plan.shape();
    Search::Options options{.racks_share_memory = config::IsRackScale(shape)};
    // The shape's figures are those of the default test, however often it is repeated.
    options.scales = std::ranges::all_of(
        request_.options(), [](const v1::Setting& one) { return one.key() == "iterations"; });
    if (options.scales) {
      const v1::Expected expected =
          config::ExpectedOf(shape, loop_.engine().snapshot()->view.care().health());
      options.node_figure = expected.node_bus_gb_per_s();
      options.pair_figure = expected.pair_bus_gb_per_s();
    }
    if (request_.expected_gb_per_s() > 0) options.pair_figure = request_.expected_gb_per_s();
    if (request_.tolerance_percent() > 0) options.tolerance = request_.tolerance_percent() / 100.0;
    return options;
  }

  v1::MeasureResponse Tell(const Search::Verdict& found, const Search::Options& options) const {
    v1::MeasureResponse response;
    v1::MeasureResponse::Verdict& verdict = *response.mutable_verdict();
    for (const int node : found.nodes) verdict.add_slow_nodes(choice_.plan.nodes(node));
    for (const auto& [left, right] : found.links) {
      v1::MeasureResponse::Verdict::Link& link = *verdict.add_slow_links();
      link.set_one_side(NamesOf(left));
      link.set_one_place(PlaceOfSide(left, right));
      link.set_other_side(NamesOf(right));
      link.set_other_place(PlaceOfSide(right, left));
    }
    verdict.set_unexplained(NamesOf(found.unexplained));
    verdict.set_expected_gb_per_s(options.pair_figure);
    return response;
  }

  // A crash or a hang is a symptom. A job that was refused, withdrawn or displaced says nothing.
  absl::Status Read(const v1::CheckRun& run, v1::MeasureResponse::Round::Group& group) const {
    if (const v1::Figure* headline = HeadlineOf(run)) {
      group.set_gb_per_s(headline->value());
      return absl::OkStatus();
    }
    group.set_error(ErrorOf(run));
    if (run.status().has_result()) return absl::OkStatus();
    const auto& nodes = run.spec().check().nodes();
    bool is_displaced = false;
    loop_.engine().snapshot()->view.slurm_jobs.ForEach([&](const std::string&,
                                                           const SlurmJob& job) {
      is_displaced |=
          job.check_run.empty() && std::ranges::find_first_of(job.nodes, nodes) != job.nodes.end();
    });
    if (is_displaced) {
      return absl::AbortedError("a user's job took the nodes; keep them with --reservation");
    }
    const bool crashed = run.status().job() != 0 && run.spec().withdrawn().empty();
    return crashed ? absl::OkStatus() : absl::AbortedError(group.error());
  }

  absl::Status Await(const std::function<bool(const View&)>& condition) {
    const auto holds = [&](const Snapshot& snapshot) { return condition(snapshot.view); };
    while (!call_.IsCancelled()) {
      if (loop_.WaitUntil(holds, kLookForLeaving)) return absl::OkStatus();
    }
    return absl::CancelledError("the caller left");
  }

  absl::Status AwaitNodes(const std::vector<std::string>& machines) {
    for (std::string told;;) {
      ASSIGN_OR_RETURN(const auto fresh, clusters::ReadAfresh(loop_, {kSlurmNodes, kSlurmJobs}));
      for (const std::string& name : machines) {
        const auto* machine = fresh->view.Find<v1::Machine>(name);
        if (!machine || IsEnding(*machine)) return absl::AbortedError("one of the nodes is ending");
      }
      const std::string obstacles = Obstacles(machines, request_, fresh->view);
      if (obstacles.empty()) return absl::OkStatus();
      if (!request_.wait()) {
        return absl::FailedPreconditionError(
            absl::StrCat("these nodes are not free: ", obstacles,
                         ". --wait waits for them, and --only-free leaves them out"));
      }
      v1::MeasureResponse response;
      response.set_note("waiting for " + obstacles);
      if (std::exchange(told, obstacles) != obstacles) stream_.Write(response);
      const absl::Time next = SteadyNow() + absl::Seconds(2);
      RETURN_IF_ERROR(Await([&](const View&) { return SteadyNow() >= next; }));
    }
  }

  v1::CheckRun::Spec SpecFor(const Group& group, const Context& context) const {
    v1::CheckRun::Spec spec;
    spec.set_purpose(request_.bisect() ? v1::CheckRun::BISECTION : v1::CheckRun::BENCHMARK);
    for (const int index : group) spec.add_machines(choice_.machines[index]);
    v1::CheckSpec& check = *spec.mutable_check();
    check.set_kind(v1::CheckSpec::COLLECTIVE);
    *check.mutable_options() = request_.options();
    check.set_limit_seconds(request_.limit_seconds() > 0 ? request_.limit_seconds()
                                                         : kDefaultLimitSeconds);
    spec.set_reservation(request_.reservation());
    spec.set_label(OneLine(request_.label(), 200));
    spec.set_actor(actor_);
    if (!request_.wait()) *spec.mutable_start_by() = ToProto(context.now + kStartPatience);
    // One that waits takes its turn in the queue. Below that, a busy cluster would never start it.
    const v1::Machine& first = context.view.All<v1::Machine>().Get(spec.machines(0));
    const std::set<std::string> partitions =
        absl::StrSplit(context.view.slurm_nodes.Get(first.spec().node()).partitions, ',');
    if (request_.wait() || !partitions.contains(CheckPartitionOf(first.spec().instance_type()))) {
      spec.set_partition(first.spec().queue());
    }
    return spec;
  }

  absl::Status Start(const std::vector<Group>& groups) {
    // Before the first round, all that later ones may need.
    std::set<std::string> machines;
    if (!std::exchange(has_begun_, true)) {
      machines.insert(choice_.machines.begin(), choice_.machines.end());
    }
    for (const Group& group : groups) {
      for (const int index : group) machines.insert(choice_.machines[index]);
    }
    RETURN_IF_ERROR(AwaitNodes({machines.begin(), machines.end()}));
    return loop_.Execute(actor_, [&](Context& context) {
      const auto is_needed = [&](const std::string& name) { return machines.contains(name); };
      context.view.All<v1::CheckRun>().ForEach(
          [&](const std::string& name, const v1::CheckRun& run) {
            if (run.spec().purpose() == v1::CheckRun::ROUTINE &&
                std::ranges::any_of(run.spec().machines(), is_needed)) {
              WithdrawRun(name, "a benchmark needs its nodes", context);
            }
          });
      for (size_t i = 0; i < groups.size(); ++i) {
        open_[StartRun(SpecFor(groups[i], context), context)] = i;
      }
      return absl::OkStatus();
    });
  }

  // In the order of their groups.
  absl::StatusOr<std::vector<v1::CheckRun>> Finish() {
    std::vector<v1::CheckRun> runs(open_.size());
    RETURN_IF_ERROR(Await([&](const View& view) {
      std::erase_if(open_, [&](const auto& entry) {
        const auto* run = view.Find<v1::CheckRun>(entry.first);
        if (run == nullptr || !run->status().has_finished_at()) return false;
        runs[entry.second] = *run;
        return true;
      });
      return open_.empty();
    }));
    return runs;
  }

  RunningLoop& loop_;
  const v1::MeasureRequest& request_;
  const std::string& actor_;
  const grpc::ServerContext& call_;
  grpc::ServerWriter<v1::MeasureResponse>& stream_;
  const Choice choice_;
  bool has_begun_ = false;
  // The runs that have not finished, each with the number of its group.
  std::map<std::string, size_t> open_;
};

}  // namespace

absl::Status Measure(const Parts& parts, const v1::MeasureRequest& request,
                     const std::string& actor, const grpc::ServerContext& call,
                     grpc::ServerWriter<v1::MeasureResponse>& stream) {
  RETURN_IF_ERROR(CheckMeasureRequest(request));
  clusters::SharedSnapshot snapshot = parts.loop.engine().snapshot();
  if (!snapshot->view.has_slurm) return absl::FailedPreconditionError("this needs Slurm");
  if (!request.dry_run() && !request.wait() && !request.reservation().empty()) {
    RETURN_IF_ERROR(AwaitReservation(parts.loop, request.reservation()));
  }
  if (!request.dry_run() && (request.count() > 0 || request.only_free())) {
    ASSIGN_OR_RETURN(snapshot, clusters::ReadAfresh(parts.loop, {kSlurmNodes, kSlurmJobs}));
  }
  ASSIGN_OR_RETURN(Choice choice, Choose(request, snapshot->view, parts.tenancy()));
  snapshot.reset();
  if (request.bisect() && choice.machines.size() < 2) {
    return absl::InvalidArgumentError("a search needs at least two nodes");
  }
  v1::MeasureResponse first;
  *first.mutable_plan() = choice.plan;
  stream.Write(first);
  if (request.dry_run()) return absl::OkStatus();
  Measurement measurement(parts, request, actor, call, stream, std::move(choice));
  return request.bisect() ? measurement.Bisect() : measurement.Benchmark();
}

}  // namespace mgmt::benchmark
