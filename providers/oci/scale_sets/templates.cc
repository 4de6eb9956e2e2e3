#include "providers/oci/scale_sets/templates.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "providers/oci/errors.h"
#include "providers/oci/platform.h"
#include "providers/oci/scale_sets/sight.h"

namespace mgmt::oci {
namespace {

constexpr int kMaxTemplatePolls = 10;
constexpr absl::Duration kTemplatePollDelay = absl::Seconds(3);

Call TemplateCall(const char* operation, const char* method, const ScaleSetRef& set,
                  const std::string& id = "") {
  return {
      .operation = operation,
      .region = set.offer.region(),
      .method = method,
      .path = id.empty() ? "/instanceConfigurations" : "/instanceConfigurations/" + UrlEscape(id)};
}

Next ListTemplates(const ScaleSetRef& set, const Context& context, Then<Json> then) {
  Call call = TemplateCall("ListInstanceConfigurations", "GET", set);
  call.query["compartmentId"] = set.offer.project();
  return ListRows(
      std::move(call), [set, &context](const Json& row) { return BelongsTo(row, set, context); },
      std::move(then),
      [](const Failure& failure, int) -> Next {
        return WithHint(
            failure,
            "check that the IAM policy lets the controller manage instance configurations");
      });
}

std::vector<std::string> IdsBeside(const std::string& id, const std::vector<Json>& rows) {
  std::vector<std::string> ids;
  for (const Json& row : rows) ids.push_back(TextOf(row, "id"));
  std::erase(ids, id);
  return ids;
}

// A set that names a template which OCI does not show yet is refused.
Next AwaitTemplate(const ScaleSetRef& set, const Template& made, int polls,
                   const WithTemplate& then) {
  return Do({.call = TemplateCall("GetInstanceConfiguration", "GET", set, made.id),
             .on_success = [=](const HttpReply&) { return then(made); },
             .on_failure = IfHidden([=]() -> Next {
               if (polls < kMaxTemplatePolls) return AwaitTemplate(set, made, polls + 1, then);
               return Failure{Failure::Kind::kTokenRejected,
                              "OCI does not show the instance configuration of this retry token"};
             }),
             .delay = polls == 0 ? absl::ZeroDuration() : kTemplatePollDelay});
}

enum class Match { kRequest, kContent };

Next EnsureTemplate(const ScaleSetRef& set, const std::string& retry_token, Match match,
                    const Context& context, const WithTemplate& then) {
  if (const std::optional<Failure> fault = BiosFault(set.offer)) return *fault;
  const Json instance = {{"instanceType", "compute"},
                         {"launchDetails", MemberDetails(set, context.options)}};
  const std::string content = DerivedToken({DumpJson(instance)});
  const std::string request = DerivedToken({retry_token});
  Json details = {{"compartmentId", set.offer.project()},
                  {"displayName", set.name},
                  {"freeformTags", TagsOf(set, context)},
                  {"source", "NONE"},
                  {"instanceDetails", instance}};
  // One tag and not two, because OCI may pass a template's tags on to the members.
  details["freeformTags"][kTemplateTag] = absl::StrCat(content, "-", request);
  Call create = TemplateCall("CreateInstanceConfiguration", "POST", set);
  create.body = DumpJson(details);
  create.retry_token = DerivedToken({create.body});

  return ListTemplates(set, context, [=](const std::vector<Json>& rows) {
    for (const Json& row : rows) {
      const std::string tag = TagOf(row, kTemplateTag);
      if (match == Match::kContent ? absl::StartsWith(tag, content)
                                   : absl::EndsWith(tag, request)) {
        return then({TextOf(row, "id"), IdsBeside(TextOf(row, "id"), rows)});
      }
    }
    return Do({create,
               [=](const HttpReply& reply) -> Next {
                 const std::string id = TextOf(ParseJson(reply.body), "id");
                 if (id.empty()) return UnreadableReply(create.operation);
                 return AwaitTemplate(set, {id, IdsBeside(id, rows)}, 0, then);
               },
               [offer = set.offer](const Failure& failure, int) -> Next {
                 return WithHint(failure, WhatToCheck(offer, ""));
               }});
  });
}

// Tries them all, and goes on with the failures.
Next DeleteEach(const ScaleSetRef& set, const std::vector<std::string>& ids, Then<Failure> then) {
  std::vector<Task<Failure>> deletions;
  for (const std::string& id : ids) {
    const Call call = TemplateCall("DeleteInstanceConfiguration", "DELETE", set, id);
    deletions.emplace_back([call](const Then<Failure>& next) {
      return Do({call, [next](const HttpReply&) { return next({}); },
                 [next](const Failure& failure, int) { return next({failure}); }});
    });
  }
  return InTurn<Failure>(deletions, std::move(then));
}

Next DeleteOurTemplates(const DeleteTemplates& effect, const Context& context) {
  return ListTemplates(effect.set, context, [effect](const std::vector<Json>& rows) {
    return DeleteEach(effect.set, IdsBeside(effect.restore, rows),
                      [](const std::vector<Failure>& failures) -> Next {
                        if (failures.empty()) return Succeeded{};
                        return failures.front();
                      });
  });
}

}  // namespace

Next TemplateForNewSet(const ScaleSetRef& set, const std::string& retry_token,
                       const Context& context, const WithTemplate& then) {
  return EnsureTemplate(set, retry_token, Match::kRequest, context, then);
}

Next TemplateForGrowth(const ScaleSetRef& set, const std::string& retry_token,
                       const Context& context, const WithTemplate& then) {
  return EnsureTemplate(set, retry_token, Match::kContent, context, then);
}

Next DiscardTemplates(const ScaleSetRef& set, const std::vector<std::string>& ids,
                      std::function<Next()> then) {
  return DeleteEach(set, ids,
                    [then = std::move(then)](const std::vector<Failure>&) { return then(); });
}

Next Begin(const DeleteTemplates& effect, Context& context) {
  if (effect.restore.empty()) return DeleteOurTemplates(effect, context);
  return Look(effect.set, [effect, &context](const Sight& sight) -> Next {
    if (sight.over() || sight.template_id() == effect.restore)
      return DeleteOurTemplates(effect, context);
    if (!sight.steady()) return sight.Busy();
    return Do({sight.Update({{"instanceConfigurationId", effect.restore}}),
               [effect, &context](const HttpReply&) { return DeleteOurTemplates(effect, context); },
               [effect](const Failure& failure, int) -> Next {
                 return WithHint(failure,
                                 "check that the earlier instance configuration still exists: " +
                                     effect.restore);
               }});
  });
}

}  // namespace mgmt::oci
