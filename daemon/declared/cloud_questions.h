// What an apply asks of the cloud.
#pragma once

#include <string>
#include <vector>

#include "daemon/config/cluster_file.h"
#include "mgmt/v1/api.pb.h"
#include "providers/provider.h"
#include "reconcilers/resources.h"

namespace mgmt {

// They change nothing in the cloud. The arguments must outlive them.
config::Lookups LookupsIn(Provider& cloud, const Resources& resources);

// Accepts the terms of the listings that the file brings into use.
absl::Status Subscribe(Provider& cloud, const config::Declared& file);

// Notes on whether the cloud has room for the nodes that `changes` adds. A failure is a note too.
std::vector<std::string> PreviewCapacity(Provider& cloud, const config::Declared& file,
                                         const v1::ApplyResponse& changes, const Resources& before);

}  // namespace mgmt
