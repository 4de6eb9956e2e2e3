// Which Slurm is declared, and which may follow which.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "mgmt/v1/slurm.pb.h"

namespace mgmt::slurm::roles {

enum class Method { kNone, kPackage, kSource };

// Without install_method, it follows from the keys that are there.
Method MethodOf(const v1::SlurmSpec& spec);

// Such as 24.05.4, or with a package's revision 24.05.4-1. Empty where any will do.
std::string DeclaredVersion(const v1::SlurmSpec& spec);

// The oldest release, such as 23.02, whose state and database `version` can read.
std::string OldestReleaseBefore(const std::string& version);

// INVALID_ARGUMENT for a downgrade or too long a jump. Either version may be empty.
absl::Status CheckUpgrade(const std::string& from, const std::string& to);

}  // namespace mgmt::slurm::roles
