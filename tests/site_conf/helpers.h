// From a cluster file's text to Slurm's files, and what those mean.
#pragma once

#include <map>
#include <set>
#include <string>

#include "base/files.h"
#include "daemon/config/import/import.h"
#include "providers/slurm/site/render.h"
#include "tests/daemon/config/fixture.h"

namespace mgmt::config {

using testing::Must;
using testing::TempDir;

inline constexpr slurm::Version kOldSlurm{22, 5, 8};
inline constexpr slurm::Version kNewSlurm{25, 11, 5};

v1::SlurmSettings SettingsIn(const std::string& dir);

// A cluster file whose section `slurm` has these lines, which need no indent.
std::string SlurmSection(const std::string& lines);

// The text of each file by its name. slurm.conf has only what is declared.
using FileTexts = std::map<std::string, std::string>;
FileTexts Rendered(const v1::Site& site, slurm::Version version = kOldSlurm,
                   const std::string& own = "", const std::string& dir = "/etc/slurm");

// Each line of a Key=Value file in lower case, with its pairs sorted and without quotes. It shares
// no code with the product.
std::multiset<std::string> Meaning(const std::string& text);

// Checks the section as `apply` would.
v1::Site Applied(const v1::ClusterFile& file);

Imported ImportedFrom(const TempDir& dir, const FileTexts& files,
                      slurm::Version version = kOldSlurm);

}  // namespace mgmt::config
