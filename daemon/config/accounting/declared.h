// What other sections may refer to. Names are in lower case, and include those built into Slurm.
#pragma once

#include <set>
#include <string>

#include "mgmt/v1/accounting.pb.h"

namespace mgmt::config {

std::set<std::string> DeclaredQos(const v1::AccountingSpec& spec);
std::set<std::string> DeclaredAccounts(const v1::AccountingSpec& spec);

}  // namespace mgmt::config
