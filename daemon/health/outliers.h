// Telling a figure that is worse than others from one that only scatters.
#pragma once

#include <optional>
#include <vector>

namespace mgmt::healing {

// The bulk of some positive measurements, which a minority of bad ones does not move.
class Baseline {
 public:
  // Fewer values say too little about their spread.
  static constexpr size_t kFewestValues = 5;

  // Nothing for too few values. Those that are not finite are left out.
  static std::optional<Baseline> Of(std::vector<double> values);

  double median() const { return median_; }
  // Only a value on the bad side is one.
  bool IsOutlier(double value, bool lower_is_better) const;

 private:
  Baseline(double median, double tolerance) : median_(median), tolerance_(tolerance) {}

  double median_;
  double tolerance_;
};

// Of at least one value, whose order it changes.
double Median(std::vector<double>& values);

}  // namespace mgmt::healing
