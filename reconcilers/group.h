// Getting the placement group that the daemon makes for an offer.
#pragma once

#include <optional>
#include <string>

#include "reconcilers/context.h"

namespace mgmt {

// A cluster network places its members by itself.
inline bool NeedsGroup(v1::Form form) {
  return form == v1::COMPUTE_CLUSTER || form == v1::MEMORY_CLUSTERS;
}

struct GroupAnswer {
  // The cloud's id, which is empty for an offer that needs none. Unset while there is no group.
  std::optional<std::string> id;
  std::string message;
  // The refusal has been recorded as a shortage.
  bool refused = false;
};

// The key runs again when the answer changes.
GroupAnswer NeedGroup(const v1::Offer& offer, Context& context);

// For a launch that the cloud called invalid: the group may have been deleted from outside, so it
// is looked for afresh.
void DoubtGroup(const v1::Offer& offer, Context& context);

}  // namespace mgmt
