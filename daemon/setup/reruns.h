// Running steps again on hosts that are in service.
#pragma once

#include <functional>
#include <string>

#include "daemon/services/parts.h"
#include "mgmt/v1/steps.pb.h"

namespace mgmt::setup {

// Gets the hosts' names, then each result, and nothing several times a second. It returns false
// once the caller has left.
using DeliverResults = std::function<bool(const v1::RunOnNodesResponse&)>;

absl::Status RerunSteps(const Parts& parts, const v1::RerunStepsRequest& request,
                        const std::string& actor, const DeliverResults& deliver);

}  // namespace mgmt::setup
