// The Events service's rules. They are only records: no event is ever sent.
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "sandbox/cloud/api.h"

namespace mgmt::emulator {
namespace {

constexpr int kMaxRulesPerPage = 50;

void StoreRule(Resource& rule, Json fields) {
  rule.state = fields.value("isEnabled", false) ? "ACTIVE" : "INACTIVE";
  rule.Store(std::move(fields));
}

Result CreateRule(Cloud& cloud, const Call& call) {
  Resource rule;
  Json fields = cloud.CreateRegional(rule, "eventrule", call.body);
  CopyFields(call.body, {"description", "isEnabled", "condition", "actions"}, fields);
  for (Json& action : fields["actions"]["actions"]) {
    action.update({{"id", cloud.NewId("eventaction")},
                   {"lifecycleState", "ACTIVE"},
                   {"lifecycleMessage", ""}});
  }
  StoreRule(rule, std::move(fields));
  return Show(cloud.rules.Add(std::move(rule)));
}

Result ListRules(Cloud& cloud, const Call& call) {
  if (int limit = 0;
      absl::SimpleAtoi(call.http.Query("limit"), &limit) && limit > kMaxRulesPerPage) {
    return InvalidParameter("limit must be from 1 to ", kMaxRulesPerPage);
  }
  const auto wanted = [&](const Resource& rule) { return call.Wants(rule); };
  return Page(cloud, call, cloud.rules, wanted, [](const Resource& rule) {
    Json summary = rule.Parsed();
    summary.erase("actions");
    return Serialize(summary);
  });
}

Result UpdateRule(Cloud& cloud, const Call& call) {
  ASSIGN_OR_RETURN(Resource* const rule, Named(cloud.rules, call));
  RETURN_IF_ERROR(CheckEtag(cloud, call, *rule));
  Json fields = rule->Parsed();
  CopyFields(
      call.body,
      {"displayName", "description", "isEnabled", "condition", "freeformTags", "definedTags"},
      fields);
  StoreRule(*rule, std::move(fields));
  return Show(*rule);
}

}  // namespace

std::vector<Operation> RuleOperations() {
  return {
      {"CreateRule", "POST /20181201/rules", CreateRule, "", Json::parse(R"({
         "compartmentId*": "string", "displayName*": "name", "isEnabled*": "bool",
         "condition*": "string", "description": "text", "freeformTags": "freeform-tags",
         "definedTags": "defined-tags",
         "actions*": {"actions*": [{
           "actionType*": "=FAAS|ONS|OSS", "isEnabled*": "bool", "description": "text",
           "functionId": "string", "topicId": "string", "streamId": "string"}]}})"),
       Trait::kRetryToken},
      {"ListRules", "GET /20181201/rules", ListRules,
       "compartmentId* displayName lifecycleState limit page"},
      {"UpdateRule", "PUT /20181201/rules/{}", UpdateRule, "", WithNameAndTags(R"({
         "isEnabled": "bool", "condition": "string", "description": "text",
         "actions": "not-emulated"})")},
  };
}

}  // namespace mgmt::emulator
