// A type's hardware and image: from what is stored where that still holds, else from the cloud.
#pragma once

#include <map>
#include <set>
#include <string>

#include "daemon/config/type_set.h"

namespace mgmt::config {

class TypeLookups {
 public:
  // The arguments outlive it.
  TypeLookups(const Lookups& lookups, const Stored& stored) : lookups_(lookups), stored_(stored) {}

  // Fills in the entry's offer, and its type's hardware and offers. An error is the cloud's; the
  // file's own go to the entry's place.
  absl::Status Complete(TypeSet::Entry& entry);

  // Those that the cloud was asked about.
  std::set<Listing> listings() const;

 private:
  // Of a cluster that stays. Null for none.
  const v1::Blueprint* StoredBlueprint(const std::string& type) const;
  absl::StatusOr<v1::Hardware> FindHardware(const TypeSet::Entry& entry,
                                            const v1::InstanceType* old) const;
  absl::StatusOr<std::string> FindListedImage(const TypeSet::Entry& entry,
                                              const v1::InstanceType* old);

  const Lookups& lookups_;
  const Stored& stored_;
  std::map<Listing, std::string> images_;
};

}  // namespace mgmt::config
