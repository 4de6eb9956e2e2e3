// Choosing the nodes that a command acts on.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "mgmt/v1/api.pb.h"
#include "reconcilers/view.h"

namespace mgmt {

// The strict selection, for commands that change something. The selector has either `nodes` or
// `fields`. The machines point into `view`, and come once each, in natural order of their names.
//
// A name, address or serial stands for its current machine, else for the latest that is ending.
// Fields match ending machines too. A machine that the cloud refused is never chosen.
//
// INVALID_ARGUMENT, with the nearest spelling, for an unknown key, for fields that match no node,
// and if any element of `nodes` matches none.
absl::StatusOr<std::vector<const v1::Machine*>> SelectNodes(const v1::NodeSelector& selector,
                                                            const View& view,
                                                            const std::string& tenancy);

}  // namespace mgmt
