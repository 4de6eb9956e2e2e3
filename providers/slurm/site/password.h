// The password of slurmdbd's database.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "mgmt/v1/slurm.pb.h"

namespace mgmt::slurm {

// From slurmdbd_storage_pass_file. Refuses one that slurmdbd.conf cannot hold, without showing it.
absl::StatusOr<std::string> ReadStoragePassword(const v1::SlurmSpec& spec);

}  // namespace mgmt::slurm
