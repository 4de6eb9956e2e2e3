#include "daemon/health/outliers.h"

#include <algorithm>
#include <cmath>

namespace mgmt::healing {
namespace {

// From the median absolute deviation to the standard deviation of a normal distribution.
constexpr double kSigmasPerDeviation = 1.4826;
// Thousands of figures are judged at once, so the usual 3.5 would name some every day.
constexpr double kSigmas = 5;
// Few values often happen to lie close together, so the limit widens: threefold for five.
constexpr double kDoubtOfFew = 10;
// However alike the values are, a smaller difference is not worth a look.
constexpr double kLeastShare = 0.05;

}  // namespace

double Median(std::vector<double>& values) {
  const auto upper = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, upper);
  if (values.size() % 2 == 1) return *upper;
  return *upper / 2 + *std::max_element(values.begin(), upper) / 2;
}

std::optional<Baseline> Baseline::Of(std::vector<double> values) {
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  if (values.size() < kFewestValues) return std::nullopt;
  const double median = Median(values);
  if (median <= 0) return std::nullopt;
  for (double& value : values) value = std::abs(value - median);
  const double sigmas = kSigmas * (1 + kDoubtOfFew / static_cast<double>(values.size()));
  return Baseline(median,
                  std::max(sigmas * kSigmasPerDeviation * Median(values), kLeastShare * median));
}

bool Baseline::IsOutlier(double value, bool lower_is_better) const {
  return (lower_is_better ? value - median_ : median_ - value) > tolerance_;
}

}  // namespace mgmt::healing
