#include "daemon/health/check_requests.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "daemon/health/overview.h"
#include "daemon/nodes/selector.h"
#include "daemon/services/trial.h"
#include "proto/health.h"
#include "reconcilers/health/care.h"
#include "reconcilers/health/hosts.h"
#include "reconcilers/health/requests.h"

namespace mgmt::healing {
namespace {

using CheckOutcome = v1::NodeHealth::Result;

constexpr char kPending[] = "pending";
constexpr char kNoAnswer[] = "no-answer";
constexpr size_t kLongestReservation = 200;

CheckOutcome WithoutResult(CheckType type, const char* verdict, absl::string_view note) {
  CheckOutcome result;
  result.set_type(TypeWord(type));
  result.set_verdict(verdict);
  result.set_note(OneLine(note));
  return result;
}

// A host's record has no remedies or severity. The Care has them until the repair is over.
const v1::Finding* KeptFinding(const std::string& key, const v1::Care& care) {
  for (const auto* kept : {&care.findings(), &care.proven(), &care.repair().treated(),
                           &care.single().findings(), &care.pair().findings()}) {
    for (const v1::Finding& finding : *kept) {
      if (IsFault(finding) && FaultKey(finding) == key) return &finding;
    }
  }
  return nullptr;
}

// The first faults of the type that the host's record has from then on, with their run's figures.
std::optional<CheckOutcome> FailureSince(absl::Time asked_at, CheckType type,
                                         const NodeSubject& node, bool with_log) {
  const v1::HostRecord& host = HostOf(node.machine(), node.view());
  CheckOutcome result = WithoutResult(type, "failed", "");
  for (const v1::HostRecord::Incident& incident : host.incidents()) {
    const std::pair<std::string, std::string> key =
        absl::StrSplit(incident.fault(), absl::MaxSplits(' ', 1));
    const absl::Time time = ToTime(incident.time());
    if (time < asked_at || incident.remedy() != v1::NO_REMEDY || TypeOfCheck(key.first) != type ||
        (result.has_time() && time != ToTime(result.time()))) {
      continue;
    }
    *result.mutable_time() = incident.time();
    v1::Finding& finding = *result.add_findings();
    finding.set_check(key.first);
    finding.set_code(key.second);
    finding.set_severity(v1::Finding::FAULT);
    finding.set_message(incident.message());
    if (const auto* kept = KeptFinding(incident.fault(), CareOf(node.machine()))) finding = *kept;
  }
  if (!result.has_time()) return std::nullopt;
  for (const v1::HostRecord::Measurement& run : host.measurements()) {
    if (!IsOfType(run, type) || ToTime(run.time()) != ToTime(result.time())) continue;
    result.set_partner(run.partner());
    *result.mutable_figures() = run.figures();
    if (with_log) result.set_log(run.log());
  }
  return result;
}

CheckOutcome RoundSince(absl::Time asked_at, const NodeSubject& node) {
  constexpr CheckType kType = CheckType::kPassive;
  const v1::Care& care = CareOf(node.machine());
  if (node.spec().reboot().has_accepted_at() || care.repair().step() != v1::NO_REMEDY) {
    return WithoutResult(kType, kPending, "a remedy or a reboot is under way");
  }
  if (node.SilentSince()) return WithoutResult(kType, kNoAnswer, "its agent is not connected");
  const AgentState* agent = node.agent();
  const auto same = [](const v1::Finding& a, const v1::Finding& b) {
    return a.SerializeAsString() == b.SerializeAsString();
  };
  // The Care takes the report's findings a moment after it has come.
  const bool answered = agent != nullptr && agent->health && agent->health_at >= asked_at &&
                        agent->health->round() == care.round() &&
                        std::ranges::equal(agent->health->findings(), care.findings(), same);
  return answered ? LastResult(kType, node, false)
                  : WithoutResult(kType, kPending, "it is running");
}

CheckOutcome TestSince(absl::Time asked_at, CheckType type, const NodeSubject& node,
                       bool with_log) {
  const v1::Testing& testing = TestingOf(type, node.machine());
  if (!testing.has_requested_at()) {
    return ToTime(testing.finished_at()) >= asked_at
               ? LastResult(type, node, with_log)
               : WithoutResult(type, kNoAnswer, "the request was given up");
  }
  if (!testing.run().empty()) return WithoutResult(type, kPending, "it is running");
  const v1::Care& care = CareOf(node.machine());
  if (care.has_repair() || care.has_held_until()) {
    return WithoutResult(type, kNoAnswer,
                         "it is out of service: " + DescribeCare(node.machine(), node.view()));
  }
  const SlurmNode* slurm = node.slurm();
  return WithoutResult(type, kPending,
                       node.view().HasJob(node.spec().node()) ? "it waits for its jobs to end"
                       : slurm != nullptr && slurm->drain     ? "it is drained"
                       : slurm != nullptr && slurm->reserved && testing.reservation().empty()
                           ? "it is in a reservation; see --reservation"
                       : type == CheckType::kMultiNode ? "it waits for an idle partner"
                                                       : "it is about to begin");
}

// One call, from its request to its last answer.
class CheckCall {
 public:
  CheckCall(const v1::RunChecksRequest& request, const Parts& parts)
      : request_(request), parts_(parts) {}

