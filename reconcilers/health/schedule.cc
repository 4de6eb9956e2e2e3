// Which active checks start now, and with which partner.
#include <set>

#include "absl/strings/str_cat.h"
#include "proto/health.h"
#include "reconcilers/health/check_run.h"
#include "reconcilers/health/policy.h"
#include "reconcilers/health/requests.h"
#include "reconcilers/health/stages.h"
#include "reconcilers/health/ward.h"
#include "reconcilers/machine/marks.h"

namespace mgmt {
namespace {

using Purpose = v1::CheckRun::Purpose;

constexpr int kDefaultActiveHours = 24;
constexpr int kDefaultPartnerWaitSeconds = 600;
constexpr absl::Duration kSingleLimit = absl::Minutes(15);
constexpr absl::Duration kPairLimit = absl::Minutes(10);
// Behind many waiting jobs, only a pass of backfill starts ours.
constexpr absl::Duration kLongestStart = absl::Minutes(3);
// Routine checks spare a node that has just come, take a tenth of the ward, and look this often.
constexpr absl::Duration kRoutineRest = absl::Minutes(5);
constexpr int kShareInRoutine = 10;
constexpr absl::Duration kRoutineLook = absl::Minutes(1);

// How many levels of the network the two share.
int Closeness(const v1::Machine& a, const v1::Machine& b) {
  const v1::HostFacts& x = a.status().facts();
  const v1::HostFacts& y = b.status().facts();
  return (x.network_block() == y.network_block()) + (x.rail() == y.rail()) + (x.rack() == y.rack());
}

bool IsInRun(const v1::Machine& machine) {
  return !CareOf(machine).single().run().empty() || !CareOf(machine).pair().run().empty();
}

class Scheduler {
 public:
  explicit Scheduler(WardPass& pass) : pass_(pass) {}

  void Run() {
    std::vector<const v1::Machine**> due;
    absl::Time changed_at = view_.slurm_written_at;
    for (const v1::Machine*& machine : pass_.machines) {
      const v1::Care& care = CareOf(*machine);
      routine_room_ -= IsInRun(*machine) && !care.has_admission();
      if (!IsTestable(*machine)) continue;
      changed_at = std::max(
          {changed_at, ToTime(care.single().finished_at()), ToTime(care.pair().finished_at())});
      if (!IsInRun(*machine)) testable_.push_back(&machine);
      if (!IsInRun(*machine) && (SingleDue(*machine) || PairDue(*machine))) due.push_back(&machine);
      if (IsAtTests(*machine)) Say(machine, StateAtGate(*machine));
    }
    // Jobs come and go without a word to the ward.
    context_.WakeAt(context_.now + (due.empty() ? kRoutineRest : kRoutineLook));
    if (due.empty() || view_.controller().spec().pause() == v1::Controller::ALL ||
        !context_.Fresh(kSlurmNodes, changed_at)) {
      return;
    }
    // In a busy cluster nearly all are due, and none is free.
    std::erase_if(due, [&](const v1::Machine** machine) {
      return view_.slurm_nodes.Get((*machine)->spec().node()).allocated() &&
             !ConcernsWard(**machine);
    });
    std::ranges::sort(due, {}, [](const v1::Machine** machine) {
      const v1::Care& care = CareOf(**machine);
      return std::tuple(!care.has_admission(), care.pair().failed_with().empty(),
                        ToTime(care.single().passed_at()), (*machine)->spec().node());
    });
    for (const v1::Machine** machine : due) Start(*machine);
  }

 private:
  bool IsTestable(const v1::Machine& machine) const {
    return IsReady(machine) && IsChecked(machine, view_) && CareOf(machine).has_reported_at() &&
           !machine.spec().has_reboot() && FaultsOf(machine).empty() &&
           (IsAtTests(machine) || !IsOutOfService(machine));
  }

  std::optional<Purpose> Due(const v1::Machine& machine, const v1::Testing& testing,
                             bool gate_lacks_it, bool is_routine) const {
    if (!context_.Reached(ToTime(testing.retry_at()))) return std::nullopt;
    if (IsAtTests(machine))
      return gate_lacks_it ? std::optional(v1::CheckRun::ADMISSION) : std::nullopt;
    if (testing.has_requested_at()) return v1::CheckRun::REQUESTED;
    if (!testing.failed_with().empty()) return v1::CheckRun::ROUTINE;
    const int hours = health_.has_active_hours() ? health_.active_hours() : kDefaultActiveHours;
    const absl::Time since =
        std::max(ToTime(CareOf(machine).admitted_at()), ToTime(machine.status().joined_at()));
    if (!is_routine || hours == 0 || context_.now < since + kRoutineRest ||
        context_.now < ToTime(testing.passed_at()) + absl::Hours(hours)) {
      return std::nullopt;
    }
    return v1::CheckRun::ROUTINE;
  }

