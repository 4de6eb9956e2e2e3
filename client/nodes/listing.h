// The daemon's answer to a query about nodes, and its formats.
#pragma once

#include "absl/status/statusor.h"
#include "client/command.h"
#include "client/table.h"
#include "mgmt/v1/nodes.pb.h"

namespace mgmt::client {

// A query that the daemon cannot make sense of is a usage error.
absl::StatusOr<v1::NodeTable> QueryNodes(const Invocation& invocation, const v1::NodeQuery& query);

// It points into `table`. An empty cell is null.
absl::StatusOr<Grid> CellsOf(const v1::NodeTable& table);

// An array of objects with their keys in alphabetical order, laid out as oci-hpc's.
void PrintNodesAsJson(const v1::NodeTable& table, const Grid& grid, bool one_line);

// `nodes list` and `nodes get`.
Subcommands ListingCommands();

}  // namespace mgmt::client
