// The parts of ClusterCommands, one for each file.
#pragma once

#include "absl/time/time.h"
#include "client/command.h"

namespace mgmt::client {

// For calls that ask the cloud, or wait for Slurm to take a change.
inline constexpr absl::Duration kSlowCallTimeout = absl::Minutes(15);

Subcommands ClusterListCommands();
Subcommands ClusterChangeCommands();
Subcommands LoginNodeCommands();
Subcommands NodeActionCommands();
Subcommands ImageCommands();
Subcommands CapacityCommands();
Subcommands ConvergenceCommands();

// For an option that widens a command when left out, which a script's unset variable must not do.
absl::Status CheckNotEmpty(const std::string& value);

Option ClusterNameOption(std::string* cluster, bool required);
Option TypeNameOption(std::string* instance_type, bool required);

// oci-hpc's list of names: a JSON array, or "`title` Available: a, b".
void PrintAvailable(const Invocation& invocation, const std::string& title,
                    const std::vector<std::string>& names);

}  // namespace mgmt::client