  absl::Status Ask(const std::string& actor) {
    const std::shared_ptr<const Snapshot> now = parts_.loop.engine().snapshot();
    const Scene scene(now->view, SteadyNow());
    RETURN_IF_ERROR(ReadOptions(now->view));
    ASSIGN_OR_RETURN(const auto machines,
                     SelectNodes(request_.selector(), now->view, parts_.tenancy()));
    std::map<CheckType, std::vector<std::string>> able;
    for (const v1::Machine* machine : machines) {
      machines_.push_back(machine->meta().name());
      v1::NodeHealth& row = *view_.add_nodes() = DescribeNode(NodeSubject(*machine, scene));
      for (const CheckType type : types_) {
        Context trial = TrialOn(now->view);
        const absl::Status refusal = Request(type, {machines_.back()}, trial);
        const bool is_moot =
            types_.size() > 1 && type != CheckType::kPassive && !IsOutOfService(*machine);
        const char* verdict = refusal.ok() ? kPending : is_moot ? "skipped" : kNoAnswer;
        *row.add_results() = WithoutResult(type, verdict, refusal.message());
        if (refusal.ok()) able[type].push_back(machines_.back());
      }
    }
    asked_at_ = now->time;
    // One decision for each, since a decision does not see its own writes.
    for (const auto& each : able) {
      RETURN_IF_ERROR(parts_.loop.Execute(actor, [&](Context& context) {
        if (each.first == able.begin()->first) asked_at_ = context.now;
        return Request(each.first, each.second, context);
      }));
    }
    return absl::OkStatus();
  }

  // Returns how many results are missing. One that has come stays as it is.
  int Update() {
    const std::shared_ptr<const Snapshot> now = parts_.loop.engine().snapshot();
    const Scene scene(now->view, SteadyNow());
    int missing = 0;
    for (int i = 0; i < view_.nodes_size(); ++i) {
      const auto* machine = now->view.Find<v1::Machine>(machines_[i]);
      for (size_t k = 0; k < types_.size(); ++k) {
        CheckOutcome& result = *view_.mutable_nodes(i)->mutable_results(static_cast<int>(k));
        if (result.verdict() != kPending) continue;
        result = machine ? ResultSince(asked_at_, types_[k], {*machine, scene}, request_.logs())
                         : WithoutResult(types_[k], kNoAnswer, "the node has ended");
        missing += result.verdict() == kPending;
      }
    }
    return missing;
  }

  const v1::HealthView& view() const { return view_; }

