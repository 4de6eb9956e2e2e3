// `mgmt nodes healthchecks`: asking for checks, and following them to their results.
#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "daemon/nodes/judgement.h"
#include "daemon/services/parts.h"
#include "mgmt/v1/healing.pb.h"

namespace mgmt::healing {

// What has become of a check that was asked for at `asked_at`. A fault counts even if it has been
// repaired since.
v1::NodeHealth::Result ResultSince(absl::Time asked_at, CheckType type, const NodeSubject& node,
                                   bool with_log);

// `tell` is also called about once a second with null, and ends the wait by returning false. The
// checks then go on.
absl::Status RunChecks(const v1::RunChecksRequest& request, const Parts& parts,
                       const std::string& actor,
                       const std::function<bool(const v1::HealthView*)>& tell);

}  // namespace mgmt::healing
