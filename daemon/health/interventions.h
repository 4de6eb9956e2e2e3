// Holding, admitting and tagging nodes, and letting a stopped ladder go on.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "daemon/services/parts.h"
#include "mgmt/v1/healing.pb.h"

namespace mgmt::healing {

// All or nothing, but for tagging, where each node has an error of its own.
absl::StatusOr<v1::Intervened> Intervene(const v1::Intervention& request, const Parts& parts,
                                         const std::string& actor);

}  // namespace mgmt::healing
