// The figures of active checks, compared with the fleet and with each host's past.
#pragma once

#include "absl/status/statusor.h"
#include "daemon/nodes/subject.h"
#include "mgmt/v1/healing.pb.h"

namespace mgmt::healing {

absl::StatusOr<v1::FiguresView> ViewFigures(const v1::FiguresQuery& query, const Scene& scene);

}  // namespace mgmt::healing
