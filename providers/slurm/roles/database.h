// The role `database`.
#pragma once

#include <string>

#include "providers/slurm/roles/actions.h"

namespace mgmt::slurm::roles {

bool ManagesDatabase(const v1::SlurmSpec& spec);

// MariaDB, slurmdbd's database and its user. Nothing is ever dropped.
void AddDatabaseStep(const Target& target, const std::string& password, Steps& steps);

}  // namespace mgmt::slurm::roles
