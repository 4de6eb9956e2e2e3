#include "reconcilers/requests.h"
#include "tests/support/testing.h"

namespace mgmt {
namespace {

TEST_CASE("A machine enrols once, and only from the address that the cloud reported") {
  View view;
  v1::Machine machine;
  machine.mutable_meta()->set_name("m");
  machine.mutable_spec()->set_node("n-1");
  machine.mutable_status()->set_phase(v1::Machine::PROVISIONING);
  const auto store = [&] { view.Apply({"m", std::optional(machine)}); };
  const auto enrol = [&](const std::string& address, const std::string& key) {
    const Context::NewIdFunction no_id;
    Context context(view, absl::FromUnixSeconds(1), no_id);
    const absl::Status status = EnrolMachine("m", address, key, context);
    for (Write& write : std::move(context).Finish().writes) view.Apply(std::move(write));
    return status.code();
  };
  using Code = absl::StatusCode;

  CHECK(enrol("10.0.0.5", "key") == Code::kPermissionDenied);
  store();
  CHECK(enrol("10.0.0.5", "key") == Code::kUnavailable);
  machine.mutable_status()->set_address("10.0.0.5");
  store();
  CHECK(enrol("10.0.0.6", "key") == Code::kPermissionDenied);
  CHECK(enrol("10.0.0.5", "key") == Code::kOk);
  CHECK(enrol("10.0.0.5", "key") == Code::kOk);
  CHECK(enrol("10.0.0.5", "a job's key") == Code::kPermissionDenied);

  SECTION("One that was taken back from its tags may have run jobs, and does not enrol") {
    machine.mutable_status()->mutable_enrolled_at()->set_seconds(1);
    store();
    CHECK(enrol("10.0.0.5", "key") == Code::kPermissionDenied);
  }
}

}  // namespace
}  // namespace mgmt
