// What the operations on pools, cluster networks and GPU memory clusters have in common.
#pragma once

#include "sandbox/cloud/api.h"

namespace mgmt::emulator {

inline constexpr char kSetSizeSchema[] = "0..100000";

// The template that `details` names, if the set, with its place and fabric, can launch its shape.
// What else is wrong with a template shows only in the work request.
absl::StatusOr<const Configuration*> ChooseConfiguration(Cloud& cloud, const ScaleSet& set,
                                                         const Json& details);

// Adds a pool, whose creation is still to be begun. `network` is null for one that stands alone.
absl::StatusOr<ScaleSet*> AddPool(Cloud& cloud, const Json& details, const Json& placement,
                                  Resource* network);
// The schema of the fields that the placements of pools and cluster networks share.
Json PlacementSchema(const char* further_fields);
Json PoolSummary(const ScaleSet& pool);

// Takes the name, tags, template and size that `details` has. Null when the size stays as it is.
absl::StatusOr<const WorkRequest*> UpdateSet(Cloud& cloud, ScaleSet& set, const Json& details);

// `shown` is the set or its cluster network. Advances the set once the reply is made.
Reply ShowAndAdvance(Cloud& cloud, const Resource& shown, ScaleSet& set, const WorkRequest* work);
Result DeleteSet(Cloud& cloud, const Call& call, const Resource& shown, ScaleSet& set);
Result ListMembers(Cloud& cloud, const Call& call, const ScaleSet& set);

}  // namespace mgmt::emulator
