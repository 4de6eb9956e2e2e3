// Putting what an import finds into a section.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "providers/slurm/site/lines.h"
#include "providers/slurm/site/parameters.h"

namespace mgmt::config {

// The items by which a cluster file would give the pair's value.
std::vector<std::string> ItemsOfPair(const slurm::ConfPair& pair);

// False, with nothing changed, when the field cannot hold them.
bool FillField(google::protobuf::Message& message, const slurm::SpecField* field,
               const std::vector<std::string>& items);

// False for a file that has no overrides.
bool AddOverride(v1::SlurmSpec& spec, const slurm::FileKind& kind, const std::string& key,
                 const std::vector<std::string>& items);

bool IsUtf8(const std::string& text);

// Puts a secret into a file that only this user can read, names that in `parameter`, and returns a
// note. A file with other content, which may be in use, is never replaced.
absl::StatusOr<std::string> KeepSecret(const std::string& folder, const std::string& parameter,
                                       const std::string& secret, v1::SlurmSpec& spec);

}  // namespace mgmt::config
