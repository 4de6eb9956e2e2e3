// The stored sections that declare software and people.
#pragma once

#include "mgmt/v1/cluster_file.pb.h"
#include "reconcilers/resources.h"

namespace mgmt {

v1::Site SiteOf(const Resources& resources);

}  // namespace mgmt
