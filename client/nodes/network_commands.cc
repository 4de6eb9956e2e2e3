// mgmt network
#include <iostream>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "client/nodes/listing.h"
#include "client/output.h"

namespace mgmt::client {
namespace {

struct NetworkOptions {
  std::string cluster;
  bool nodes = true;
};

// `field` is that of a level of the RDMA network.
absl::Status ListNetworkParts(const Invocation& invocation, const NetworkOptions& options,
                              const std::string& field) {
  v1::NodeQuery query;
  query.set_cluster(options.cluster);
  query.set_columns(field + ",hostname");
  query.set_sort(query.columns());
  ASSIGN_OR_RETURN(const v1::NodeTable table, QueryNodes(invocation, query));
  ASSIGN_OR_RETURN(const Grid grid, CellsOf(table));
  std::vector<std::pair<std::string, Row>> parts;
  for (size_t row = 0; row < grid.rows(); ++row) {
    const absl::string_view id = grid.at(row, 0);
    if (id == "None" || grid.at(row, 1).empty()) continue;
    if (parts.empty() || parts.back().first != id) parts.emplace_back(std::string(id), Row());
    parts.back().second.emplace_back(grid.at(row, 1));
  }
  Json json = Json::array();
  for (const auto& [id, nodes] : parts) {
    if (invocation.json) {
      json.push_back({{field, id}});
      if (options.nodes) json.back()["nodes"] = nodes;
    } else {
      PrintLine(options.nodes ? id + " " + absl::StrJoin(nodes, ",") : id);
    }
  }
  if (invocation.json) PrintJson(json);
  if (parts.empty()) {
    std::cerr << (grid.cells.empty() ? "No nodes found.\n" : "No node has a " + field + ".\n");
  }
  return absl::OkStatus();
}

}  // namespace

Subcommands NetworkCommands() {
  const auto options = std::make_shared<NetworkOptions>();
  const Option cluster{.names = "--cluster",
                       .help = "The cluster",
                       .target = &options->cluster,
                       .value_name = "NAME",
                       .required = true,
                       .completion = Completion::kClusters};
  const auto list = [options](const char* field) {
    return [=](const Invocation& call) { return ListNetworkParts(call, *options, field); };
  };
  return {
      {.name = "network", .help = "Show where nodes are in the RDMA network"},
      {.name = "network blocks list cluster",
       .help = "List a cluster's network blocks, with their nodes",
       .options = {cluster},
       .prints_data = true,
       .run = list("network_block_id")},
      {.name = "network rails list cluster",
       .help = "List a cluster's rails, with their nodes",
       .options = {cluster,
                   {"--nodes,!--no-nodes", "Whether to show the nodes. Default: yes",
                    &options->nodes}},
       .prints_data = true,
       .run = list("rail_id")},
  };
}

}  // namespace mgmt::client
