// Custom images, and those of the marketplace.
#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/digest.h"
#include "base/text.h"
#include "providers/oci/errors.h"
#include "providers/oci/operations.h"

namespace mgmt::oci {
namespace {

struct MarketplaceImage {
  absl::string_view name;
  const char* listing;
  const char* version;
};

constexpr char kHpcListing[] =
    "ocid1.appcataloglisting.oc1..aaaaaaaahz2xiwfcsbebmqg7sp6lhdt6r2vsjro5jfukkl5cntlqvfhkbzaq";
constexpr char kGpuListing[] =
    "ocid1.appcataloglisting.oc1..aaaaaaaab2hkpxsglxfbzitiiqv6djxzj5q5soxotwdem2dd2kbifgk4p55q";

// What the names stand for in oci-hpc 3.1.0.
constexpr MarketplaceImage kMarketplaceImages[] = {
    {"HPC_OL8", kHpcListing, "Oracle-Linux-8.10-2025.06.17-0-RHCK-OFED-24.10-1.1.4.0-2025.07.19-0"},
    {"GPU_OL8_NV550", kGpuListing,
     "Oracle-Linux-8.10-2025.06.17-0-RHCK-OFED-24.10-1.1.4.0-GPU-550-CUDA-12.4-2025.07.19-0"},
    {"GPU_OL8_NV570", kGpuListing,
     "Oracle-Linux-8.10-2025.06.17-0-RHCK-OFED-24.10-1.1.4.0-GPU-570-OPEN-CUDA-12.8-2025.07.18-0"},
    {"GPU_OL8_AMD632", kGpuListing,
     "Oracle-Linux-8.10-2025.06.17-0-RHCK-OFED-24.10-1.1.4.0-AMD-ROCM-632-2025.07.20-0"},
};

v1::Image ToImage(const Json& object) {
  v1::Image image;
  image.set_id(TextOf(object, "id"));
  image.set_name(TextOf(object, "displayName"));
  image.set_state(StateOf(object));
  return image;
}

// Empty for OCI's own format, which needs no type.
std::string ImageType(const std::string& url) {
  if (absl::EndsWithIgnoreCase(url, ".qcow2")) return "QCOW2";
  return absl::EndsWithIgnoreCase(url, ".vmdk") ? "VMDK" : "";
}

Failure UnknownListing(const std::string& name) {
  std::vector<std::string> names;
  for (const MarketplaceImage& each : kMarketplaceImages) names.emplace_back(each.name);
  const std::string nearest = NearestSpelling(name, names);
  return {Failure::Kind::kInvalid,
          absl::StrCat("there is no marketplace listing '", OneLine(name, 100), "'; ",
                       nearest.empty() ? "there are " + absl::StrJoin(names, ", ")
                                       : "did you mean " + nearest + "?")};
}

Call VersionCall(const char* operation, const Scope& scope, const MarketplaceImage& known,
                 const char* below = "") {
  return {.operation = operation,
          .region = scope.region,
          .path = absl::StrCat("/appCatalogListings/", known.listing, "/resourceVersions/",
                               known.version, below)};
}

Next ExplainMarketplace(const Failure& failure, int /*status*/) {
  return WithHint(failure,
                  "check the IAM policy on app-catalog-listing, and that the listing is still "
                  "offered in the region");
}

// OCI takes a subscription that it already has.
Next Subscribe(const Scope& scope, const MarketplaceImage& known, const v1::Image& image) {
  const auto agree = [scope, image](const HttpReply& reply) -> Next {
    const Json agreements = ParseJson(reply.body);
    Json details = {{"compartmentId", scope.project}};
    for (const char* key : {"listingId", "listingResourceVersion", "oracleTermsOfUseLink",
                            "eulaLink", "timeRetrieved", "signature"}) {
      SetIfGiven(details, key, TextOf(agreements, key));
    }
    if (!details.contains("signature")) return UnreadableReply("GetAppCatalogListingAgreements");
    return Do({.call = {.operation = "CreateAppCatalogSubscription",
                        .region = scope.region,
                        .method = "POST",
                        .path = "/appCatalogSubscriptions",
                        .body = DumpJson(details),
                        .retry_token = RandomHex(16)},
               .on_success = [image](const HttpReply&) -> Next { return image; },
               .on_failure = ExplainMarketplace});
  };
  return Do({VersionCall("GetAppCatalogListingAgreements", scope, known, "/agreements"), agree,
             ExplainMarketplace});
}

}  // namespace

Next Begin(const ListImages& effect, Context&) {
  return ListRows(
      {.operation = "ListImages",
       .region = effect.scope.region,
       .path = "/images",
       .query = {{"compartmentId", effect.scope.project}}},
      // The listing also has Oracle's platform images, which are in no compartment.
      [project = effect.scope.project](const Json& row) {
        return TextOf(row, "compartmentId") == project && StateOf(row) != "DELETED";
      },
      [](const std::vector<Json>& rows) -> Next {
        std::vector<v1::Image> images;
        for (const Json& row : rows) images.push_back(ToImage(row));
        return images;
      });
}

Next Begin(const ImportImage& effect, Context&) {
  Json source = {{"sourceType", "objectStorageUri"}, {"sourceUri", effect.url}};
  SetIfGiven(source, "sourceImageType", ImageType(effect.url));
  Json details = {{"compartmentId", effect.scope.project}, {"imageSourceDetails", source}};
  SetIfGiven(details, "displayName", effect.name);
  return Do({.call = {.operation = "CreateImage",
                      .region = effect.scope.region,
                      .method = "POST",
                      .path = "/images",
                      .body = DumpJson(details),
                      .retry_token = effect.retry_token},
             .on_success = [](const HttpReply& reply) -> Next {
               const v1::Image image = ToImage(ParseJson(reply.body));
               if (image.id().empty()) return UnreadableReply("CreateImage");
               return image;
             }});
}

Next Begin(const AddImageShape& effect, Context&) {
  return Do({.call = {.operation = "AddImageShapeCompatibilityEntry",
                      .region = effect.scope.region,
                      .method = "PUT",
                      .path = absl::StrCat("/images/", UrlEscape(effect.image), "/shapes/",
                                           UrlEscape(effect.shape)),
                      .body = "{}"},
             .on_success = Acknowledge});
}

Next Begin(const ResolveListing& effect, Context&) {
  const auto* known = std::ranges::find(kMarketplaceImages, absl::string_view(effect.listing),
                                        &MarketplaceImage::name);
  if (known == std::end(kMarketplaceImages)) return UnknownListing(effect.listing);
  const auto take = [effect, known](const HttpReply& reply) -> Next {
    v1::Image image;
    image.set_id(TextOf(ParseJson(reply.body), "listingResourceId"));
    if (image.id().empty()) return UnreadableReply("GetAppCatalogListingResourceVersion");
    image.set_name(known->version);
    image.set_state("AVAILABLE");
    if (effect.subscribe) return Subscribe(effect.scope, *known, image);
    return image;
  };
  return Do({VersionCall("GetAppCatalogListingResourceVersion", effect.scope, *known), take,
             ExplainMarketplace});
}

}  // namespace mgmt::oci
