// Reading one command's arguments.
#pragma once

#include "absl/status/status.h"
#include "client/command_tree.h"

namespace mgmt::client {

// Writes to the options' targets. Flags are written first, so --help is seen despite most errors.
// An error's message is for the user.
absl::Status ParseArguments(const Options& options, const Words& words);

// "\nDid you mean X?" for the nearest of `known`, or empty.
std::string DidYouMean(absl::string_view word, const Words& known);

}  // namespace mgmt::client
