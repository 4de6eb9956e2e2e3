// oci-hpc's flags and commands that have nothing to do here.
#pragma once

#include <string>

#include "client/command_tree.h"

namespace mgmt::client {

// One line on what to do instead, or empty if this is none of them.
std::string AdviceOnFlag(absl::string_view word);
std::string AdviceOnCommand(const Words& words);

}  // namespace mgmt::client
