#include "daemon/health/outliers.h"

#include <cmath>
#include <random>

#include "tests/support/testing.h"

namespace mgmt::healing {
namespace {

TEST_CASE("A figure is an outlier only when it is clearly worse than the bulk") {
  const auto bulk = Baseline::Of({480, 481, 479, 482, 478, 480, 300});
  REQUIRE(bulk);
  CHECK(bulk->median() == 480);
  CHECK(bulk->IsOutlier(300, /*lower_is_better=*/false));
  CHECK(bulk->IsOutlier(450, false));
  CHECK(!bulk->IsOutlier(470, false));
  CHECK(!bulk->IsOutlier(900, false));
  CHECK(bulk->IsOutlier(900, /*lower_is_better=*/true));
  CHECK(!bulk->IsOutlier(300, true));
}

TEST_CASE("Equal figures make no outlier of a tiny difference") {
  const auto bulk = Baseline::Of(std::vector<double>(100, 200));
  CHECK(!bulk->IsOutlier(191, false));
  CHECK(bulk->IsOutlier(189, false));
}

TEST_CASE("Too few figures, or ones that are no measurements, give nothing to compare with") {
  CHECK(!Baseline::Of({}));
  CHECK(!Baseline::Of({480, 480, 480, 100}));
  CHECK(!Baseline::Of({480, 480, 480, 480, std::nan(""), HUGE_VAL}));
  CHECK(!Baseline::Of({0, 0, 0, 0, 0}));
}

TEST_CASE("A bad third of a fleet does not hide itself") {
  std::vector<double> values;
  for (int i = 0; i < 30; ++i) values.push_back((i % 3 == 0 ? 240 : 480) + i % 5);
  const auto bulk = Baseline::Of(values);
  CHECK(std::ranges::count_if(values, [&](double v) { return bulk->IsOutlier(v, false); }) == 10);
}

TEST_CASE("Fleets of any size that only scatter seldom have an outlier") {
  const int size = GENERATE(5, 8, 32, 1000);
  const double scatter = GENERATE(0.002, 0.01, 0.03);
  CAPTURE(size, scatter);
  std::mt19937 random(size);
  std::normal_distribution<double> figure(400, 400 * scatter);
  const int fleets = std::max(20, 4000 / size);
  int alarms = 0;
  for (int fleet = 0; fleet < fleets; ++fleet) {
    std::vector<double> values(size);
    for (double& value : values) value = figure(random);
    alarms += Baseline::Of(values)->IsOutlier(std::ranges::min(values), false);
  }
  CHECK(alarms <= fleets / 50);
}

}  // namespace
}  // namespace mgmt::healing
