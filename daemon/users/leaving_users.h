// A job whose user has left the node starts no further step, so a user with jobs stays.
#pragma once

#include "absl/status/status.h"
#include "mgmt/v1/settings.pb.h"
#include "mgmt/v1/users.pb.h"

namespace mgmt {

using UserSpecs = google::protobuf::RepeatedPtrField<v1::UserSpec>;

// Refuses if a user whom `after` lacks has jobs, or if Slurm cannot tell.
absl::Status CheckLeavingUsers(const UserSpecs& before, const UserSpecs& after,
                               const v1::SlurmSettings& slurm);

}  // namespace mgmt
