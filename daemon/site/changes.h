// How two Sites differ, by names alone: values may be long, and are no part of an event.
#pragma once

#include <vector>

#include "mgmt/v1/api.pb.h"
#include "mgmt/v1/cluster_file.pb.h"

namespace mgmt {

// An entry that leaves `accounting` is only no longer declared, so that is no removal.
std::vector<v1::ApplyResponse::Change> ChangesBetween(const v1::Site& before,
                                                      const v1::Site& after);

}  // namespace mgmt
