#include "client/health/printing.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "client/shared_options.h"
#include "proto/time.h"

namespace mgmt::client {
namespace {

std::string DetailsOf(const v1::NodeHealth::Result& result) {
  std::vector<std::string> parts = {result.note()};
  for (const v1::Finding& finding : result.findings()) {
    parts.push_back(absl::StrCat(finding.severity() == v1::Finding::WARNING ? "warning: " : "",
                                 finding.check(), ": ", finding.message()));
  }
  parts.push_back(FiguresText(result.figures()));
  std::erase(parts, "");
  return absl::StrJoin(parts, "; ");
}

}  // namespace

Options OptionalSelector(v1::NodeSelector* selector) {
  Options options = SelectorOptions(selector);
  for (Option& option : options) option.required = false;
  return options;
}

std::string GpusLine(const HealthStates& states) {
  int all = 0;
  int usable = 0;
  std::vector<std::string> others;
  for (const v1::GetStatusResponse::HealthState& state : states) {
    all += state.gpus();
    usable += state.usable_gpus();
    if (state.gpus() == state.usable_gpus()) continue;
    others.push_back(absl::StrCat(state.gpus() - state.usable_gpus(), " ", state.name()));
  }
  if (all == 0) return "";
  return absl::StrCat(usable, " of ", all, " GPUs can run jobs.",
                      others.empty() ? "" : " The others: " + absl::StrJoin(others, ", ") + ".");
}

void PrintStoppedLadders(const google::protobuf::RepeatedPtrField<std::string>& ladders) {
  PrintSection("REPAIR HAS STOPPED. Find the common cause, then run `mgmt health resume`:",
               {ladders.begin(), ladders.end()});
}

std::string AgeText(const google::protobuf::Timestamp& since) {
  return since.seconds() == 0 ? "" : DurationText(absl::Now() - ToTime(since));
}

std::string NumberText(double value) {
  return std::abs(value) >= 1000 ? absl::StrFormat("%.0f", value) : absl::StrFormat("%.4g", value);
}

std::string FiguresText(const google::protobuf::RepeatedPtrField<v1::Figure>& figures) {
  std::map<std::string, std::vector<const v1::Figure*>> by_name;
  for (const v1::Figure& figure : figures) by_name[figure.name()].push_back(&figure);
  std::vector<std::string> texts;
  for (auto& [name, parts] : by_name) {
    const auto whole = std::ranges::find(parts, "", &v1::Figure::part);
    if (whole != parts.end()) parts = {*whole};
    const auto [least, most] = std::ranges::minmax(parts, {}, &v1::Figure::value);
    const std::string from = NumberText(least->value());
    const std::string to = NumberText(most->value());
    texts.push_back(
        absl::StrCat(name, " ", from, from == to ? "" : " to " + to, " ", most->unit()));
  }
  return absl::StrJoin(texts, ", ");
}

void PrintTitledTable(const std::string& title, const std::vector<Row>& rows) {
  if (rows.size() < 2) return;
  PrintLine("");
  if (!title.empty()) PrintLine(title);
  PrintTable(rows);
}

void PrintResults(const std::string& title, const std::vector<const v1::NodeHealth*>& nodes) {
  std::vector<Row> rows = {{"HOSTNAME", "CHECKS", "VERDICT", "AGE", "WITH", "DETAILS"}};
  for (const v1::NodeHealth* node : nodes) {
    for (const v1::NodeHealth::Result& result : node->results()) {
      rows.push_back({node->hostname(), result.type(), result.verdict(), AgeText(result.time()),
                      result.partner(), DetailsOf(result)});
    }
  }
  title.empty() ? PrintTable(rows) : PrintTitledTable(title, rows);
  for (const v1::NodeHealth* node : nodes) {
    for (const v1::NodeHealth::Result& result : node->results()) {
      if (result.log().empty()) continue;
      PrintSection(absl::StrCat("===== ", node->hostname(), ", ", result.type(), " ====="),
                   absl::StrSplit(absl::StripSuffix(result.log(), "\n"), '\n'));
    }
  }
}

}  // namespace mgmt::client
