// mgmt health outliers and expected
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/clusters/groups.h"
#include "client/connection.h"
#include "client/health/printing.h"
#include "client/shared_options.h"
#include "mgmt/v1/healing.grpc.pb.h"

namespace mgmt::client {
namespace {

constexpr char kOutliersDetails[] =
    R"(A node's latest figure is an outlier when it is at least 5% worse than the median,
and far outside the usual scatter: of the nodes of its shape, or of its host's
earlier runs. Either takes five values. An outlier is only shown, never drained.)";

struct FigureArguments {
  v1::NodeSelector selector;
  bool all = false;
  std::string shape;
};

std::string AgainstText(double value, double median) {
  if (median == 0) return "";
  return absl::StrFormat("%s (%+.0f%%)", NumberText(median), 100 * (value / median - 1));
}

void PrintFigures(const v1::FiguresView& view) {
  if (view.summaries().empty()) return PrintLine("No active check has given a figure yet.");
  std::vector<Row> summaries = {{"SHAPE", "FIGURE", "UNIT", "NODES", "LEAST", "MEDIAN", "MOST"}};
  for (const v1::FiguresView::Summary& each : view.summaries()) {
    summaries.push_back({each.shape(), each.figure(), each.unit(), absl::StrCat(each.nodes()),
                         NumberText(each.least()), NumberText(each.median()),
                         NumberText(each.most())});
  }
  PrintTable(summaries);
  std::vector<Row> rows = {
      {"HOSTNAME", "FIGURE", "PART", "VALUE", "FLEET", "ITS PAST", "WORSE THAN", "WITH", "AGE"}};
  for (const v1::FiguresView::Row& row : view.rows()) {
    const char* worse = !row.worse_than_past()   ? (row.worse_than_fleet() ? "fleet" : "")
                        : row.worse_than_fleet() ? "both"
                                                 : "past";
    rows.push_back(
        {row.hostname(), row.figure(), row.part(), NumberText(row.value()) + " " + row.unit(),
         AgainstText(row.value(), row.fleet_median()), AgainstText(row.value(), row.past_median()),
         worse, row.partner(), AgeText(row.time())});
  }
  PrintTitledTable("", rows);
  if (!view.rows().empty()) return;
  PrintLine("");
  PrintLine("No outliers.");
}

absl::Status ShowOutliers(const Invocation& invocation, const FigureArguments& given) {
  v1::FiguresQuery query;
  *query.mutable_selector() = given.selector;
  query.set_all(given.all);
  ASSIGN_OR_RETURN(const v1::FiguresView view,
                   Call(invocation.socket, &v1::Healing::Stub::GetFigures, query));
  if (!invocation.json) {
    PrintFigures(view);
    return absl::OkStatus();
  }
  Json json = ToJson(view);
  for (Json& row : json["rows"]) {
    for (const char* key : {"fleet_median", "past_median"}) {
      if (row[key] == 0.0) row[key] = nullptr;
    }
  }
  PrintJson(json);
  return absl::OkStatus();
}

// Empty for what is not checked.
std::string ExpectedText(const Json& value) {
  if (value.is_array()) return absl::StrJoin(value.get<std::vector<std::string>>(), ",");
  if (value.is_boolean()) return value.get<bool>() ? "true" : "";
  return value.get<double>() == 0 ? "" : NumberText(value.get<double>());
}

absl::Status ShowExpected(const Invocation& invocation, const FigureArguments& given) {
  v1::ExpectationsQuery query;
  query.set_shape(given.shape);
  ASSIGN_OR_RETURN(const v1::Expectations all,
                   Call(invocation.socket, &v1::Healing::Stub::GetExpectations, query));
  std::vector<Row> types = {{"TYPE", "SHAPE", "GATE", "REPAIR", "SKIPS"}};
  for (const v1::Expectations::Type& type : all.types()) {
    const std::string& adopted = type.repair_if_adopted();
    types.push_back({type.name(), type.shape(), type.gate(),
                     type.repair() + (adopted.empty() ? "" : " (adopted nodes: " + adopted + ")"),
                     absl::StrJoin(type.skip(), ",")});
  }
  const Json json = ToJson(all);
  PrintData(invocation, json, types);
  if (invocation.json) return absl::OkStatus();
  for (const Json& shape : json["shapes"]) {
    std::vector<std::string> lines;
    for (const auto& entry : shape.items()) {
      const std::string text = entry.key() == "key" ? "" : ExpectedText(entry.value());
      if (!text.empty()) lines.push_back(absl::StrCat(entry.key(), ": ", text));
    }
    if (lines.empty()) lines.emplace_back("nothing is expected");
    PrintSection(shape["key"].get<std::string>() + ":", lines);
  }
  return absl::OkStatus();
}

}  // namespace

Subcommands FigureCommands() {
  const auto given = std::make_shared<FigureArguments>();
  const Option all{"--all", "Every figure, and not only the outliers", &given->all};
  const Option shape{.names = "--shape",
                     .help = "This shape, even if no type has it",
                     .target = &given->shape,
                     .value_name = "SHAPE",
                     .check = CheckNotEmpty};
  return {{.name = "health outliers",
           .help = "Compare the figures of active checks across the fleet and over time",
           .options = JoinOptions({OptionalSelector(&given->selector), {all}}),
           .prints_data = true,
           .run = [given](const Invocation& call) { return ShowOutliers(call, *given); },
           .details = kOutliersDetails},
          {.name = "health expected",
           .help = "Show each type's gate, and what each shape must have and reach",
           .options = {shape},
           .prints_data = true,
           .run = [given](const Invocation& call) { return ShowExpected(call, *given); }}};
}

}  // namespace mgmt::client