  // Only what is missing, and why.
  v1::HealthView Progress() const {
    v1::HealthView progress;
    for (const v1::NodeHealth& node : view_.nodes()) {
      for (const CheckOutcome& result : node.results()) {
        if (result.verdict() != kPending) continue;
        v1::NodeHealth& row = *progress.add_nodes();
        row.set_hostname(node.hostname());
        *row.add_results() = result;
      }
    }
    return progress;
  }

 private:
  absl::Status ReadOptions(const View& view) {
    for (const CheckType type : kCheckTypes) {
      if (request_.type() == "all" || request_.type() == TypeWord(type)) types_.push_back(type);
    }
    if (types_.empty()) return absl::InvalidArgumentError("there is no such type of check");
    const std::string& reservation = request_.reservation();
    const bool is_plain = std::ranges::all_of(reservation, absl::ascii_isgraph);
    if (!is_plain || reservation.size() > kLongestReservation || reservation.starts_with("mgmt-")) {
      return absl::InvalidArgumentError("--reservation must name one of the site's reservations");
    }
    if (request_.excluded().empty()) return absl::OkStatus();
    v1::NodeSelector selector;
    selector.set_nodes(request_.excluded());
    const auto excluded = SelectNodes(selector, view, parts_.tenancy());
    if (!excluded.ok()) return Annotate(excluded.status(), "--exclude-node");
    for (const v1::Machine* machine : *excluded) excluded_.push_back(machine->spec().node());
    return absl::OkStatus();
  }

  absl::Status Request(CheckType type, const std::vector<std::string>& machines, Context& context) {
    if (type == CheckType::kPassive) return RequestRound(machines, context);
    return RequestTests(machines,
                        {type == CheckType::kActive, type == CheckType::kMultiNode,
                         request_.reservation(), excluded_},
                        context);
  }

  const v1::RunChecksRequest& request_;
  const Parts& parts_;
  std::vector<CheckType> types_;
  std::vector<std::string> excluded_;
  absl::Time asked_at_;
  // Of the view's nodes, each of which has a result for each type.
  std::vector<std::string> machines_;
  v1::HealthView view_;
};

}  // namespace

v1::NodeHealth::Result ResultSince(absl::Time asked_at, CheckType type, const NodeSubject& node,
                                   bool with_log) {
  CheckOutcome result = IsEnding(node.machine()) ? WithoutResult(type, kNoAnswer, "it is ending")
                        : type == CheckType::kPassive ? RoundSince(asked_at, node)
                                                      : TestSince(asked_at, type, node, with_log);
  if (result.verdict() == "failed") return result;
  std::optional<CheckOutcome> failure = FailureSince(asked_at, type, node, with_log);
  if (!failure) return result;
  // The record has less than the Care, which has a fault only until it is repaired.
  const bool lasts = Judge(type, node).verdict == Judgement::Verdict::kFailed;
  return lasts ? LastResult(type, node, with_log) : *std::move(failure);
}

absl::Status RunChecks(const v1::RunChecksRequest& request, const Parts& parts,
                       const std::string& actor,
                       const std::function<bool(const v1::HealthView*)>& tell) {
  CheckCall call(request, parts);
  RETURN_IF_ERROR(call.Ask(actor));
  const absl::Time began = SteadyNow();
  std::string told;
  while (call.Update() > 0 && SteadyNow() - began < absl::Seconds(request.wait_seconds())) {
    const v1::HealthView progress = call.Progress();
    const std::string news = progress.SerializeAsString();
    const bool is_news = std::exchange(told, news) != news;
    if (!tell(is_news ? &progress : nullptr)) return absl::CancelledError("the caller has gone");
    absl::SleepFor(
        std::clamp((SteadyNow() - began) / 10, absl::Milliseconds(20), absl::Seconds(1)));
  }
  tell(&call.view());
  return absl::OkStatus();
}

}  // namespace mgmt::healing
