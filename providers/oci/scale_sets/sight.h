// Finding and reading scale sets.
#pragma once

#include "providers/oci/operations.h"
#include "providers/oci/scale_sets/forms.h"

namespace mgmt::oci {

// One look at a set. Of one that is ending or has ended, it has only the phase.
struct Sight {
  // Its version is the holder's etag, read before the members.
  v1::ScaleSetState state;
  // Members that are on their way out, and that OCI may still count.
  int leaving = 0;
  SetAddress set;
  Json set_object;
  std::string set_etag;
  // What has the size, the template and the members: the set, or the pool inside it.
  SetAddress holder;
  Json holder_object;

  bool over() const { return IsOver(state.phase()); }
  bool steady() const { return state.phase() == v1::ScaleSetState::STEADY; }
  std::string template_id() const { return TextOf(holder_object, "instanceConfigurationId"); }
  bool Has(const std::string& instance_id) const;

  // kUnavailable, with a predicate that follows the set's noun.
  Failure NotNow(absl::string_view predicate) const;
  // The same, for a set that is not steady.
  Failure Busy() const;

  // Changes the holder, unless that has changed since this look.
  Call Update(const Json& details) const;
};

using WithSight = std::function<Next(const Sight&)>;

// kInvalid for a set without an id.
Next Look(const ScaleSetRef& set, const WithSight& then);

// Gives the id of our oldest set of this name that is not ending, or an empty one.
Next FindSet(const ScaleSetRef& set, const Context& context,
             std::function<Next(const std::string& id)> then);

// Whether a set or template has the tags of our set of this name.
bool BelongsTo(const Json& resource, const ScaleSetRef& set, const Context& context);
Json TagsOf(const ScaleSetRef& set, const Context& context);

}  // namespace mgmt::oci
