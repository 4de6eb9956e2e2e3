#include "daemon/health/recommendations.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "daemon/clusters/capacity.h"
#include "daemon/clusters/fresh.h"
#include "daemon/clusters/lookup.h"
#include "daemon/health/overview.h"
#include "daemon/nodes/standing.h"
#include "daemon/services/ask.h"
#include "daemon/services/trial.h"
#include "proto/health.h"
#include "reconcilers/cluster/requests.h"
#include "reconcilers/cluster/roster.h"
#include "reconcilers/health/care.h"
#include "reconcilers/health/requests.h"
#include "reconcilers/machine/lifecycle.h"
#include "reconcilers/maintenance/maintenance.h"

namespace mgmt::healing {
namespace {

using Recommended = v1::Recommendations::Node;

constexpr absl::string_view kReconfigure = "reconfigure";

struct Advice {
  absl::string_view action;
  std::string cause;
  absl::Time since;
};

std::optional<Advice> ForUnconfigured(const NodeSubject& node, absl::Duration patience) {
  const v1::Machine::Status& status = node.status();
  const bool unlisted = absl::string_view(node.SlurmState()) == "unconfigured";
  const absl::Time since =
      ToTime(status.has_joined_at() ? status.joined_at() : status.accepted_at());
  if (!IsPermanent(node.machine()) || status.instance_id().empty() ||
      (IsReady(node.machine()) && !unlisted) || node.now() - since < patience) {
    return std::nullopt;
  }
  // Its set-up is done, and a new slurmd would only end its checks.
  if (!unlisted && StandingOf(node) == Standing::kAdmission) {
    return Advice{ActionWord(v1::NO_REMEDY), DescribeCare(node.machine(), node.view()), since};
  }
  const bool can_be_told =
      node.IsConnected() && MayRunSlurmd(node.machine()) && !node.spec().adopted();
  return Advice{can_be_told ? kReconfigure : ActionWord(v1::NO_REMEDY),
                !status.message().empty() ? status.message()
                : status.has_joined_at()  ? "Slurm does not list it"
                                          : "it has not joined",
                since};
}

std::optional<Advice> AdviceFor(const NodeSubject& node, const v1::RecommendRequest& request) {
  const bool all = !request.healthcheck() && !request.unreachable() && !request.unconfigured();
  const v1::Care& care = CareOf(node.machine());
  if (node.spec().login() || IsEnding(node.machine()) || node.spec().has_reboot() ||
      care.repair().step() != v1::NO_REMEDY) {
    return std::nullopt;
  }
  // No remedy begins on these, so --force would end their jobs for nothing.
  if (care.maintenance().draining() || IsUnderMaintenance(node.machine()) || care.has_renewal()) {
    return std::nullopt;
  }
  const std::optional<absl::Time> silent = node.SilentSince();
  const bool is_unreachable =
      silent && node.now() - *silent >= absl::Minutes(request.unreachable_minutes());
  if (care.has_repair()) {
    const v1::Repair& repair = care.repair();
    const bool is_silence = is_unreachable && repair.fault().check() == kUnreachableCheck;
    if (!all && !request.healthcheck() && !(is_silence && request.unreachable())) {
      return std::nullopt;
    }
    return Advice{ActionWord(repair.next()), repair.fault().message(), ToTime(repair.since())};
  }
  if (care.has_held_until()) return std::nullopt;
  if ((all || request.unreachable()) && is_unreachable && node.status().has_joined_at()) {
    if (!node.view().ReadingOf(kSlurmNodes).exists()) {
      return Advice{ActionWord(v1::NO_REMEDY), "its agent is not connected, and Slurm is not read",
                    *silent};
    }
    // A node whose slurmd answers has lost only its agent, and one that was stopped is to stay so.
    const bool hangs = node.slurm() == nullptr || node.slurm()->not_responding;
    const bool is_stopped = absl::string_view(node.ComputeStatus()) == "stopped";
    return Advice{ActionWord(hangs && !is_stopped ? v1::REBOOT : v1::NO_REMEDY),
                  is_stopped ? "its instance is stopped"
                  : hangs    ? "neither its agent nor slurmd answers"
                             : "its agent is not connected, though slurmd answers",
                  *silent};
  }
  if (!all && !request.unconfigured()) return std::nullopt;
  return ForUnconfigured(node, absl::Minutes(request.unconfigured_minutes()));
}

// What was agreed to, provided that it is all still recommended.
absl::Status KeepConfirmed(const v1::RecommendRequest& request, v1::Recommendations& found) {
  std::map<std::string, Recommended> by_machine;
  for (const Recommended& node : found.nodes()) by_machine[node.machine()] = node;
  found.clear_nodes();
  for (const Recommended& agreed : request.confirmed()) {
    const auto now = by_machine.find(agreed.machine());
    if (now == by_machine.end() || now->second.action() != agreed.action()) {
      return absl::AbortedError(
          absl::StrCat("what ", OneLine(agreed.hostname()),
                       " needs has changed since the question, so nothing was done; try again"));
    }
    *found.add_nodes() = now->second;
  }
  return absl::OkStatus();
}

// `seen` is the view that they were found in. A repair that has closed since earns no reboot.
absl::Status CarryOut(const v1::Recommendations& found, const View& seen, v1::IfBusy if_busy,
                      Context& context) {
  std::vector<const v1::Machine*> touched;
  std::vector<std::string> unconfigured;
  std::vector<std::string> repairs;
  std::vector<std::string> reboots;
  for (const Recommended& node : found.nodes()) {
    const auto* machine = context.view.Find<v1::Machine>(node.machine());
    if (!machine || IsEnding(*machine) || node.action() == ActionWord(v1::NO_REMEDY)) continue;
    touched.push_back(machine);
    const bool is_repair = CareOf(seen.All<v1::Machine>().Get(node.machine())).has_repair();
    (is_repair                       ? repairs
     : node.action() == kReconfigure ? unconfigured
                                     : reboots)
        .push_back(node.machine());
  }
  RETURN_IF_ERROR(CheckMayInterrupt(touched, if_busy, context.view));
  RETURN_IF_ERROR(ReconfigureMachines(unconfigured, context));
  RETURN_IF_ERROR(OrderRepairs(repairs, context));
  return RebootMachines(reboots, /*soft=*/false, if_busy, context);
}

// A repair waits for jobs whatever it is told, so they are requeued, and killed where they cannot
// be.
absl::Status EndJobsOnRepairs(const v1::Recommendations& found, const View& view, Provider& slurm) {
  for (const Recommended& node : found.nodes()) {
    const v1::Care& care = CareOf(view.All<v1::Machine>().Get(node.machine()));
    if (!node.busy() || care.repair().next() == v1::NO_REMEDY) continue;
    InterruptJobs interrupt{.node = node.hostname()};
    view.slurm_jobs.ForEach([&](const std::string&, const SlurmJob& job) {
      if (std::ranges::binary_search(job.nodes, interrupt.node)) interrupt.jobs.push_back(job.id);
    });
    if (interrupt.jobs.empty()) continue;
    for (const char* signal : {"", "KILL"}) {
      interrupt.signal = signal;
      RETURN_IF_ERROR(Annotate(Ask(slurm, interrupt).status(),
                               "the repairs are ordered, but jobs stay on " + node.hostname()));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Recommendations> FindRecommendations(const v1::RecommendRequest& request,
                                                        const Scene& scene) {
  if (request.unreachable_minutes() < 0 || request.unconfigured_minutes() < 0) {
    return absl::InvalidArgumentError("a timeout must not be negative");
  }
  v1::NodeSelector selector;
  selector.set_nodes(request.nodes());
  ASSIGN_OR_RETURN(const std::vector<NodeSubject> nodes, NodesMeant(selector, scene));
  v1::Recommendations found;
  for (const NodeSubject& node : nodes) {
    const std::optional<Advice> advice = AdviceFor(node, request);
    if (!advice) continue;
    Recommended& row = *found.add_nodes();
    row.set_hostname(LabelOf(node.machine()));
    row.set_machine(node.machine().meta().name());
    row.set_action(std::string(advice->action));
    row.set_cause(OneLine(advice->cause));
    *row.mutable_since() = ToProto(advice->since);
    const std::string& message = CareOf(node.machine()).repair().message();
    row.set_waits_for(OneLine(WithoutNextRemedy(message)));
    row.set_busy(scene.view.HasJob(node.spec().node()));
    row.set_cluster_name(node.ClusterName());
    row.set_serial(node.status().facts().serial());
    row.set_ocid(node.status().instance_id());
  }
  if (!request.confirmed().empty()) RETURN_IF_ERROR(KeepConfirmed(request, found));
  return found;
}

absl::StatusOr<v1::Recommendations> Recommend(const v1::RecommendRequest& request,
                                              const Parts& parts, const std::string& actor) {
  const bool lists = request.mode() == v1::RecommendRequest::LIST;
  clusters::SharedSnapshot now = parts.loop.engine().snapshot();
  if (!lists) {
    ASSIGN_OR_RETURN(now, clusters::ReadSlurmFor(request.if_busy(), parts.loop));
  }
  ASSIGN_OR_RETURN(const v1::Recommendations found,
                   FindRecommendations(request, Scene(now->view, SteadyNow(), parts.tenancy())));
  if (lists) return found;
  const bool forced = request.if_busy() == v1::FORCE;
  if (forced && now->view.controller().spec().pause() != v1::Controller::RUNNING) {
    return absl::FailedPreconditionError(
        "mgmtd is paused, so --force would end jobs and repair nothing: run `mgmt unpause` first");
  }
  const auto decide = [&](Context& context) {
    return CarryOut(found, now->view, request.if_busy(), context);
  };
  if (request.mode() != v1::RecommendRequest::RUN) {
    Context trial = TrialOn(now->view);
    RETURN_IF_ERROR(decide(trial));
    return found;
  }
  RETURN_IF_ERROR(parts.loop.Execute(actor, decide));
  if (forced && parts.slurm) RETURN_IF_ERROR(EndJobsOnRepairs(found, now->view, *parts.slurm));
  return found;
}

void AddFreeHosts(const Parts& parts, v1::Recommendations& recommendations) {
  const clusters::SharedSnapshot now = parts.loop.engine().snapshot();
  const std::string nobody;
  std::set<std::pair<std::string, std::string>> places;
  for (const v1::PermanentCluster* cluster : now->view.Clusters()) {
    const v1::Offer& offer = cluster->blueprint().offer();
    if (clusters::IsLoginCluster(*cluster) || !places.emplace(offer.shape(), offer.zone()).second) {
      continue;
    }
    v1::PreviewCapacityRequest question;
    question.set_instance_type(cluster->spec().instance_type());
    question.set_count(1);
    const auto room = clusters::EstimateRoom({parts, nobody}, question);
    v1::Recommendations::FreeHosts& row = *recommendations.add_free_hosts();
    row.set_shape(offer.shape());
    row.set_availability_domain(offer.zone());
    row.set_count(room.ok() && room->places(0).has_free_hosts() ? room->places(0).free_hosts()
                                                                : -1);
    row.set_note(room.ok() ? absl::StrJoin(room->places(0).reasons(), "; ")
                           : OneLine(room.status().message()));
  }
}

}  // namespace mgmt::healing
