// Whether the controller has the programs that a file's nodes will ask for.
#pragma once

#include <string>
#include <vector>

#include "daemon/agents/node_programs.h"
#include "daemon/config/cluster_file.h"
#include "mgmt/v1/api.pb.h"

namespace mgmt {

// One note for each missing build that the file's types need, or the clusters that `changes` grows.
std::vector<std::string> NoteMissingPrograms(const agents::NodePrograms& programs,
                                             const config::Declared& file,
                                             const v1::ApplyResponse& changes);

}  // namespace mgmt
