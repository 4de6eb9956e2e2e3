// A repair, from its first fault to the node's return: what it waits for, and each step.
#include "absl/strings/str_cat.h"
#include "reconcilers/cluster/growth.h"
#include "reconcilers/health/ladder.h"
#include "reconcilers/health/policy.h"
#include "reconcilers/health/stages.h"
#include "reconcilers/machine/lifecycle.h"
#include "reconcilers/machine/marks.h"
#include "reconcilers/maintenance/maintenance.h"

namespace mgmt {
namespace {

// Then the step has not helped. Bare metal takes a quarter of an hour to boot.
constexpr absl::Duration kLongestStep = absl::Minutes(20);
constexpr absl::Duration kLongestReboot = absl::Minutes(45);
// Then what is left of a job is taken to hang in the driver, and only a reboot ends it.
constexpr absl::Duration kLongestCompletion = absl::Minutes(20);
// For the first report on a new stream, which follows every check, and for a stream to reopen.
constexpr absl::Duration kLongestReport = absl::Minutes(10);
constexpr absl::Duration kLongestReconnect = absl::Minutes(1);

class Repairer {
 public:
  Repairer(v1::Machine& machine, HostEdit& host, Context& context)
      : machine_(machine), host_(host), context_(context), view_(context.view) {}

  void Run() {
    const bool stepped = care_.repair().step() != v1::NO_REMEDY;
    if (stepped && !FinishStep()) return;
    faults_ = FaultsOf(machine_);
    if (faults_.empty()) return Close(stepped);
    if (!care_.has_repair()) *repair().mutable_since() = context_.stamp();
    *repair().mutable_fault() = *faults_.front();
    TellJobsOfFault(machine_, context_);
    ChooseStep();
    if (const std::string obstacle = Obstacle(); !obstacle.empty()) return StandAside(obstacle);
    if (repair().wants_turn() && !repair().has_turn()) return;
    const bool hangs = JobsHang();
    if (!hangs && !IsClosedAndIdle(machine_, context_)) {
      constexpr char kJobs[] = "it waits for its jobs to end";
      // Someone may have resumed it for a moment.
      const bool was_overtaken = repair().has_turn() && view_.HasJob(machine_.spec().node());
      return was_overtaken ? StandAside(kJobs) : Say(kJobs);
    }
    if (!FindingsAreCurrent()) return Say("it waits for its agent's report");
    if (hangs) repair().set_next(v1::REBOOT);
    if (repair().next() == v1::REPLACE && !MayGiveHostBack()) return;
    repair().set_wants_turn(true);
    if (repair().has_turn()) BeginStep(hangs);
  }

 private:
  v1::Repair& repair() { return *care_.mutable_repair(); }

  void Say(const std::string& state) {
    repair().set_message(absl::StrCat(state, "; next: ", RemedyWords(repair().next())));
  }

  // Leaves its place in the ward's share to a node that can use it.
  void StandAside(const std::string& why) {
    Say(why);
    repair().clear_wants_turn();
    repair().clear_has_turn();
    care_.clear_in_repair();
  }

  void Close(bool stepped) {
    care_.clear_repair();
    About(machine_, context_.Note("FaultCleared",
                                  stepped ? "the remedy has helped" : "it has no fault any more"));
    // A reboot that never happened has had no round.
    if (stepped && !care_.round().empty()) return AwaitAdmission(machine_, "its repair", context_);
    BeginAdmission(machine_, "a fault that passed", context_);
  }

  v1::Remedy NextFor(const v1::Finding& fault) const {
    // Slurm asks for another when it needs one.
    if (!IsPermanent(machine_)) return fault.remedies().empty() ? v1::NO_REMEDY : v1::REPLACE;
    return NextRemedy(fault, host_.record(), ToTime(care_.repair().since()),
                      care_.known_bad() && !care_.has_admitted_at());
  }

