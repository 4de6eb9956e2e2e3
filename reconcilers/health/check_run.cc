// One job of ours, from its submission until it has left Slurm's queue.
#include "reconcilers/health/check_run.h"

#include "absl/strings/str_split.h"
#include "reconcilers/health/policy.h"
#include "reconcilers/health/requests.h"
#include "reconcilers/health/stages.h"
#include "reconcilers/reconcile.h"

namespace mgmt {
namespace {

// How long a result may trail its job, which includes an agent's way back to a new daemon.
constexpr absl::Duration kResultLag = absl::Seconds(10);
// A job that outlasts its result by this much is cancelled, and one that outlasts that is left.
constexpr absl::Duration kLongestEnding = absl::Minutes(1);
constexpr absl::Duration kFinishedRunLife = absl::Minutes(10);
constexpr size_t kBenchmarksKept = 500;

bool BelongsToWard(const v1::CheckRun& run) {
  return run.spec().purpose() < v1::CheckRun::BISECTION;
}

bool HasLostNode(const v1::CheckRun& run, const View& view) {
  if (view.ReadingOf(kSlurmJobs).started_at < CreatedAt(run)) return false;
  const auto has_job = [&](const std::string& node) { return view.job_nodes->contains(node); };
  if (std::ranges::none_of(run.spec().check().nodes(), has_job)) return false;
  bool lost = false;
  view.slurm_jobs.ForEach([&](const std::string&, const SlurmJob& job) {
    if (!job.check_run.empty() || job.state == SlurmJob::State::kEnding) return;
    for (const std::string& node : run.spec().check().nodes()) {
      lost |= std::ranges::binary_search(job.nodes, node);
    }
  });
  return lost;
}

std::string ReasonToWithdraw(const v1::CheckRun& run, Context& context) {
  const View& view = context.view;
  const bool started = run.status().has_started_at();
  for (const std::string& name : run.spec().machines()) {
    context.Await({Kind::kMachine, name});
    const auto* machine = view.Find<v1::Machine>(name);
    if (!machine || IsEnding(*machine)) return "one of its nodes is ending";
    if ((BelongsToWard(run) || !started) &&
        (machine->spec().has_reboot() || (IsOutOfService(*machine) && !IsAtTests(*machine)))) {
      return machine->spec().node() + " was taken out of service";
    }
    if (run.spec().purpose() == v1::CheckRun::ROUTINE && IsWantedByUsers(*machine, view)) {
      return "a user's job waits";
    }
  }
  if (!started && BelongsToWard(run) && HasLostNode(run, view)) return "a user's job came first";
  // Only a reading after the deadline shows that it has not started.
  if (!started && run.spec().has_start_by() && context.Reached(ToTime(run.spec().start_by())) &&
      (run.status().job() == 0 || context.Fresh(kSlurmJobs, ToTime(run.spec().start_by())))) {
    return kNotStarted;
  }
  return "";
}

void TakeCheckResult(v1::CheckRun& run, const Context& context) {
  for (const std::string& machine : run.spec().machines()) {
    const auto& report = context.view.agents.Get(machine).health;
    if (!report || run.status().has_result()) continue;
    for (const v1::CheckResult& result : report->results()) {
      if (result.run() != run.meta().name()) continue;
      *run.mutable_status()->mutable_result() = result;
      *run.mutable_status()->mutable_ending_since() = context.stamp();
      if (!run.status().has_started_at())
        *run.mutable_status()->mutable_started_at() = context.stamp();
    }
  }
}

// Returns whether the run is over.
bool Submit(v1::CheckRun& run, Context& context) {
  v1::CheckRun::Status& status = *run.mutable_status();
  for (const auto& reply : context.Results<SubmitCheck>()) {
    if (reply.failure) {
      status.set_error("its job was not submitted: " + reply.failure->message);
      if (reply.failure->kind == Failure::Kind::kInvalid) return true;
      continue;
    }
    status.clear_error();
    status.set_job(reply.value->job);
    *status.mutable_submitted_at() = context.stamp();
    return false;
  }
  if (context.InFlight<SubmitCheck>()) return false;
  if (run.spec().withdrawn().empty() && !status.has_result()) {
    context.Do(SubmitCheck{run.spec().check(), run.spec().partition(), run.spec().reservation()});
    return false;
  }
  // A submission whose answer was lost may have worked.
  const auto cancels = context.Results<CancelCheck>();
  if (!cancels.empty() && cancels.front().value) return true;
  context.Do(CancelCheck{run.meta().name()});
  return false;
}

// Returns whether the run is over.
bool FollowJob(v1::CheckRun& run, Context& context) {
  const View& view = context.view;
  v1::CheckRun::Status& status = *run.mutable_status();
  const bool withdrawn = !run.spec().withdrawn().empty();
  const absl::Time submitted_at = ToTime(status.submitted_at());
  const auto begin_ending = [&] {
    if (!status.has_ending_since()) *status.mutable_ending_since() = context.stamp();
    return ToTime(status.ending_since());
  };
  if (withdrawn) begin_ending();
  if (!context.Fresh(kSlurmJobs, submitted_at)) return false;
  const SlurmJob* job = view.slurm_jobs.Find(std::to_string(status.job()));
  if (!job || job->check_run != run.meta().name()) {
    if (status.has_result() || withdrawn) return true;
    if (!context.Reached(std::max(begin_ending(), view.started_at) + kResultLag)) return false;
    status.set_error(absl::StrCat("its job ", status.job(), " ended without a result"));
    return true;
  }
  if (!status.has_ending_since()) {
    // A routine check looks often, to give way.
    const bool is_routine = run.spec().purpose() == v1::CheckRun::ROUTINE;
    context.PollAfter(kSlurmJobs, submitted_at, absl::Milliseconds(250),
                      absl::Seconds(is_routine ? 1 : 5));
    return false;
  }
  const absl::Time since = ToTime(status.ending_since());
  if (job->state == SlurmJob::State::kEnding) {
    if (context.Reached(since + 2 * kLongestEnding)) return true;
  } else if (withdrawn || context.Reached(since + kLongestEnding)) {
    context.Do(CancelCheck{run.meta().name()});
  }
  context.PollAfter(kSlurmJobs, since, absl::Milliseconds(20), absl::Seconds(2));
  return false;
}

void NoteStart(v1::CheckRun& run, const Context& context) {
  const SlurmJob* job = context.view.slurm_jobs.Find(std::to_string(run.status().job()));
  if (job && job->check_run == run.meta().name() && job->state != SlurmJob::State::kPending &&
      !run.status().has_started_at()) {
    *run.mutable_status()->mutable_started_at() = context.stamp();
  }
}

void DropOldBenchmarks(Context& context) {
  std::vector<const v1::CheckRun*> kept;
  context.view.All<v1::CheckRun>().ForEach([&](const std::string&, const v1::CheckRun& run) {
    if (run.spec().purpose() == v1::CheckRun::BENCHMARK && run.status().has_finished_at()) {
      kept.push_back(&run);
    }
  });
  if (kept.size() <= kBenchmarksKept) return;
  std::ranges::sort(kept, std::greater(), [](const v1::CheckRun* run) { return CreatedAt(*run); });
  for (size_t i = kBenchmarksKept; i < kept.size(); ++i) context.Remove(*kept[i]);
}

}  // namespace

bool IsWantedByUsers(const v1::Machine& machine, const View& view) {
  const std::string& partitions = view.slurm_nodes.Get(machine.spec().node()).partitions;
  for (const absl::string_view partition : absl::StrSplit(partitions, ',')) {
    if (view.wanted_partitions.Find(std::string(partition))) return true;
  }
  return view.wanted_partitions.Find(machine.spec().queue()) != nullptr;
}

std::string StartRun(v1::CheckRun::Spec spec, Context& context) {
  v1::CheckRun run;
  run.mutable_meta()->set_name(context.NewId());
  v1::CheckSpec& check = *spec.mutable_check();
  check.set_run(run.meta().name());
  for (const std::string& name : spec.machines()) {
    const v1::Machine& machine = context.view.All<v1::Machine>().Get(name);
    check.add_nodes(machine.spec().node());
    if (check.nodes_size() > 1) continue;
    check.set_gpus_per_node(HardwareOf(machine, context.view).gpus());
    spec.set_cluster(machine.spec().cluster());
    spec.set_shape(machine.spec().offer().shape());
    spec.set_image(machine.spec().offer().image());
    if (!spec.partition().empty()) continue;
    spec.set_partition(IsPermanent(machine) ? CheckPartitionOf(machine.spec().instance_type())
                                            : machine.spec().queue());
  }
  *run.mutable_spec() = std::move(spec);
  context.Put(run);
  return run.meta().name();
}

void WithdrawRun(const std::string& name, const std::string& why, Context& context) {
  const auto* stored = context.view.Find<v1::CheckRun>(name);
  if (!stored || stored->status().has_finished_at() || stored->status().has_result() ||
      !stored->spec().withdrawn().empty()) {
    return;
  }
  v1::CheckRun run = *stored;
  run.mutable_spec()->set_withdrawn(why);
  context.Put(std::move(run));
}

void ReconcileCheckRun(const v1::CheckRun& stored, Context& context) {
  if (stored.status().has_finished_at()) {
    if (stored.spec().purpose() == v1::CheckRun::BENCHMARK) return DropOldBenchmarks(context);
    if (context.Reached(ToTime(stored.status().finished_at()) + kFinishedRunLife)) {
      context.Remove(stored);
    }
    return;
  }
  v1::CheckRun run = stored;
  NoteStart(run, context);
  if (run.spec().withdrawn().empty()) TakeCheckResult(run, context);
  if (run.spec().withdrawn().empty() && !run.status().has_ending_since()) {
    run.mutable_spec()->set_withdrawn(ReasonToWithdraw(run, context));
  }
  if (run.status().job() == 0 ? Submit(run, context) : FollowJob(run, context)) {
    v1::CheckRun::Status& status = *run.mutable_status();
    *status.mutable_finished_at() = context.stamp();
    if (status.has_result() || status.error().empty()) status.set_error(run.spec().withdrawn());
  }
  context.Put(std::move(run));
}

}  // namespace mgmt
