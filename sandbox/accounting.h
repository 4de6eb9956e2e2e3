// The sandbox's private MariaDB and slurmdbd.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "base/process.h"
#include "sandbox/site.h"

namespace mgmt::sandbox {

// Makes the database's files if they are missing, and returns the server's command.
absl::StatusOr<Command> PrepareDatabase(const Site& site);

// Writes the file that slurmdbd reads, and returns its command.
absl::StatusOr<Command> PrepareSlurmdbd(const Site& site);

// `declared` is the slurmdbd.conf that the cluster file gave, which may be empty. The result has
// the sandbox's hosts, ports, users and paths in place of its own.
std::string SlurmdbdConf(const Site& site, const std::string& declared);

}  // namespace mgmt::sandbox