  std::optional<Purpose> SingleDue(const v1::Machine& machine) const {
    return Due(machine, CareOf(machine).single(), IsAtTests(machine) && LacksSingle(machine, view_),
               GateOf(machine, view_) >= v1::ACTIVE_GATE);
  }

  std::optional<Purpose> PairDue(const v1::Machine& machine) const {
    const bool lacks =
        IsAtTests(machine) && !LacksSingle(machine, view_) && LacksPair(machine, view_);
    return Due(machine, CareOf(machine).pair(), lacks, GateOf(machine, view_) == v1::FULL_GATE);
  }

  // `reservation` is the one that an administrator has named.
  bool IsFree(const v1::Machine& machine, const std::string& reservation) const {
    const SlurmNode* node = view_.slurm_nodes.Find(machine.spec().node());
    if (!node || IsInRun(machine) || !IsResponding(*node) || node->drain || node->allocated())
      return false;
    if (IsAtTests(machine)) return reservation.empty() && !ClosureOf(machine, view_);
    return node->reserved == !reservation.empty();
  }

  bool MayRunRoutine(const v1::Machine& machine) {
    return routine_room_ > 0 && context_.Recent(kSlurmJobs, view_.started_at) &&
           !IsWantedByUsers(machine, view_);
  }

  void Start(const v1::Machine*& machine) {
    const v1::Care& care = CareOf(*machine);
    const std::optional<Purpose> single = SingleDue(*machine);
    const std::optional<Purpose> pair = PairDue(*machine);
    // A routine check does not hold up one that was asked for.
    const bool is_pair = pair && (!single || (single == v1::CheckRun::ROUTINE && pair != single));
    const Purpose purpose = is_pair ? *pair : *single;
    const std::string reservation = (is_pair ? care.pair() : care.single()).reservation();
    if (purpose != v1::CheckRun::ROUTINE) context_.Await(kSlurmNodes.key());
    // Slurm takes a node that is undrained for silent until it has pinged it.
    if (IsAtTests(*machine) && view_.slurm_nodes.Get(machine->spec().node()).not_responding) {
      context_.PollAfter(kSlurmNodes, ToTime(care.admission().testing_since()),
                         absl::Milliseconds(100), absl::Seconds(10));
    }
    if (!IsFree(*machine, reservation)) return;
    if (purpose == v1::CheckRun::ROUTINE && !MayRunRoutine(*machine)) return;
    std::vector<const v1::Machine**> members = {&machine};
    if (is_pair) {
      members.push_back(FindPartner(*machine, purpose, reservation));
      if (!members.back()) return DoWithoutPartner(machine);
    }
    v1::CheckRun::Spec spec;
    spec.set_purpose(purpose);
    spec.mutable_check()->set_kind(is_pair ? v1::CheckSpec::PAIR : v1::CheckSpec::SINGLE);
    spec.mutable_check()->set_limit_seconds(
        static_cast<int>(absl::ToInt64Seconds(is_pair ? kPairLimit : kSingleLimit)));
    spec.set_reservation(IsAtTests(*machine) ? GateReservationOf(pass_.ward.meta().name())
                                             : reservation);
    *spec.mutable_start_by() = ToProto(context_.now + kLongestStart);
    for (const v1::Machine** member : members) spec.add_machines((*member)->meta().name());
    const std::string run = StartRun(std::move(spec), context_);
    for (const v1::Machine** member : members) {
      v1::Care& edited = MutableCare(pass_.Edit(*member));
      (is_pair ? edited.mutable_pair() : edited.mutable_single())->set_run(run);
      routine_room_ -= !edited.has_admission();
    }
  }

