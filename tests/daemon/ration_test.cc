#include "daemon/services/ration.h"

#include "tests/support/testing.h"

namespace mgmt {
namespace {

TEST_CASE("A ration admits one request at a time, and six in any minute") {
  Ration ration;
  int runs = 0;
  const auto spend_at = [&](int second) {
    return ration.Spend(absl::FromUnixSeconds(second), [&] {
      ++runs;
      return absl::OkStatus();
    });
  };
  CHECK(absl::IsResourceExhausted(ration.Spend(absl::UnixEpoch(), [&] { return spend_at(0); })));
  for (int second = 10; second < 15; ++second) CHECK(spend_at(second).ok());
  CHECK_CONTAINS(spend_at(20).message(), "try again in 40s");
  CHECK(spend_at(60).ok());
  CHECK_CONTAINS(spend_at(61).message(), "try again in 9s");
  CHECK(runs == 6);
}

}  // namespace
}  // namespace mgmt
