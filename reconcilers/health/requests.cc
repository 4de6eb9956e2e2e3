#include "reconcilers/health/requests.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/health.h"
#include "reconcilers/cluster/roster.h"
#include "reconcilers/health/policy.h"
#include "reconcilers/health/stages.h"
#include "reconcilers/machine/lifecycle.h"
#include "reconcilers/requests.h"

namespace mgmt {
namespace {

constexpr absl::Duration kLongestHold = absl::Hours(24 * 30);

// `change` gives the reason why it cannot be made, which follows the node's name.
absl::Status ChangeEach(const std::vector<std::string>& names, Context& context,
                        const std::function<std::string(v1::Machine&)>& change) {
  for (const std::string& name : std::set(names.begin(), names.end())) {
    const auto* stored = context.view.Find<v1::Machine>(name);
    if (!stored || IsRefused(*stored) || IsEnding(*stored)) continue;
    v1::Machine machine = *stored;
    if (const std::string refusal = change(machine); !refusal.empty()) {
      return absl::FailedPreconditionError(absl::StrCat(LabelOf(machine), " ", refusal));
    }
    context.Put(std::move(machine));
  }
  return absl::OkStatus();
}

std::string WhyUnchecked(const v1::Machine& machine, const View& view) {
  if (machine.spec().login()) return "is a login node, which has no checks";
  if (!IsChecked(machine, view)) return "has no checks, because they are off";
  return CareOf(machine).has_reported_at() ? "" : "has an agent that has never reported on health";
}

std::string UnderWay(const v1::Machine& machine) {
  const v1::Remedy step = CareOf(machine).repair().step();
  return step == v1::NO_REMEDY ? "" : absl::StrCat("has a remedy under way: ", RemedyWords(step));
}

}  // namespace

absl::Status HoldMachines(const std::vector<std::string>& machines, absl::Duration span,
                          const std::string& reason, Context& context) {
  if (span < absl::ZeroDuration() || span > kLongestHold) {
    return absl::InvalidArgumentError("the time must be positive, and at most 30 days");
  }
  std::vector<std::string> on_demand;
  RETURN_IF_ERROR(ChangeEach(machines, context, [&](v1::Machine& machine) -> std::string {
    if (span == absl::ZeroDuration() && !CareOf(machine).has_held_until()) return "";
    if (machine.spec().login()) return "is a login node, which takes no jobs";
    if (!machine.status().has_joined_at()) return "has not finished its first boot";
    v1::Care& care = MutableCare(machine);
    // Slurm would power an idle on-demand node down, drained or not.
    const auto* protection = context.view.Find<v1::Protection>(machine.spec().node());
    const absl::Time until = protection ? ToTime(protection->spec().until()) : context.now;
    const bool is_ours = protection && care.has_held_until() && until == ToTime(care.held_until());
    const bool is_short = span > absl::ZeroDuration() && until < context.now + span &&
                          (!protection || protection->spec().has_until());
    if (!IsPermanent(machine) && (is_ours || is_short)) on_demand.push_back(machine.spec().node());
    *care.mutable_held_until() = ToProto(context.now + span);
    if (span == absl::ZeroDuration()) {
      About(machine, context.Note("HoldLifted", "by an administrator"));
      return "";
    }
    care.set_hold_reason(OneLine(reason, 150));
    if (care.has_repair()) care.mutable_repair()->clear_ordered();
    About(machine,
          context.Note("Held", absl::StrCat("for ", absl::FormatDuration(span),
                                            reason.empty() ? "" : ": ", care.hold_reason())));
    return "";
  }));
  if (on_demand.empty()) return absl::OkStatus();
  return SetProtection(on_demand, span > absl::ZeroDuration(), span, context);
}

absl::Status AdmitMachines(const std::vector<std::string>& machines, Context& context) {
  return ChangeEach(machines, context, [&](v1::Machine& machine) -> std::string {
    if (std::string step = UnderWay(machine); !step.empty()) return step;
    const std::vector<const v1::Finding*> faults = FaultsOf(machine);
    if (faults.empty() && !CareOf(machine).has_admission()) return "";
    v1::Care& care = MutableCare(machine);
    std::string overruled;
    for (const v1::Finding* fault : faults) {
      if (std::ranges::count(care.dismissed(), FaultKey(*fault)) > 0) continue;
      care.add_dismissed(FaultKey(*fault));
      absl::StrAppend(&overruled, ", despite ", fault->message());
    }
    About(machine, context.Warn("GateOverruled", "it goes in unchecked" + overruled));
    care.clear_proven();
    care.clear_repair();
    care.mutable_pair()->clear_failed_with();
    if (!care.has_admission()) AwaitAdmission(machine, "", context);
    care.mutable_admission()->set_after("an administrator's order");
    care.mutable_admission()->set_passed(true);
    return "";
  });
}

absl::Status OrderRepairs(const std::vector<std::string>& machines, Context& context) {
  return ChangeEach(machines, context, [&](v1::Machine& machine) {
    const v1::Repair& repair = CareOf(machine).repair();
    if (repair.next() != v1::NO_REMEDY && repair.step() == v1::NO_REMEDY && !repair.ordered()) {
      About(machine, context.Note("RepairOrdered", RemedyWords(repair.next())));
      MutableCare(machine).mutable_repair()->set_ordered(true);
    }
    return "";
  });
}

absl::Status ReconfigureMachines(const std::vector<std::string>& machines, Context& context) {
  return ChangeEach(machines, context, [&](v1::Machine& machine) {
    v1::Machine::Status& status = *machine.mutable_status();
    status.set_phase(v1::Machine::ENROLLED);
    status.set_slurmd_generation(status.slurmd_generation() + 1);
    status.clear_slurmd_started_at();
    About(machine, context.Note("Reconfiguring", "it is set up and starts slurmd again"));
    return "";
  });
}

absl::Status ResumeRepairs(const std::string& name, Context& context) {
  const View& view = context.view;
  if (!name.empty() && !view.Find<v1::Ward>(name) && !view.Find<v1::PermanentCluster>(name)) {
    return absl::NotFoundError("there is no cluster " + OneLine(name));
  }
  view.All<v1::Ward>().ForEach([&](const std::string& each, v1::Ward ward) {
    if ((!name.empty() && each != name) || ward.status().stopped().empty()) return;
    context.Note("RepairResumed", "despite that " + ward.status().stopped()).set_cluster(each);
    ward.mutable_status()->clear_stopped();
    *ward.mutable_status()->mutable_resumed_at() = context.stamp();
    context.Put(std::move(ward));
  });
  return absl::OkStatus();
}

absl::Status RequestRound(const std::vector<std::string>& machines, Context& context) {
  return ChangeEach(machines, context, [&](v1::Machine& machine) {
    std::string refusal = WhyUnchecked(machine, context.view);
    // A step ends with a round of its own.
    if (refusal.empty() && UnderWay(machine).empty())
      MutableCare(machine).set_round(context.NewId());
    return refusal;
  });
}

absl::Status RequestTests(const std::vector<std::string>& machines, const TestRequest& request,
                          Context& context) {
  const View& view = context.view;
  return ChangeEach(machines, context, [&](v1::Machine& machine) -> std::string {
    if (std::string refusal = WhyUnchecked(machine, view); !refusal.empty()) return refusal;
    if (!IsPermanent(machine) || HardwareOf(machine, view).gpus() == 0) {
      return "has no active checks, which are for permanent nodes with GPUs";
    }
    if (request.pair && !machine.spec().offer().rdma()) return "has no RDMA to test a pair over";
    if (request.pair &&
        Total(WantedSizes(view.All<v1::PermanentCluster>().Get(machine.spec().cluster()))) < 2) {
      return "has no other node in its cluster to test a pair with";
    }
    v1::Care& care = MutableCare(machine);
    if (IsOutOfService(machine) && !IsAtTests(machine) && !care.admission().passed()) {
      return "is out of service, and is tested before it returns: " + DescribeCare(machine, view);
    }
    for (v1::Testing* testing : {request.single ? care.mutable_single() : nullptr,
                                 request.pair ? care.mutable_pair() : nullptr}) {
      if (!testing) continue;
      *testing->mutable_requested_at() = context.stamp();
      testing->clear_retry_at();
      testing->clear_misses();
      testing->set_reservation(IsAtTests(machine) ? "" : request.reservation);
      testing->mutable_excluded_partners()->Assign(request.excluded_partners.begin(),
                                                   request.excluded_partners.end());
    }
    return "";
  });
}

absl::Status NoteReportedBad(const std::vector<std::string>& machines, Context& context) {
  for (const std::string& name : machines) {
    const auto* machine = context.view.Find<v1::Machine>(name);
    if (!machine) continue;
    HostEdit(*machine, context).MarkReportedBad();
    About(*machine, context.Note("HostReported", "the cloud has been told that its host is bad"));
  }
  return absl::OkStatus();
}

}  // namespace mgmt
