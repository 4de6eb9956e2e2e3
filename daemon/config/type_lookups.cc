#include "daemon/config/type_lookups.h"

#include "base/status.h"
#include "daemon/config/instance_type.h"

namespace mgmt::config {
namespace {

Listing ListingOf(const v1::InstanceTypeSpec& type) {
  return {type.region(), type.target_compartment_id(), type.marketplace_listing()};
}

// A fallback of a permanent type is never launched, so its hardware does not matter.
std::vector<v1::Offer> OffersToDescribe(const v1::InstanceTypeSpec& type) {
  std::vector<v1::Offer> offers = OffersOf(type);
  if (type.permanent()) offers.resize(1);
  return offers;
}

bool HaveSameOffers(const v1::InstanceTypeSpec& left, const v1::InstanceTypeSpec& right) {
  const auto bytes = [](const v1::Offer& offer) { return offer.SerializeAsString(); };
  return std::ranges::equal(OffersToDescribe(left), OffersToDescribe(right), {}, bytes, bytes);
}

}  // namespace

absl::Status TypeLookups::Complete(TypeSet::Entry& entry) {
  const v1::InstanceTypeSpec& spec = entry.type.spec();
  const v1::InstanceType* old = Named(stored_.types, spec.name());
  ASSIGN_OR_RETURN(*entry.type.mutable_hardware(), FindHardware(entry, old));
  std::string image;
  if (entry.launches() && spec.use_marketplace_image()) {
    ASSIGN_OR_RETURN(image, FindListedImage(entry, old));
  }
  const std::vector<v1::Offer> offers = OffersOf(spec, image);
  entry.offer = offers.front();
  if (!spec.permanent()) entry.type.mutable_offers()->Add(offers.begin(), offers.end());
  return absl::OkStatus();
}

std::set<Listing> TypeLookups::listings() const {
  std::set<Listing> listings;
  for (const auto& [listing, image] : images_) listings.insert(listing);
  return listings;
}

const v1::Blueprint* TypeLookups::StoredBlueprint(const std::string& type) const {
  for (const v1::PermanentCluster* cluster : stored_.clusters) {
    if (cluster->intent() == v1::PermanentCluster::KEEP &&
        cluster->spec().instance_type() == type) {
      return &cluster->blueprint();
    }
  }
  return nullptr;
}

absl::StatusOr<v1::Hardware> TypeLookups::FindHardware(const TypeSet::Entry& entry,
                                                       const v1::InstanceType* old) const {
  const v1::InstanceTypeSpec& spec = entry.type.spec();
  if (old && HaveSameOffers(old->spec(), spec)) {
    if (old->has_hardware()) return old->hardware();
    if (const v1::Blueprint* blueprint = StoredBlueprint(spec.name())) return blueprint->hardware();
  }
  const std::vector<v1::Offer> offers = OffersToDescribe(spec);
  v1::Hardware own;
  for (int i = 0; i < static_cast<int>(offers.size()); ++i) {
    const Place at = i == 0 ? entry.place : entry.place.At("fallback").Item(i - 1);
    const absl::StatusOr<v1::Hardware> hardware = lookups_.describe(offers[i]);
    if (absl::IsInvalidArgument(hardware.status())) {
      at.Refuse("shape", hardware.status().message());
      if (i == 0) break;
    } else if (!hardware.ok()) {
      return Annotate(
          hardware.status(),
          absl::StrCat(at.Locate("shape"), ": shape: cannot check the shape ", offers[i].shape()));
    } else if (i == 0) {
      own = *hardware;
    } else {
      CheckFallbackHardware(at, *hardware, own);
    }
  }
  return own;
}

absl::StatusOr<std::string> TypeLookups::FindListedImage(const TypeSet::Entry& entry,
                                                         const v1::InstanceType* old) {
  const Listing listing = ListingOf(entry.type.spec());
  if (old && old->spec().use_marketplace_image() && ListingOf(old->spec()) == listing) {
    if (!old->offers().empty()) return old->offers(0).image();
    if (const auto* blueprint = StoredBlueprint(old->meta().name()))
      return blueprint->offer().image();
  }
  if (images_.contains(listing)) return images_.at(listing);
  const absl::StatusOr<std::string> image = lookups_.resolve(listing);
  if (image.ok()) return images_[listing] = *image;
  if (!absl::IsInvalidArgument(image.status())) {
    return Annotate(image.status(),
                    absl::StrCat(entry.place.Locate("marketplace_listing"),
                                 ": marketplace_listing: cannot find the image of ", listing.name));
  }
  entry.place.Refuse("marketplace_listing", image.status().message());
  return std::string();
}

}  // namespace mgmt::config
