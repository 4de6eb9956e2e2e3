// Whether Slurm takes a value, and reads it as just that.
#pragma once

#include <string>

#include "providers/slurm/site/lines.h"

namespace mgmt::config {

// Empty for a good value. `hosts` grows by the number of names in a hostlist.
std::string SlurmValueFault(const slurm::ValueRule& rule, const std::string& value, size_t& hosts);

// Empty unless the value is a secret, which this never shows.
std::string InlineSecretFault(const slurm::ConfPair& pair);

}  // namespace mgmt::config
