// The reverse of slurm::LinesOf.
#pragma once

#include "mgmt/v1/cluster_file.pb.h"
#include "providers/slurm/site/lines.h"
#include "providers/slurm/site/parameters.h"

namespace mgmt::config {

// Adds to the section `slurm` what gives these lines, all of whose keys are known. Settings that it
// has already stay, and its entries follow the new ones. On an error it is changed in part.
absl::Status DeclareLines(const slurm::FileKind& kind, const slurm::DeclaredLines& file,
                          v1::Site& site);

}  // namespace mgmt::config
