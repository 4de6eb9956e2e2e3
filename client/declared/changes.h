// What an apply or an edit changes, for people and for programs.
#pragma once

#include <string>
#include <vector>

#include "client/output.h"
#include "mgmt/v1/api.pb.h"

namespace mgmt::client {

// Each change with the nodes that it adds and ends, or "No changes."; then the notes, and what
// happens to Slurm.
std::vector<std::string> ChangeLines(const v1::ApplyResponse& response);
void PrintChangeLines(const v1::ApplyResponse& response);

// The response, and `applied`.
Json ChangesJson(const v1::ApplyResponse& response, bool applied);

// Prints one or the other. Lines of changes that were not `applied` end by saying so.
void PrintChanges(const v1::ApplyResponse& response, bool applied, bool json);

// The nodes that are to end, in all clusters.
std::vector<std::string> EndedNodes(const v1::ApplyResponse& response);

// Holds a request to the nodes that its preview ends.
v1::ConfirmedNodes ConfirmationOf(const v1::ApplyResponse& preview);

}  // namespace mgmt::client
