// Fits declared lines to this controller and its Slurm.
#pragma once

#include <string>
#include <vector>

#include "mgmt/v1/settings.pb.h"
#include "providers/slurm/site/section_lines.h"

namespace mgmt::slurm {

SectionLines LinesOf(const v1::Site& site, const v1::SlurmSettings& settings);

// Lets slurm.fixed_lines win, and returns a note for each that does. Unless the file is `whole`, a
// fixed line only takes the place of a declared one.
std::vector<std::string> TakeFixedLines(const v1::SlurmSettings& settings, bool whole,
                                        DeclaredLines& file);

// Refuses the first key that this Slurm does not have.
absl::Status CheckKeysExist(const DeclaredLines& file, Version version);

}  // namespace mgmt::slurm
