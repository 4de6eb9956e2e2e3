// A records in a zone that the site made.
#include "absl/strings/str_cat.h"
#include "providers/oci/errors.h"
#include "providers/oci/operations.h"

namespace mgmt::oci {
namespace {

// OCI documents no limit.
constexpr size_t kMaxItemsInPatch = 500;

// Without a ttl, a removal matches the record whatever it has.
Json RecordItem(const char* operation, const PatchDns::Record& record) {
  return {{"operation", operation},
          {"domain", record.domain},
          {"rtype", "A"},
          {"rdata", record.address}};
}

std::vector<Json> PatchesOf(const PatchDns& effect) {
  std::vector<Json> patches;
  const auto append_together = [&](const std::vector<Json>& items) {
    if (patches.empty() || patches.back().size() + items.size() > kMaxItemsInPatch) {
      patches.push_back(Json::array());
    }
    for (const Json& item : items) patches.back().push_back(item);
  };
  for (const PatchDns::Record& record : effect.remove) {
    append_together(std::vector<Json>(1, RecordItem("REMOVE", record)));
  }
  for (const PatchDns::Record& record : effect.add) {
    // Adding a record that exists may leave its ttl as it is.
    std::vector<Json> replacement = {RecordItem("REMOVE", record), RecordItem("ADD", record)};
    replacement.back()["ttl"] = effect.ttl;
    append_together(replacement);
  }
  return patches;
}

Task<Succeeded> SendPatch(const PatchDns& effect, const Json& items) {
  const Call call{.operation = "PatchZoneRecords",
                  .service = Service::kDns,
                  .region = effect.scope.region,
                  .method = "PATCH",
                  .path = absl::StrCat("/zones/", UrlEscape(effect.zone_id), "/records"),
                  .body = DumpJson({{"items", items}})};
  const auto explain = [zone = effect.zone_id](const Failure& failure, int) -> Next {
    return WithHint(failure,
                    "check the IAM policy, and that this zone exists in the region: " + zone);
  };
  return [=](const Then<Succeeded>& then) {
    return Do({call, [then](const HttpReply&) { return then({}); }, explain});
  };
}

}  // namespace

Next Begin(const PatchDns& effect, Context&) {
  std::vector<Task<Succeeded>> patches;
  for (const Json& items : PatchesOf(effect)) patches.push_back(SendPatch(effect, items));
  return InTurn<Succeeded>(patches, [](const auto&) -> Next { return Succeeded{}; });
}

}  // namespace mgmt::oci
