// OCI accepts a launch or a swap at once, and reports a later failure only in a work request.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "providers/oci/errors.h"
#include "providers/oci/operations.h"

namespace mgmt::oci {
namespace {

constexpr size_t kMostRequestsRead = 5;
// `since` is by this host's clock, and a request's times are by OCI's.
constexpr absl::Duration kClockMargin = absl::Seconds(5);

struct Work {
  absl::Time accepted;
  std::string id;
};

Next NoReason(absl::string_view why) {
  return LaunchVerdict{{Failure::Kind::kUnknownOutcome,
                        absl::StrCat("OCI gives no reason for the failed launch: ", why)}};
}

Next NoReasonHidden() { return NoReason("its work request is gone, or the IAM policy hides it"); }

// The types of work are not documented, and those that launch differ from one form to the next.
bool MayLaunch(const Json& request) {
  const std::string type = absl::AsciiStrToLower(TextOf(request, "operationType"));
  return std::ranges::none_of(
      std::initializer_list<const char*>{"terminate", "delete", "detach", "action"},
      [&](const char* word) { return absl::StrContains(type, word); });
}

Call WorkOfCall(const Scope& scope, const std::string& resource) {
  return {.operation = "ListWorkRequests",
          .region = scope.region,
          .path = "/workRequests",
          .query = {{"compartmentId", scope.project}, {"resourceId", resource}}};
}

Call ErrorsCall(const std::string& region, const std::string& request) {
  return {.operation = "ListWorkRequestErrors",
          .region = region,
          .path = absl::StrCat("/workRequests/", UrlEscape(request), "/errors")};
}

Task<Work> ListWork(const Scope& scope, const std::string& resource, absl::Time since) {
  const Call call = WorkOfCall(scope, resource);
  const auto pick = [since](const Json& request) -> std::optional<Work> {
    const absl::Time finished = TimeOf(request, "timeFinished", absl::InfiniteFuture());
    if (!MayLaunch(request) || finished < since - kClockMargin) return std::nullopt;
    return Work{TimeOf(request, "timeAccepted", absl::InfinitePast()), TextOf(request, "id")};
  };
  return [=](const Then<Work>& then) {
    return List<Work>({call, pick, then, IfHidden(NoReasonHidden)});
  };
}

// Reads on until an error names its cause: a cluster network's own may only point to its pool's.
Next ReadErrors(const std::string& region, std::vector<std::string> requests,
                const std::optional<Failure>& vague) {
  if (requests.empty()) {
    if (vague) return LaunchVerdict{*vague};
    return NoReason("its work request has no errors");
  }
  const std::string request = requests.front();
  requests.erase(requests.begin());
  return List<Failure>(
      {.call = ErrorsCall(region, request),
       .pick =
           [](const Json& error) {
             return ClassifyLateError(TextOf(error, "code"), TextOf(error, "message"));
           },
       .then = [=](const std::vector<Failure>& causes) -> Next {
         for (const Failure& cause : causes) {
           if (cause.kind != Failure::Kind::kUnavailable) return LaunchVerdict{cause};
         }
         if (vague || causes.empty()) return ReadErrors(region, requests, vague);
         return ReadErrors(region, requests, causes.front());
       },
       .on_failure = IfHidden([=] {
         return requests.empty() && !vague ? NoReasonHidden() : ReadErrors(region, requests, vague);
       })});
}

Next WhyItFailed(const ReadOperation& effect) {
  const auto failed = [](const std::vector<std::string>& errors) -> Next {
    return OperationState{.done = true,
                          .error = errors.empty() ? "OCI gives no reason for the failure"
                                                  : OneLine(absl::StrJoin(errors, "; "))};
  };
  return List<std::string>({.call = ErrorsCall(effect.scope.region, effect.operation_id),
                            .pick =
                                [](const Json& error) {
                                  return absl::StrCat(TextOf(error, "code"), ": ",
                                                      TextOf(error, "message"));
                                },
                            .then = failed,
                            .on_failure = IfHidden([failed] { return failed({}); })});
}

}  // namespace

Next FindLatestUpdate(const Scope& scope, const std::string& instance_id) {
  const auto pick = [](const Json& request) -> std::optional<Work> {
    const std::string type = absl::AsciiStrToLower(TextOf(request, "operationType"));
    if (absl::StrContains(type, "launch") || !MayLaunch(request)) return std::nullopt;
    return Work{TimeOf(request, "timeAccepted", absl::InfinitePast()), TextOf(request, "id")};
  };
  // The update has been accepted, whatever becomes of this listing.
  const auto unknown = [](const Failure&, int) -> Next {
    return Failure{Failure::Kind::kUnknownOutcome, "OCI shows no work request for the update"};
  };
  const auto choose = [unknown](const std::vector<Work>& found) -> Next {
    if (found.empty()) return unknown({}, 0);
    return std::ranges::max(found, {}, &Work::accepted).id;
  };
  return List<Work>({WorkOfCall(scope, instance_id), pick, choose, unknown});
}

Next Begin(const ReadOperation& effect, Context&) {
  const auto judge = [effect](const HttpReply& reply) -> Next {
    const std::string status = absl::AsciiStrToUpper(TextOf(ParseJson(reply.body), "status"));
    if (status.empty()) return UnreadableReply("GetWorkRequest");
    if (status == "FAILED") return WhyItFailed(effect);
    if (status == "CANCELED") return OperationState{.done = true, .error = "OCI cancelled it"};
    return OperationState{.done = status == "SUCCEEDED"};
  };
  return Do({.call = {.operation = "GetWorkRequest",
                      .region = effect.scope.region,
                      .path = "/workRequests/" + UrlEscape(effect.operation_id)},
             .on_success = judge,
             .on_failure = [](const Failure& failure, int) -> Next {
               return WithHint(failure, "the IAM policy must allow `inspect work-requests`");
             }});
}

Next ExplainWork(const Scope& scope, const std::vector<std::string>& resources, absl::Time since) {
  std::vector<Task<Work>> listings;
  for (const std::string& resource : resources) {
    // Without the filter, the listing would have the whole compartment's.
    if (!resource.empty()) listings.push_back(ListWork(scope, resource, since));
  }
  return InTurn<Work>(listings, [region = scope.region](std::vector<Work> found) {
    if (found.empty()) return NoReason("it has no work request");
    std::ranges::stable_sort(found, std::greater<>(), &Work::accepted);
    std::vector<std::string> latest;
    for (const Work& work : found) {
      if (latest.size() == kMostRequestsRead) break;
      if (std::ranges::count(latest, work.id) == 0) latest.push_back(work.id);
    }
    return ReadErrors(region, latest, std::nullopt);
  });
}

Next Begin(const ExplainLaunch& effect, Context&) {
  if (effect.operation_id.empty()) {
    return ExplainWork(effect.scope, {effect.instance_id}, absl::InfinitePast());
  }
  return ReadErrors(effect.scope.region, {effect.operation_id}, std::nullopt);
}

}  // namespace mgmt::oci
