// A records in a zone that the site made.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "providers/oci/errors.h"
#include "providers/oci/operations.h"

namespace mgmt::oci {
namespace {

// Each takes up to two items of a patch.
constexpr size_t kMostRecordsInPatch = 250;

// Without a ttl, a removal matches the record whatever it has.
Json RecordItem(const char* operation, const PatchDns::Record& record) {
  return {{"operation", operation},
          {"domain", record.domain},
          {"rtype", "A"},
          {"rdata", record.address}};
}

// Records are counted through the removals and then the additions.
Json PatchItems(const PatchDns& effect, size_t first, size_t count) {
  Json items = Json::array();
  for (size_t index = first; index < first + count; ++index) {
    const bool adds = index >= effect.remove.size();
    const PatchDns::Record& record =
        adds ? effect.add[index - effect.remove.size()] : effect.remove[index];
    // Also before an addition, which alone may leave the ttl of an existing record as it is.
    items.push_back(RecordItem("REMOVE", record));
    if (!adds) continue;
    items.push_back(RecordItem("ADD", record));
    items.back()["ttl"] = effect.ttl;
  }
  return items;
}

// OCI does not document the largest patch, so one that it refuses is halved.
Next PatchFrom(const std::shared_ptr<const PatchDns>& effect, size_t first, size_t most) {
  const size_t count = std::min(most, effect->remove.size() + effect->add.size() - first);
  if (count == 0) return Succeeded{};
  return Do({.call = {.operation = "PatchZoneRecords",
                      .service = Service::kDns,
                      .region = effect->scope.region,
                      .method = "PATCH",
                      .path = absl::StrCat("/zones/", UrlEscape(effect->zone_id), "/records"),
                      .body = DumpJson({{"items", PatchItems(*effect, first, count)}})},
             .on_success = [=](const HttpReply&) { return PatchFrom(effect, first + count, most); },
             .on_failure = [=](const Failure& failure, int) -> Next {
               if (failure.kind == Failure::Kind::kInvalid && count > 1)
                 return PatchFrom(effect, first, count / 2);
               return WithHint(failure,
                               "check the IAM policy, and that this zone exists in the region: " +
                                   effect->zone_id);
             }});
}

}  // namespace

Next Begin(const PatchDns& effect, Context&) {
  return PatchFrom(std::make_shared<const PatchDns>(effect), 0, kMostRecordsInPatch);
}

}  // namespace mgmt::oci