  void ChooseStep() {
    const v1::Remedy before = repair().next();
    const v1::Finding& hardest = **std::ranges::max_element(
        faults_, {}, [&](const v1::Finding* fault) { return NextFor(*fault); });
    repair().set_next(NextFor(hardest));
    repair().set_service(hardest.service());
    if (repair().next() == v1::NO_REMEDY) repair().clear_ordered();
    // The ward's consent was for another step.
    if (repair().next() == v1::REPLACE && before != v1::REPLACE && !repair().has_completing_since())
      repair().clear_has_turn();
  }

  // What only time or a person will change.
  std::string Obstacle() {
    if (repair().next() == v1::NO_REMEDY) return "no remedy is left";
    if (care_.has_renewal()) return "a rollout has the node";
    if (care_.maintenance().draining() || IsUnderMaintenance(machine_))
      return "its maintenance comes first";
    if (machine_.spec().has_reboot()) return "it is being rebooted";
    if (view_.instances.Get(machine_.status().instance_id()).instance.state ==
        Instance::State::kStopped) {
      return "its instance is stopped";
    }
    if (repair().ordered()) return "";
    if (repair().next() == v1::REPLACE && IsPermanent(machine_) && !agent_.connected &&
        !view_.slurm_nodes.Get(machine_.spec().node()).not_responding) {
      return "its host runs, but its agent cannot say whether the fault is still there";
    }
    if (care_.has_held_until()) return "it is held for diagnosis";
    if (IsHeld(machine_, view_)) return "someone else has drained it";
    return RepairsByItself(machine_, view_) ? "" : "it waits for `mgmt recommendations run`";
  }

  // A reboot or maintenance, or someone while the daemon was away, may have mended the host.
  bool FindingsAreCurrent() {
    const absl::Time since = agent_.since.value_or(view_.started_at);
    return HasCurrentReport(agent_) ||
           context_.Reached(since + (agent_.connected ? kLongestReport : kLongestReconnect));
  }

  bool JobsHang() {
    const SlurmNode& node = view_.slurm_nodes.Get(machine_.spec().node());
    if (!node.completing || node.allocated() || !IsPermanent(machine_) ||
        !IsClosedBy(node, *ClosureOf(machine_, view_))) {
      repair().clear_completing_since();
      return false;
    }
    if (!repair().has_completing_since()) *repair().mutable_completing_since() = context_.stamp();
    if (!context_.Fresh(kSlurmJobs, ToTime(repair().completing_since()) + kLongestCompletion))
      return false;
    bool all_ended = true;
    view_.slurm_jobs.ForEach([&](const std::string&, const SlurmJob& job) {
      all_ended &= job.state == SlurmJob::State::kEnding ||
                   !std::ranges::binary_search(job.nodes, node.name);
    });
    return all_ended && context_.Recent(kSlurmNodes, view_.slurm_written_at);
  }

  bool MayGiveHostBack() {
    const auto* cluster = view_.Find<v1::PermanentCluster>(machine_.spec().cluster());
    if (!cluster || view_.care().health().replace_without_free_host()) return true;
    if (context_.Reached(ToTime(repair().capacity_read_at()) + kCapacityInterval)) {
      AskForFreeHosts(*cluster, context_);
      StandAside(repair().free_hosts() > 0 || !repair().has_capacity_read_at()
                     ? "the cloud has yet to say whether it has a free host"
                     : kNoFreeHost);
      return false;
    }
    if (repair().free_hosts() == 0) StandAside(kNoFreeHost);
    return repair().free_hosts() > 0;
  }

  void BeginStep(bool forced) {
    const v1::Remedy step = repair().next();
    for (const v1::Finding* fault : faults_) {
      const bool same_service =
          step != v1::RESTART_SERVICE || fault->service() == repair().service();
      const v1::Remedy wanted = NextFor(*fault);
      if (wanted != v1::NO_REMEDY && same_service && (step != v1::REPLACE || wanted == step)) {
        *repair().add_treated() = *fault;
      }
    }
    About(machine_, context_.Warn("Repairing", absl::StrCat(RemedyWords(step), ", because of ",
                                                            repair().fault().message())));
    repair().set_step(step);
    *repair().mutable_step_since() = context_.stamp();
    repair().set_run_id(machine_.status().facts().run_id());
    repair().set_message(absl::StrCat("under way: ", RemedyWords(step)));
    repair().clear_wants_turn();
    repair().clear_has_turn();
    repair().clear_ordered();
    repair().clear_completing_since();
    if (step == v1::REPLACE) return Replace();
    // The agent's next round is the step itself, or follows the reboot.
    care_.set_round(step == v1::REBOOT ? "" : context_.NewId());
    if (step != v1::REBOOT) return;
    machine_.mutable_spec()->mutable_reboot()->set_retry_token(context_.NewId());
    machine_.mutable_spec()->mutable_reboot()->set_forced(forced);
  }

