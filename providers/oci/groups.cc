// Placement groups are OCI's compute clusters.
#include "providers/oci/errors.h"
#include "providers/oci/operations.h"

namespace mgmt::oci {
namespace {

Next FindClusters(const std::string& name, const v1::Offer& offer, const Context& context,
                  Then<Json> then) {
  return ListRows(
      {.operation = "ListComputeClusters",
       .region = offer.region(),
       .path = "/computeClusters",
       .query = {{"compartmentId", offer.project()}, {"availabilityDomain", offer.zone()}}},
      [name, &context](const Json& row) {
        return TagOf(row, kControllerTag) == context.options.controller_id &&
               TagOf(row, kGroupTag) == name && StateOf(row) != "DELETED";
      },
      std::move(then));
}

Next CreateCluster(const EnsureGroup& effect, const std::string& controller_id) {
  const std::string& permanent = effect.offer.cluster();
  Json details = {{"availabilityDomain", effect.offer.zone()},
                  {"compartmentId", effect.offer.project()},
                  {"displayName", permanent.empty() ? effect.name : permanent},
                  {"freeformTags", {{kControllerTag, controller_id}, {kGroupTag, effect.name}}}};
  SetIfGiven(details["freeformTags"], kClusterTag, permanent);
  return Do({.call = {.operation = "CreateComputeCluster",
                      .region = effect.offer.region(),
                      .method = "POST",
                      .path = "/computeClusters",
                      .body = DumpJson(details),
                      .retry_token = effect.retry_token},
             .on_success = [](const HttpReply& reply) -> Next {
               const Json cluster = ParseJson(reply.body);
               if (TextOf(cluster, "id").empty()) return UnreadableReply("CreateComputeCluster");
               if (StateOf(cluster) == "DELETED") {
                 return Failure{Failure::Kind::kTokenRejected,
                                "the compute cluster of this retry token has been deleted"};
               }
               return TextOf(cluster, "id");
             }});
}

Task<Succeeded> DeleteCluster(const std::string& region, const std::string& id) {
  return [=](const Then<Succeeded>& then) {
    return Do({.call = {.operation = "DeleteComputeCluster",
                        .region = region,
                        .method = "DELETE",
                        .path = "/computeClusters/" + UrlEscape(id)},
               .on_success = [then](const HttpReply&) { return then({}); }});
  };
}

}  // namespace

Next Begin(const EnsureGroup& effect, Context& context) {
  return FindClusters(effect.name, effect.offer, context,
                      [effect, &context](const std::vector<Json>& clusters) -> Next {
                        if (clusters.empty())
                          return CreateCluster(effect, context.options.controller_id);
                        // The oldest, so that every caller gets the same one.
                        return TextOf(clusters.front(), "id");
                      });
}

Next Begin(const DeleteGroup& effect, Context& context) {
  return FindClusters(effect.name, effect.offer, context,
                      [region = effect.offer.region()](const std::vector<Json>& clusters) {
                        std::vector<Task<Succeeded>> deletions;
                        for (const Json& cluster : clusters) {
                          deletions.push_back(DeleteCluster(region, TextOf(cluster, "id")));
                        }
                        return InTurn<Succeeded>(deletions,
                                                 [](const auto&) -> Next { return Succeeded{}; });
                      });
}

}  // namespace mgmt::oci
