// Instance pools. Only a detach names its work request; the others are found by listing them.
#include "base/status.h"
#include "sandbox/cloud/sets/requests.h"
#include "sandbox/cloud/sets/scaling.h"

namespace mgmt::emulator {
namespace {

Json PoolSchema(const char* further_fields) {
  Json schema = WithNameAndTags(further_fields);
  for (const char* name :
       {"instanceDisplayNameFormatter", "instanceHostnameFormatter", "lifecycleManagement"}) {
    schema[name] = "not-emulated";
  }
  return schema;
}

Json CreatePoolSchema() {
  Json schema = PoolSchema(R"({
    "compartmentId*": "string", "instanceConfigurationId*": "string",
    "loadBalancers": "not-emulated"})");
  schema["size*"] = kSetSizeSchema;
  schema["placementConfigurations*"] = Json::array({PlacementSchema(R"({
    "computeClusterId": "string",
    "faultDomains": ["=FAULT-DOMAIN-1|FAULT-DOMAIN-2|FAULT-DOMAIN-3"]})")});
  return schema;
}

Json UpdatePoolSchema() {
  Json schema = PoolSchema(
      R"({"instanceConfigurationId": "string", "placementConfigurations": "not-emulated"})");
  schema["size"] = kSetSizeSchema;
  return schema;
}

Result CreateInstancePool(Cloud& cloud, const Call& call) {
  const Json& placements = call.body["placementConfigurations"];
  if (placements.empty()) return InvalidParameter("placementConfigurations must not be empty");
  if (placements.size() > 1) return NotEmulated("a pool in several domains");
  ASSIGN_OR_RETURN(ScaleSet* const pool, AddPool(cloud, call.body, placements[0], nullptr));
  BeginCreation(cloud, *pool);
  return ShowAndAdvance(cloud, *pool, *pool, nullptr);
}

Result GetInstancePool(Cloud& cloud, const Call& call) {
  ASSIGN_OR_RETURN(const ScaleSet* pool, Named(cloud.pools, call));
  return Show(*pool);
}

Result ListInstancePools(Cloud& cloud, const Call& call) {
  return Page(
      cloud, call, cloud.pools, [&](const ScaleSet& pool) { return call.Wants(pool); },
      [](const ScaleSet& pool) { return Serialize(PoolSummary(pool)); });
}

Result UpdateInstancePool(Cloud& cloud, const Call& call) {
  ASSIGN_OR_RETURN(ScaleSet* const pool, Named(cloud.pools, call));
  RETURN_IF_ERROR(CheckEtag(cloud, call, *pool));
  RETURN_IF_ERROR(UpdateSet(cloud, *pool, call.body).status());
  return ShowAndAdvance(cloud, *pool, *pool, nullptr);
}

Result TerminateInstancePool(Cloud& cloud, const Call& call) {
  ASSIGN_OR_RETURN(ScaleSet* const pool, Named(cloud.pools, call));
  if (pool->network != nullptr) {
    return InvalidParameter(pool->id, " ends only with its cluster network, ", pool->network->id);
  }
  RETURN_IF_ERROR(DeleteSet(cloud, call, *pool, *pool).status());
  return NoContent();
}

Result ListInstancePoolInstances(Cloud& cloud, const Call& call) {
  ASSIGN_OR_RETURN(const ScaleSet* pool, Named(cloud.pools, call));
  return ListMembers(cloud, call, *pool);
}

Result DetachInstancePoolInstance(Cloud& cloud, const Call& call) {
  ASSIGN_OR_RETURN(ScaleSet* const pool, Named(cloud.pools, call));
  if (pool->phase != ScaleSet::Phase::kSteady) return IncorrectState(pool->id, pool->state);
  Instance* member = cloud.instances.Find(call.body["instanceId"]);
  if (member == nullptr || member->set != pool || member->Ended()) return NotAuthorizedOrNotFound();
  if (member->Ending()) return IncorrectState(member->id, member->state);
  Reply reply{{.status = 202}};
  reply.work_request = &BeginDetach(cloud, *pool, *member, call.body.value("isDecrementSize", true),
                                    call.body.value("isAutoTerminate", false));
  AdvanceSet(cloud, *pool);
  return reply;
}

}  // namespace

std::vector<Operation> PoolOperations() {
  return {
      {"CreateInstancePool", "POST /20160918/instancePools", CreateInstancePool, "",
       CreatePoolSchema(), Trait::kRetryToken},
      {"GetInstancePool", "GET /20160918/instancePools/{}", GetInstancePool},
      {"ListInstancePools", "GET /20160918/instancePools", ListInstancePools,
       "compartmentId* displayName lifecycleState limit page sortBy sortOrder"},
      {"UpdateInstancePool", "PUT /20160918/instancePools/{}", UpdateInstancePool, "",
       UpdatePoolSchema(), Trait::kRetryToken},
      {"TerminateInstancePool", "DELETE /20160918/instancePools/{}", TerminateInstancePool},
      {"ListInstancePoolInstances", "GET /20160918/instancePools/{}/instances",
       ListInstancePoolInstances, "compartmentId* displayName limit page sortBy sortOrder"},
      {"DetachInstancePoolInstance", "POST /20160918/instancePools/{}/actions/detachInstance",
       DetachInstancePoolInstance, "",
       Json::parse(
           R"({"instanceId*": "string", "isDecrementSize": "bool", "isAutoTerminate": "bool"})"),
       Trait::kRetryToken},
  };
}

}  // namespace mgmt::emulator
