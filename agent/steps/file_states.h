// What a File action makes of a file.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "agent/steps/attempt.h"
#include "agent/steps/disk.h"

namespace mgmt::agent::steps {

// With a block, a file that exists keeps the owner, group and mode that the action does not give.
absl::StatusOr<FileState> WantedState(const v1::HostAction::File& file, const FileState& found,
                                      const Attempt& attempt);

FileState WithoutBlock(FileState state, const std::string& block);

// A text that changes when someone touches that block, or without a block anything of the file.
std::string OurPartOf(const FileState& state, const std::string& block);

}  // namespace mgmt::agent::steps
