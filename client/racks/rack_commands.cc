// mgmt racks list, mgmt racks get
#include <algorithm>
#include <map>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "client/arguments.h"
#include "client/connection.h"
#include "client/nodes/listing.h"
#include "client/output.h"
#include "mgmt/v1/clusters.grpc.pb.h"

namespace mgmt::client {
namespace {

constexpr int kRackTrays = 18;
// A tray's name has so much of its rack's id.
constexpr size_t kRackIdInName = 8;

struct RackArguments {
  std::string cluster;
  std::string rack;
};

// A node's fields, by their names.
using TrayNode = std::map<std::string, std::string>;

struct RackView {
  std::string cluster;
  v1::ClusterReport::Rack report;
  std::vector<TrayNode> nodes;
  // Unset where the cloud did not say.
  std::optional<v1::Fabric> fabric;

  // Empty until a node has told it.
  std::string RackId() const {
    for (const TrayNode& node : nodes) {
      if (!node.at("rack_id").empty() && node.at("rack_id") != "None") return node.at("rack_id");
    }
    return "";
  }
};

int TrayNumber(const TrayNode& node, const char* field, int otherwise = 0) {
  int number = 0;
  return absl::SimpleAtoi(node.at(field), &number) ? number : otherwise;
}

Json TextIfAny(const std::string& text) { return text.empty() ? Json() : Json(text); }

absl::Status AddRackNodes(const Invocation& invocation, const std::string& cluster,
                          std::vector<RackView>& racks) {
  v1::NodeQuery query;
  if (!cluster.empty()) query.set_cluster(cluster);
  query.set_columns(
      "gpu_memory_fabric,cluster_name,hostname,rack_id,rack_index,status,slurm_state,health_state,"
      "attention,usable,gpus,serial");
  ASSIGN_OR_RETURN(const v1::NodeTable table, QueryNodes(invocation, query));
  ASSIGN_OR_RETURN(const Grid grid, CellsOf(table));
  for (size_t row = 0; row < grid.rows(); ++row) {
    const std::string fabric(grid.at(row, 0));
    if (fabric.empty() || fabric == "None") continue;
    auto rack =
        std::ranges::find(racks, fabric, [](const RackView& view) { return view.report.fabric(); });
    // An adopted cluster may declare no racks.
    if (rack == racks.end()) {
      rack = racks.insert(racks.end(), RackView{.cluster = std::string(grid.at(row, 1))});
      rack->report.set_fabric(fabric);
    }
    TrayNode& node = rack->nodes.emplace_back();
    for (size_t column = 0; column < grid.heading.size(); ++column) {
      node[std::string(grid.heading[column])] = std::string(grid.at(row, column));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<RackView>> ReadRacks(const Invocation& invocation,
                                                const std::string& cluster) {
  v1::DescribeClustersRequest request;
  request.set_cluster(cluster);
  ASSIGN_OR_RETURN(const v1::DescribeClustersResponse clusters,
                   Call(invocation.socket, &v1::Clusters::Stub::DescribeClusters, request));
  std::vector<RackView> racks;
  for (const v1::ClusterReport& report : clusters.clusters()) {
    for (const auto& rack : report.racks()) racks.push_back({report.name(), rack, {}, {}});
  }
  RETURN_IF_ERROR(AddRackNodes(invocation, cluster, racks));
  if (racks.empty()) return racks;
  const absl::StatusOr<v1::ListFabricsResponse> fabrics =
      Call(invocation.socket, &v1::Clusters::Stub::ListFabrics, v1::ListFabricsRequest());
  if (!fabrics.ok()) {
    PrintError(absl::StrCat("free hosts are not known: ", fabrics.status().message()));
    return racks;
  }
  for (RackView& rack : racks) {
    for (const v1::ListFabricsResponse::Entry& entry : fabrics->fabrics()) {
      if (entry.fabric().id() == rack.report.fabric()) rack.fabric = entry.fabric();
    }
  }
  return racks;
}

Json TrayJson(const Json& tray, const TrayNode& node) {
  const bool in_slurm = node.at("status") == "running" && !node.at("slurm_state").empty();
  return {{"tray", tray},
          {"node", TextIfAny(node.at("hostname"))},
          {"state", node.at(in_slurm ? "slurm_state" : "status")},
          {"health", TextIfAny(node.at("health_state"))},
          {"usable_gpus", node.at("usable") == "true" ? TrayNumber(node, "gpus") : 0},
          {"serial", TextIfAny(node.at("serial"))},
          {"attention", TextIfAny(node.at("attention"))}};
}

// Each tray has a row, or two while its node is replaced. Nodes that have yet to tell theirs
// follow.
Json TraysJson(const RackView& rack) {
  Json trays = Json::array();
  const auto add = [&](int tray) {
    for (const TrayNode& node : rack.nodes) {
      if (TrayNumber(node, "rack_index", -1) != tray) continue;
      trays.push_back(TrayJson(tray < 0 ? Json() : Json(tray), node));
    }
  };
  for (int tray = 0; tray < kRackTrays; ++tray) {
    const size_t before = trays.size();
    add(tray);
    if (trays.size() > before) continue;
    trays.push_back({{"tray", tray},
                     {"node", nullptr},
                     {"state", "empty"},
                     {"health", nullptr},
                     {"usable_gpus", 0},
                     {"serial", nullptr},
                     {"attention", nullptr}});
  }
  add(-1);
  return trays;
}

Json RackJson(const RackView& rack) {
  const Json trays = TraysJson(rack);
  int gpus = 0;
  int usable_gpus = 0;
  Json gaps = Json::array();
  for (const TrayNode& node : rack.nodes) gpus += TrayNumber(node, "gpus");
  for (const Json& tray : trays) {
    usable_gpus += tray.at("usable_gpus").get<int>();
    if (tray.at("state") == "empty") gaps.push_back(tray.at("tray"));
  }
  return {{"name", TextIfAny(rack.report.name())},
          {"cluster_name", rack.cluster},
          {"rack_id", TextIfAny(rack.RackId())},
          {"fabric", TextIfAny(rack.report.fabric())},
          {"fabric_health", rack.fabric ? TextIfAny(rack.fabric->health()) : Json()},
          {"memory_cluster_id", TextIfAny(rack.report.id())},
          {"size", rack.report.name().empty() ? Json(rack.nodes.size()) : Json(rack.report.size())},
          {"nodes", rack.nodes.size()},
          {"gpus", gpus},
          {"usable_gpus", usable_gpus},
          {"free_hosts", rack.fabric ? Json(rack.fabric->free_hosts()) : Json()},
          {"gaps", gaps},
          {"message", TextIfAny(rack.report.message())},
          {"trays", trays}};
}

std::string RackCell(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.is_null() ? "" : value.dump();
}

// Such as 0-2,7.
std::string GapsText(const Json& gaps) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < gaps.size(); first = ++last) {
    while (last + 1 < gaps.size() && gaps[last + 1] == gaps[last].get<int>() + 1) ++last;
    runs.push_back(gaps[first].dump() + (last > first ? "-" + gaps[last].dump() : ""));
  }
  return absl::StrJoin(runs, ",");
}

std::string ShortRackId(const std::string& id) {
  return id.substr(id.size() - std::min(id.size(), kRackIdInName));
}

void PrintRackRows(const Json& racks) {
  std::vector<Row> rows = {
      {"RACK", "CLUSTER", "ID", "NODES", "USABLE GPUS", "FREE HOSTS", "FABRIC", "GAPS", "MESSAGE"}};
  for (const Json& rack : racks) {
    const auto cell = [&](const char* key) { return RackCell(rack.at(key)); };
    rows.push_back({cell("name"), cell("cluster_name"), ShortRackId(cell("rack_id")),
                    cell("nodes") + "/" + cell("size"), cell("usable_gpus") + "/" + cell("gpus"),
                    cell("free_hosts"), cell("fabric_health"), GapsText(rack.at("gaps")),
                    cell("message")});
  }
  PrintTable(rows);
}

absl::Status ListRacks(const Invocation& invocation, const RackArguments& given) {
  ASSIGN_OR_RETURN(const std::vector<RackView> racks, ReadRacks(invocation, given.cluster));
  Json all = Json::array();
  for (const RackView& rack : racks) all.push_back(RackJson(rack));
  invocation.json ? PrintJson(all) : PrintRackRows(all);
  return absl::OkStatus();
}

absl::Status ShowRack(const Invocation& invocation, const RackArguments& given) {
  ASSIGN_OR_RETURN(const std::vector<RackView> racks, ReadRacks(invocation, given.cluster));
  Json found = Json::array();
  Words known;
  for (const RackView& rack : racks) {
    const Words names = {rack.report.name(), rack.report.fabric(), rack.report.id(), rack.RackId(),
                         ShortRackId(rack.RackId())};
    if (!given.rack.empty() && std::ranges::count(names, given.rack) > 0) {
      found.push_back(RackJson(rack));
    }
    known.insert(known.end(), names.begin(), names.end());
  }
  const std::string quoted = absl::StrCat("'", OneLine(given.rack, 120), "'");
  if (found.empty()) {
    return absl::NotFoundError("there is no rack " + quoted + DidYouMean(given.rack, known));
  }
  if (found.size() > 1)
    return UsageError("several clusters have a rack " + quoted + ": add --cluster");
  if (invocation.json) {
    PrintJson(found[0]);
    return absl::OkStatus();
  }
  PrintRackRows(found);
  PrintLine("");
  std::vector<Row> rows = {
      {"TRAY", "NODE", "STATE", "HEALTH", "USABLE GPUS", "SERIAL", "ATTENTION"}};
  for (const Json& tray : found[0].at("trays")) {
    Row& row = rows.emplace_back();
    for (const Json& value : tray) row.push_back(RackCell(value));
  }
  PrintTable(rows);
  return absl::OkStatus();
}

}  // namespace

Subcommands RackCommands() {
  const auto given = std::make_shared<RackArguments>();
  const Option cluster{.names = "--cluster",
                       .help = "Only this cluster's racks",
                       .target = &given->cluster,
                       .value_name = "NAME",
                       .completion = Completion::kClusters};
  const Option rack{.names = "rack",
                    .help = "Its name, its id as in `racks list`, its fabric or its memory cluster",
                    .target = &given->rack,
                    .value_name = "RACK",
                    .required = true};
  return {{.name = "racks", .help = "Look at GB200 and GB300 racks"},
          {.name = "racks list",
           .help = "List the racks, with their usable GPUs, empty trays and free hosts",
           .options = {cluster},
           .prints_data = true,
           .run = [given](const Invocation& call) { return ListRacks(call, *given); }},
          {.name = "racks get",
           .help = "Show a rack tray by tray",
           .options = {rack, cluster},
           .prints_data = true,
           .run = [given](const Invocation& call) { return ShowRack(call, *given); }}};
}

}  // namespace mgmt::client
