// What older versions of Slurm called otherwise.
#pragma once

#include <string>
#include <vector>

#include "providers/slurm/site/lines.h"

namespace mgmt::slurm {

// Rewrites slurm.conf's lines to those that mean the same to this Slurm, with a note for each.
void ModernizeSlurmConf(DeclaredLines& conf, Version version, std::vector<std::string>& notes);

// The statements of slurm.conf or gres.conf in the one spelling that an import of them renders to,
// so that the two compare equal. Settings may move, and only the last of a key that counts is left.
std::vector<Statement> InTodaysSpelling(KeyTable file, const std::vector<Statement>& statements,
                                        Version version);

}  // namespace mgmt::slurm
