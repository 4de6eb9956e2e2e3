// What the controller adds to a support bundle.
#pragma once

#include "mgmt/v1/agent.pb.h"
#include "mgmt/v1/settings.pb.h"

namespace mgmt {

// The versions, the settings, and Slurm's configuration without its comments. A file that cannot be
// read says why.
v1::NodeFiles DescribeController(const v1::Settings& settings);

}  // namespace mgmt
