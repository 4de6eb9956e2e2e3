#include "daemon/health/figures.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

#include "base/status.h"
#include "daemon/health/outliers.h"
#include "daemon/health/overview.h"
#include "reconcilers/health/hosts.h"

namespace mgmt::healing {
namespace {

// One figure of one host.
struct Series {
  const v1::Machine* machine = nullptr;
  const v1::HostRecord::Measurement* measurement = nullptr;
  const v1::Figure* latest = nullptr;
  std::vector<double> past;
};

// The shape, the name, the unit and the part.
using SeriesKey =
    std::tuple<absl::string_view, absl::string_view, absl::string_view, absl::string_view>;

SeriesKey KeyOfFigure(const v1::Machine& machine, const v1::Figure& figure) {
  return {machine.spec().offer().shape(), figure.name(), figure.unit(), figure.part()};
}

void AddSeriesOf(const NodeSubject& node, std::vector<Series>& all) {
  std::map<SeriesKey, Series> by_key;
  for (const auto& measurement : HostOf(node.machine(), node.view()).measurements()) {
    for (const v1::Figure& figure : measurement.figures()) {
      if (!std::isfinite(figure.value())) continue;
      Series& series = by_key[KeyOfFigure(node.machine(), figure)];
      // A failed run is no measure of what the host can do.
      if (series.latest != nullptr && series.measurement->passed()) {
        series.past.push_back(series.latest->value());
      }
      series.machine = &node.machine();
      series.measurement = &measurement;
      series.latest = &figure;
    }
  }
  for (auto& [key, series] : by_key) all.push_back(std::move(series));
}

void AddSummaries(const std::vector<Series>& all, v1::FiguresView& view) {
  struct Values {
    std::vector<double> values;
    std::set<const v1::Machine*> machines;
  };
  std::map<SeriesKey, Values> by_figure;
  for (const Series& series : all) {
    SeriesKey key = KeyOfFigure(*series.machine, *series.latest);
    std::get<3>(key) = "";
    Values& found = by_figure[key];
    found.values.push_back(series.latest->value());
    found.machines.insert(series.machine);
  }
  for (auto& [key, found] : by_figure) {
    v1::FiguresView::Summary& summary = *view.add_summaries();
    summary.set_shape(std::string(std::get<0>(key)));
    summary.set_figure(std::string(std::get<1>(key)));
    summary.set_unit(std::string(std::get<2>(key)));
    summary.set_nodes(static_cast<int>(found.machines.size()));
    summary.set_least(std::ranges::min(found.values));
    summary.set_median(Median(found.values));
    summary.set_most(std::ranges::max(found.values));
  }
}

void AddRow(const Series& series, const std::optional<Baseline>& fleet, bool always,
            v1::FiguresView& view) {
  const v1::Figure& figure = *series.latest;
  const std::optional<Baseline> past = Baseline::Of(series.past);
  const auto stands_out = [&](const std::optional<Baseline>& baseline) {
    return baseline && baseline->IsOutlier(figure.value(), figure.lower_is_better());
  };
  if (!always && !stands_out(fleet) && !stands_out(past)) return;
  v1::FiguresView::Row& row = *view.add_rows();
  row.set_hostname(series.machine->spec().node());
  row.set_shape(series.machine->spec().offer().shape());
  row.set_figure(figure.name());
  row.set_part(figure.part());
  row.set_value(figure.value());
  row.set_unit(figure.unit());
  *row.mutable_time() = series.measurement->time();
  row.set_partner(series.measurement->partner());
  if (fleet) row.set_fleet_median(fleet->median());
  if (past) row.set_past_median(past->median());
  row.set_worse_than_fleet(stands_out(fleet));
  row.set_worse_than_past(stands_out(past));
}

}  // namespace

absl::StatusOr<v1::FiguresView> ViewFigures(const v1::FiguresQuery& query, const Scene& scene) {
  ASSIGN_OR_RETURN(const std::vector<NodeSubject> chosen, NodesMeant(query.selector(), scene));
  ASSIGN_OR_RETURN(const std::vector<NodeSubject> fleet, NodesMeant({}, scene));
  std::set<const v1::Machine*> shown;
  for (const NodeSubject& node : chosen) shown.insert(&node.machine());
  std::vector<Series> all;
  for (const NodeSubject& node : fleet) {
    if (!IsEnding(node.machine())) AddSeriesOf(node, all);
  }
  std::map<SeriesKey, std::vector<double>> values;
  for (const Series& series : all) {
    values[KeyOfFigure(*series.machine, *series.latest)].push_back(series.latest->value());
  }
  std::map<SeriesKey, std::optional<Baseline>> baselines;
  for (auto& [key, each] : values) baselines[key] = Baseline::Of(std::move(each));
  v1::FiguresView view;
  AddSummaries(all, view);
  for (const Series& series : all) {
    if (!shown.contains(series.machine)) continue;
    AddRow(series, baselines[KeyOfFigure(*series.machine, *series.latest)], query.all(), view);
  }
  return view;
}

}  // namespace mgmt::healing
