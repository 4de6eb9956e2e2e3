#include "reconcilers/prolog.h"

#include <map>

#include "reconcilers/instance_type/job_comment.h"
#include "reconcilers/offers.h"
#include "reconcilers/reconcile.h"
#include "reconcilers/requeue.h"

namespace mgmt {
namespace {

constexpr char kSpansPlaces[] = "its nodes were in different places";
// Then the job goes on where it is.
constexpr int kTriesToRequeue = 60;

// The first of our nodes that has not joined, or null.
const std::string* FirstUnready(const std::vector<std::string>& nodes, const View& view) {
  for (const std::string& node : nodes) {
    const v1::Machine* machine = view.CurrentMachine(node);
    if (machine && IsPermanent(*machine)) continue;
    if (machine ? !IsReady(*machine) : view.TypeOfNode(node) != nullptr) return &node;
  }
  return nullptr;
}

bool SpansPlaces(const std::vector<std::string>& nodes, const View& view) {
  std::map<std::string, std::string> place_of_type;
  for (const std::string& node : nodes) {
    const v1::Machine* machine = view.CurrentMachine(node);
    if (!machine || IsPermanent(*machine)) continue;
    const std::string place = PlaceOf(machine->spec().offer());
    if (place_of_type.emplace(machine->spec().instance_type(), place).first->second != place) {
      return true;
    }
  }
  return false;
}

bool JobHasLeft(const PrologWait& wait, const View& view) {
  if (view.ReadingOf(kSlurmJobs).started_at < wait.since) return false;
  const SlurmJob* job = view.slurm_jobs.Find(std::to_string(wait.job));
  return !job || job->state != SlurmJob::State::kConfiguring || job->nodes != wait.nodes;
}

bool SlurmSaysUp(const PrologWait& wait, const View& view) {
  return view.ReadingOf(kSlurmNodes).started_at >= wait.since &&
         std::ranges::all_of(wait.nodes, [&](const std::string& node) {
           // A request to power down takes the flag off a node that is powered down already.
           const SlurmNode& state = view.slurm_nodes.Get(node);
           return state.power == SlurmNode::Power::kUp &&
                  !(state.power_down_requested && state.not_responding);
         });
}

}  // namespace

bool CanStartAtOnce(const std::vector<std::string>& nodes, const View& view) {
  return !FirstUnready(nodes, view) && !SpansPlaces(nodes, view);
}

void ReconcileProlog(const std::string& waiter, const PrologWait& wait, Context& context) {
  const View& view = context.view;
  if (!context.Results<ReleaseProlog>().empty()) return;
  if (!view.has_slurm || JobHasLeft(wait, view)) return context.Do(ReleaseProlog{waiter});
  const std::string* unready = FirstUnready(wait.nodes, view);
  const bool up = !unready || SlurmSaysUp(wait, view);
  const bool asked = std::ranges::any_of(context.Results<UpdateJobs>(), [](auto& reply) {
    return reply.value || reply.failures >= kTriesToRequeue;
  });
  if (up && !asked && SpansPlaces(wait.nodes, view) &&
      view.controller().spec().pause() != v1::Controller::ALL) {
    // Slurm placed the job before a node in another place could be retired.
    UpdateJobs update = JobComment({wait.job}, kSpansPlaces, context.now);
    update.requeue = true;
    if (!view.Find<v1::Requeue>(std::to_string(wait.job))) {
      const auto ours = std::ranges::find_if(wait.nodes, [&](auto& node) {
        return view.TypeOfNode(node) && view.CurrentMachine(node);
      });
      ExpectRequeue(
          wait.job,
          RequeueBecause(kSpansPlaces, view.CurrentMachine(*ours)->spec().instance_type()),
          context);
    }
    return context.Do(update);
  }
  if (up) return context.Do(ReleaseProlog{waiter});

  if (const v1::Machine* machine = view.CurrentMachine(*unready)) context.Await(KeyOf(*machine));
  context.Await(kSlurmNodes.key());
  context.Fresh(kSlurmNodes, wait.since);
  // A requeued job cannot start again while its prolog runs.
  if (view.slurm_written_at > wait.since) context.Fresh(kSlurmJobs, view.slurm_written_at);
  context.Await(kSlurmJobs.key());
  context.PollAfter(kSlurmJobs, wait.since, absl::Milliseconds(500), absl::Seconds(3));
}

}  // namespace mgmt