  void Replace() {
    RequestEnd(machine_, "it is replaced because of " + repair().fault().message(), context_);
    if (!IsPermanent(machine_)) return;
    care_.set_condemned(true);
    for (const v1::Finding& fault : repair().treated()) host_.AddIncident(fault, v1::REPLACE);
    v1::Ward ward = view_.All<v1::Ward>().Get(WardOf(machine_));
    ward.mutable_meta()->set_name(WardOf(machine_));
    *ward.mutable_status()->add_replacing() = context_.stamp();
    context_.Put(std::move(ward));
  }

  // Returns whether the step is over, and the findings are those after it.
  bool FinishStep() {
    bool counts = true;
    if (machine_.spec().has_reboot()) {
      const v1::Machine::Reboot& reboot = machine_.spec().reboot();
      if (!reboot.has_accepted_at() || !HasWaited(reboot.accepted_at(), kLongestReboot))
        return false;
      machine_.mutable_spec()->clear_reboot();
      About(machine_, context_.Warn("RemedyFailed", "it has not come back from its reboot"));
    } else if (care_.round().empty()) {
      // The cloud has refused the reboot unless another agent runs. It is tried again later.
      counts = machine_.status().facts().run_id() != repair().run_id();
      if (counts) {
        care_.set_round(context_.NewId());
        *repair().mutable_step_since() = context_.stamp();
      }
      if (counts || !HasWaited(repair().step_since(), kLongestStep)) return false;
    } else if (HasDoneRound(machine_, view_) && !IsSettling()) {
      if (!agent_.health->remedy_error().empty()) {
        About(machine_, context_.Warn("RemedyFailed", agent_.health->remedy_error()));
      }
      care_.clear_proven();
    } else if (!HasWaited(repair().step_since(), kLongestStep + kLongestReboot * IsSettling())) {
      return false;
    }
    for (const v1::Finding& fault : repair().treated()) {
      if (counts) host_.AddIncident(fault, repair().step());
    }
    repair().clear_treated();
    repair().clear_step();
    repair().clear_step_since();
    return true;
  }

  bool IsSettling() const {
    return std::ranges::count(care_.findings(), v1::Finding::SETTLING, &v1::Finding::severity) > 0;
  }

  // Time in which the daemon was away does not count, since the agent could not answer.
  bool HasWaited(const google::protobuf::Timestamp& since, absl::Duration span) {
    return context_.Reached(std::max(ToTime(since), view_.started_at) + span);
  }

  static constexpr char kNoFreeHost[] = "the cloud has no free host to take its place";

  v1::Machine& machine_;
  HostEdit& host_;
  Context& context_;
  const View& view_;
  const AgentState& agent_ = view_.agents.Get(machine_.meta().name());
  v1::Care& care_ = MutableCare(machine_);
  std::vector<const v1::Finding*> faults_;
};

}  // namespace

void TendRepair(v1::Machine& machine, HostEdit& host, Context& context) {
  if (!CareOf(machine).has_repair() && FaultsOf(machine).empty()) return;
  if (const auto free = FreeHosts(context); free && CareOf(machine).has_repair()) {
    v1::Repair& repair = *MutableCare(machine).mutable_repair();
    repair.set_free_hosts(SizeOn(machine.spec().offer().fabric(), *free));
    *repair.mutable_capacity_read_at() = context.stamp();
  }
  Repairer(machine, host, context).Run();
}

}  // namespace mgmt
