#include "client/nodes/listing.h"

#include <algorithm>
#include <iostream>
#include <numeric>

#include "client/connection.h"
#include "client/output.h"
#include "mgmt/v1/nodes.grpc.pb.h"

namespace mgmt::client {
namespace {

void AppendJsonText(absl::string_view value, std::string& text) {
  bool plain = true;
  for (const char letter : value) {
    plain &= letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
  }
  if (!plain) {
    text += Json(std::string(value))
                .dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
    return;
  }
  text += '"';
  text.append(value.data(), value.size());
  text += '"';
}

}  // namespace

absl::StatusOr<v1::NodeTable> QueryNodes(const Invocation& invocation, const v1::NodeQuery& query) {
  absl::StatusOr<v1::NodeTable> table =
      Call(invocation.socket, &v1::Nodes::Stub::QueryNodes, query);
  if (absl::IsInvalidArgument(table.status())) return UsageError(table.status().message());
  return table;
}

absl::StatusOr<Grid> CellsOf(const v1::NodeTable& table) {
  Grid grid;
  if (table.columns().empty()) return grid;
  const size_t count = table.columns_size();
  const int rows = table.columns(0).sizes_size();
  grid.cells.resize(count * rows);
  for (const v1::NodeTable::Column& column : table.columns()) {
    const auto& sizes = column.sizes();
    if (sizes.size() != rows ||
        std::accumulate(sizes.begin(), sizes.end(), size_t{0}) != column.values().size()) {
      return absl::DataLossError("the daemon's list of nodes is damaged");
    }
    const char* next = column.values().data();
    for (int row = 0; row < rows; next += sizes[row++]) {
      grid.cells[row * count + grid.heading.size()] = {next, sizes[row]};
    }
    grid.heading.push_back(column.name());
  }
  return grid;
}

void PrintNodesAsJson(const v1::NodeTable& table, const Grid& grid, bool one_line) {
  std::vector<int> order(grid.heading.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int column) { return grid.heading[column]; });
  std::vector<std::string> keys;
  for (const int column : order) {
    const char* before = keys.empty() ? (one_line ? "{" : "\n  {\n    ")
                         : one_line   ? ", "
                                      : ",\n    ";
    AppendJsonText(grid.heading[column], keys.emplace_back(before));
    keys.back() += ": ";
  }
  std::string text = "[";
  for (size_t row = 0, rows = grid.rows(); row < rows; ++row) {
    if (row > 0) text += one_line ? ", " : ",";
    for (size_t i = 0; i < order.size(); ++i) {
      const absl::string_view cell = grid.at(row, order[i]);
      text += keys[i];
      if (cell.empty()) {
        text += "null";
      } else if (table.columns(order[i]).type() == v1::NodeTable::TEXT) {
        AppendJsonText(cell, text);
      } else {
        text.append(cell.data(), cell.size());
      }
    }
    text += one_line ? "}" : "\n  }";
    PrintIfLarge(text);
  }
  std::cout << text << (one_line || grid.cells.empty() ? "]\n" : "\n]\n");
}

}  // namespace mgmt::client
