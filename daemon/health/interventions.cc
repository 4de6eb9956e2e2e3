#include "daemon/health/interventions.h"

#include <future>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "daemon/clusters/lookup.h"
#include "daemon/nodes/selector.h"
#include "daemon/services/applier.h"
#include "daemon/services/ask.h"
#include "daemon/services/trial.h"
#include "reconcilers/cluster/roster.h"
#include "reconcilers/health/care.h"
#include "reconcilers/health/policy.h"
#include "reconcilers/health/requests.h"
#include "reconcilers/offers.h"

namespace mgmt::healing {
namespace {

using Machines = std::vector<const v1::Machine*>;

constexpr size_t kLongestHoldReason = 150;
constexpr size_t kTagsAtOnce = 8;

absl::StatusOr<Machines> MachinesFor(const v1::Intervention& request, const View& view,
                                     const std::string& tenancy) {
  if (request.machines().empty()) return SelectNodes(request.selector(), view, tenancy);
  Machines machines;
  for (const std::string& name : request.machines()) {
    machines.push_back(view.Find<v1::Machine>(name));
    if (!machines.back()) return absl::AbortedError("one of the nodes ended meanwhile; try again");
  }
  return machines;
}

std::string WhatAdmittingOverrules(const v1::Machine& machine) {
  std::string note = CareOf(machine).has_admission() ? "its gate" : "";
  for (const v1::Finding* fault : FaultsOf(machine)) {
    absl::StrAppend(&note, note.empty() ? "" : "; ", fault->message());
  }
  return OneLine(note);
}

// Refuses what would be stored and then have no effect.
absl::StatusOr<std::string> NoteFor(v1::Intervention::Kind kind, const v1::Machine& machine) {
  const auto refuse = [&](const char* why) {
    return absl::FailedPreconditionError(
        absl::StrCat(LabelOf(machine), " ", why, ", so no node was changed"));
  };
  const v1::Care& care = CareOf(machine);
  if (kind == v1::Intervention::TAG) {
    if (machine.status().instance_id().empty()) return refuse("has no instance yet");
    return machine.status().instance_id();
  }
  if (kind == v1::Intervention::RELEASE) return care.has_held_until() ? "its hold" : "";
  if (IsEnding(machine)) return refuse("is ending");
  if (kind == v1::Intervention::HOLD) {
    const v1::Remedy step = care.repair().step();
    return step == v1::NO_REMEDY ? "held" : absl::StrCat("held after this: ", RemedyWords(step));
  }
  if (care.has_held_until()) return refuse("is held until `mgmt nodes release`");
  if (care.maintenance().draining()) return refuse("is closed for the cloud's maintenance");
  return WhatAdmittingOverrules(machine);
}

// Returns those that the cloud has taken.
std::vector<std::string> Tag(const Machines& machines, Provider& cloud, v1::Intervened& reply) {
  const auto tag = [&cloud](const v1::Machine* machine) {
    return Ask(cloud, ReportBadHost{ScopeOf(machine->spec().offer()),
                                    machine->status().instance_id(), machine->spec().node()})
        .status();
  };
  std::vector<std::future<absl::Status>> calls;
  std::vector<std::string> tagged;
  for (size_t done = 0; done < machines.size(); ++done) {
    while (calls.size() < std::min(machines.size(), done + kTagsAtOnce)) {
      calls.push_back(std::async(std::launch::async, tag, machines[calls.size()]));
    }
    const absl::Status outcome = calls[done].get();
    if (outcome.ok()) tagged.push_back(machines[done]->meta().name());
    reply.mutable_entries(static_cast<int>(done))->set_error(OneLine(outcome.message()));
  }
  return tagged;
}

absl::StatusOr<v1::Intervened> StoppedWards(const std::string& wanted, const View& view) {
  v1::Intervened reply;
  std::vector<std::string> known;
  for (const v1::PermanentCluster* cluster : view.Clusters())
    known.push_back(cluster->meta().name());
  view.All<v1::Ward>().ForEach([&](const std::string& name, const v1::Ward& ward) {
    known.push_back(name);
    if (ward.status().stopped().empty() || (!wanted.empty() && name != wanted)) return;
    v1::Intervened::Entry& entry = *reply.add_entries();
    entry.set_name(name);
    entry.set_note(OneLine(ward.status().stopped()));
  });
  if (wanted.empty() || std::ranges::count(known, wanted) > 0) return reply;
  return clusters::NoSuch("cluster", wanted, known);
}

absl::Status CheckIntervention(const v1::Intervention& request) {
  if (!v1::Intervention::Kind_IsValid(request.kind())) {
    return absl::InvalidArgumentError("this daemon knows no such request");
  }
  if (request.kind() == v1::Intervention::HOLD && request.hold_seconds() <= 0) {
    return absl::InvalidArgumentError("a hold needs a time");
  }
  if (request.reason().size() <= kLongestHoldReason) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("--reason has at most ", kLongestHoldReason, " bytes"));
}

}  // namespace

absl::StatusOr<v1::Intervened> Intervene(const v1::Intervention& request, const Parts& parts,
                                         const std::string& actor) {
  RETURN_IF_ERROR(CheckIntervention(request));
  const std::shared_ptr<const Snapshot> now = parts.loop.engine().snapshot();
  const v1::Intervention::Kind kind = request.kind();
  v1::Intervened reply;
  Machines machines;
  if (kind == v1::Intervention::RESUME) {
    ASSIGN_OR_RETURN(reply, StoppedWards(request.ward(), now->view));
  } else {
    ASSIGN_OR_RETURN(machines, MachinesFor(request, now->view, parts.tenancy()));
  }
  std::vector<std::string> names;
  for (const v1::Machine* machine : machines) {
    v1::Intervened::Entry& entry = *reply.add_entries();
    entry.set_name(LabelOf(*machine));
    entry.set_machine(names.emplace_back(machine->meta().name()));
    ASSIGN_OR_RETURN(*entry.mutable_note(), NoteFor(kind, *machine));
  }
  const auto decide = [&](Context& context) {
    switch (kind) {
      case v1::Intervention::HOLD:
        return HoldMachines(names, absl::Seconds(request.hold_seconds()), request.reason(),
                            context);
      case v1::Intervention::RELEASE:
        return HoldMachines(names, absl::ZeroDuration(), "", context);
      case v1::Intervention::ADMIT:
        return AdmitMachines(names, context);
      case v1::Intervention::TAG:
        return NoteReportedBad(names, context);
      default:
        return ResumeRepairs(request.ward(), context);
    }
  };
  if (request.dry_run()) {
    Context trial = TrialOn(now->view);
    RETURN_IF_ERROR(decide(trial));
    return reply;
  }
  if (kind == v1::Intervention::TAG) names = Tag(machines, parts.cloud, reply);
  RETURN_IF_ERROR(parts.loop.Execute(actor, decide));
  // An on-demand node is kept from powering down by Slurm's configuration.
  const auto is_on_demand = [](const v1::Machine* machine) { return !IsPermanent(*machine); };
  if (kind == v1::Intervention::HOLD && std::ranges::any_of(machines, is_on_demand)) {
    RETURN_IF_ERROR(parts.applier.AwaitSlurm());
  }
  return reply;
}

}  // namespace mgmt::healing
