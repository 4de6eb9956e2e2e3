// The app catalog: Oracle's HPC and GPU images in the marketplace, and subscriptions to them.
#include <algorithm>

#include "base/digest.h"
#include "base/status.h"
#include "sandbox/cloud/api.h"
#include "sandbox/cloud/catalog/images.h"

namespace mgmt::emulator {
namespace {

struct Listing {
  std::string id;
  std::vector<std::string> versions;
};

// The listings and versions that oci-hpc 3.1 names.
const std::vector<Listing>& Listings() {
  const std::string prefix = "Oracle-Linux-8.10-2025.06.17-0-RHCK-OFED-24.10-1.1.4.0-";
  static const std::vector<Listing> kListings = {
      {"ocid1.appcataloglisting.oc1..aaaaaaaahz2xiwfcsbebmqg7sp6lhdt6r2vsjro5jfukkl5cntlqvfhkbzaq",
       {prefix + "2025.07.19-0"}},
      {"ocid1.appcataloglisting.oc1..aaaaaaaab2hkpxsglxfbzitiiqv6djxzj5q5soxotwdem2dd2kbifgk4p55q",
       {prefix + "GPU-550-CUDA-12.4-2025.07.19-0", prefix + "GPU-570-OPEN-CUDA-12.8-2025.07.18-0",
        prefix + "AMD-ROCM-632-2025.07.20-0"}}};
  return kListings;
}

// A version's image is made when it is first asked for.
absl::StatusOr<Image*> ListedImage(Cloud& cloud, const std::string& id,
                                   const std::string& version) {
  const auto listing = std::ranges::find(Listings(), id, &Listing::id);
  if (listing == Listings().end() || std::ranges::count(listing->versions, version) == 0)
    return NotAuthorizedOrNotFound();
  Image& image = AddImage(cloud, cloud.StableId("image", version), "", version);
  if (!image.subscribers) image.subscribers.emplace();
  return &image;
}

// An image is named for its version.
Json VersionJson(const std::string& listing, const Image& image) {
  return {{"listingId", listing},
          {"listingResourceVersion", image.name},
          {"listingResourceId", image.id}};
}

// Signs an agreement, or the copy of one in a subscription. Clients may respell the time.
std::string AgreementSignature(const Json& agreement) {
  absl::Time retrieved;
  if (!absl::ParseTime(absl::RFC3339_full, agreement.value("timeRetrieved", ""), &retrieved,
                       nullptr)) {
    return "";
  }
  const Json terms = PickFields(
      agreement, {"listingId", "listingResourceVersion", "oracleTermsOfUseLink", "eulaLink"});
  return Sha256Hex(absl::StrCat(Serialize(terms), absl::ToUnixMillis(retrieved)));
}

Result GetAppCatalogListingResourceVersion(Cloud& cloud, const Call& call) {
  ASSIGN_OR_RETURN(const Image* image, ListedImage(cloud, call.ids[0], call.ids[1]));
  Json json = VersionJson(call.ids[0], *image);
  json["availableRegions"] = Json::array({cloud.region});
  json["compatibleShapes"] = image->shapes;
  return ShowText(Serialize(json));
}

Result GetAppCatalogListingAgreements(Cloud& cloud, const Call& call) {
  RETURN_IF_ERROR(ListedImage(cloud, call.ids[0], call.ids[1]).status());
  Json agreement = {{"listingId", call.ids[0]},
                    {"listingResourceVersion", call.ids[1]},
                    {"oracleTermsOfUseLink", "https://terms.example/oracle"},
                    {"eulaLink", "https://terms.example/publisher"},
                    {"timeRetrieved", cloud.Timestamp()}};
  agreement["signature"] = AgreementSignature(agreement);
  return ShowText(Serialize(agreement));
}

Result CreateAppCatalogSubscription(Cloud& cloud, const Call& call) {
  const std::string compartment = call.body["compartmentId"];
  const std::string listing = call.body["listingId"];
  ASSIGN_OR_RETURN(Image* const image,
                   ListedImage(cloud, listing, call.body["listingResourceVersion"]));
  if (call.body.value("signature", "") != AgreementSignature(call.body)) {
    return InvalidParameter("The signature does not fit: send the agreement's fields unchanged");
  }
  Json json = VersionJson(listing, *image);
  json["compartmentId"] = compartment;
  json["timeCreated"] =
      image->subscribers->try_emplace(compartment, cloud.Timestamp()).first->second;
  return ShowText(Serialize(json));
}

}  // namespace

std::vector<Operation> ListingOperations() {
  return {
      {"GetAppCatalogListingResourceVersion",
       "GET /20160918/appCatalogListings/{}/resourceVersions/{}",
       GetAppCatalogListingResourceVersion},
      {"GetAppCatalogListingAgreements",
       "GET /20160918/appCatalogListings/{}/resourceVersions/{}/agreements",
       GetAppCatalogListingAgreements},
      {"CreateAppCatalogSubscription", "POST /20160918/appCatalogSubscriptions",
       CreateAppCatalogSubscription, "", Json::parse(R"({
         "compartmentId*": "string", "listingId*": "string", "listingResourceVersion*": "string",
         "oracleTermsOfUseLink*": "string", "timeRetrieved*": "string", "signature*": "string",
         "eulaLink": "string"})"),
       Trait::kRetryToken},
  };
}

}  // namespace mgmt::emulator
