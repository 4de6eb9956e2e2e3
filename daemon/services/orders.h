// What agents are told, as it follows from the state, and what is believed of what they say.
#pragma once

#include <optional>

#include "reconcilers/view.h"

namespace mgmt {

// Nothing while the agent is to wait, or to leave its host alone. It lacks what is large, secret or
// a matter of the time: `files`, `munge_key` and `requested_seconds_ago`.
std::optional<v1::NodeAssignment> AssignmentOf(const v1::Machine& machine, const View& view);

// Empty for a machine that is null, or does not belong in the table.
v1::HostTable::Host HostOf(const v1::Machine* machine);
v1::HostTable HostTableOf(const View& view);

// Ids become parts of names and of Slurm's files, so one that is not a plain word is dropped.
v1::HostFacts CleanFacts(const v1::HostFacts& told);

}  // namespace mgmt