  // A suspect gets a node that is known to be good. Any other gets one that is due itself. Of those
  // it is the nearest, so that a slow link further up is not held against either.
  const v1::Machine** FindPartner(const v1::Machine& machine, Purpose purpose,
                                  const std::string& reservation) const {
    const v1::Testing& testing = CareOf(machine).pair();
    const bool is_suspect = !testing.failed_with().empty();
    const v1::Machine** best = nullptr;
    std::tuple<bool, bool, int, absl::Time> best_rank;
    for (const v1::Machine** candidate : testable_) {
      const v1::Machine& other = **candidate;
      const v1::Testing& its = CareOf(other).pair();
      if (&other == &machine || !IsFree(other, reservation) ||
          std::ranges::count(testing.excluded_partners(), other.spec().node()) > 0 ||
          (IsAtTests(other) && (purpose != v1::CheckRun::ADMISSION || LacksSingle(other, view_)))) {
        continue;
      }
      // Before 25.11, Slurm refuses a small job across two blocks.
      if (testing.misses() > 0 && view_.controller().spec().topology() == "block" &&
          other.status().facts().rack() != machine.status().facts().rack()) {
        continue;
      }
      const bool is_fresh = std::ranges::count(testing.failed_with(), other.meta().name()) == 0;
      // The same pair again shows only whether the trouble has passed.
      if (!is_fresh && testing.misses() == 0 && pass_.machines.size() > 2) continue;
      const bool fits =
          is_suspect ? IsKnownGood(other) : its.failed_with().empty() && PairDue(other);
      const auto rank = std::tuple(is_fresh && (fits || its.failed_with().empty()), fits,
                                   Closeness(machine, other), ToTime(its.passed_at()));
      if (!best || rank > best_rank) std::tie(best, best_rank) = std::tie(candidate, rank);
    }
    return best;
  }

  bool IsAwayForLong(const v1::Machine& machine) const {
    const v1::Care& care = CareOf(machine);
    const SlurmNode& node = view_.slurm_nodes.Get(machine.spec().node());
    if (!machine.status().has_joined_at() || IsInRun(machine)) return false;
    return node.allocated() || care.has_repair() || IsHeld(machine, view_) ||
           !care.has_reported_at() || (node.reserved && !IsAtGate(node, WardOf(machine))) ||
           (!care.has_admission() && (node.drain || node.base == SlurmNode::Base::kDown));
  }

  void DoWithoutPartner(const v1::Machine*& machine) {
    const v1::Care& care = CareOf(*machine);
    if (!IsAtTests(*machine)) return;
    bool alone = true;
    bool one_is_coming = false;
    for (const v1::Machine* other : pass_.machines) {
      if (other == machine || IsEnding(*other)) continue;
      alone = false;
      one_is_coming |= !IsAwayForLong(*other);
    }
    const int wait = health_.has_partner_wait_seconds() ? health_.partner_wait_seconds()
                                                        : kDefaultPartnerWaitSeconds;
    const bool in_doubt = !care.pair().failed_with().empty() || health_.require_pair() ||
                          care.admission().least() == v1::FULL_GATE;
    const absl::Time since =
        std::max(ToTime(care.admission().testing_since()), ToTime(care.single().finished_at()));
    if (!alone && (in_doubt || (one_is_coming && !context_.Reached(since + absl::Seconds(wait))))) {
      context_.PollAfter(kSlurmNodes, since, absl::Milliseconds(100), absl::Seconds(10));
      return Say(machine, "it waits for an idle node to test a pair with");
    }
    v1::Care& edited = MutableCare(pass_.Edit(machine));
    edited.mutable_admission()->set_pair_waived(true);
    // So it is due, and is nobody's known good partner.
    edited.mutable_pair()->clear_passed_at();
  }

  std::string StateAtGate(const v1::Machine& machine) const {
    const v1::Care& care = CareOf(machine);
    if (IsInRun(machine)) return "the active checks are running";
    if (IsHeld(machine, view_)) return "someone else has drained it";
    if (!pass_.ward.status().reservation_error().empty()) {
      return "it cannot be reserved for its checks: " + pass_.ward.status().reservation_error();
    }
    const v1::Testing& testing = LacksSingle(machine, view_) ? care.single() : care.pair();
    const auto fault = std::ranges::find_if(testing.findings(), IsFault);
    if (fault != testing.findings().end() &&
        ToTime(testing.finished_at()) >= ToTime(care.admission().testing_since())) {
      return absl::StrCat(fault->check(), ": ", fault->message(), "; it is tried again");
    }
    return "it waits for its active checks";
  }

  void Say(const v1::Machine*& machine, const std::string& message) {
    if (CareOf(*machine).admission().message() == message) return;
    MutableCare(pass_.Edit(machine)).mutable_admission()->set_message(message);
  }

  WardPass& pass_;
  Context& context_ = pass_.context;
  const View& view_ = context_.view;
  const v1::HealthSpec& health_ = view_.care().health();
  std::vector<const v1::Machine**> testable_;
  int routine_room_ = std::max(1, static_cast<int>(pass_.machines.size()) / kShareInRoutine);
};

}  // namespace

void StartTests(WardPass& pass) { Scheduler(pass).Run(); }

}  // namespace mgmt
