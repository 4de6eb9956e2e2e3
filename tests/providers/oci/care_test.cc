// Reporting hosts, swapping boot volumes, and maintenance events.
#include <mutex>

#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "proto/time.h"
#include "providers/oci/operations.h"
#include "tests/providers/oci/emulated_cloud.h"

namespace mgmt::oci {
namespace {

using CloudEvent = v1::MaintenanceEvent;
constexpr char kNextImage[] = "ocid1.image.oc1.phx.aaaanext";

class Diary : public emulator::Machines {
 public:
  void Start(const emulator::Boot& boot) override { Add(boot.first_boot ? "new disk" : "boot"); }
  void Stop(const std::string&, bool keep_disk) override { Add(keep_disk ? "stop" : "wipe"); }
  std::string Console(const std::string&) override { return ""; }

  bool Reads(const std::string& text) {
    return testing::Eventually([&] {
      const std::scoped_lock lock(mutex_);
      return absl::StrJoin(entries_, ", ") == text;
    });
  }

 private:
  void Add(const char* entry) {
    const std::scoped_lock lock(mutex_);
    entries_.emplace_back(entry);
  }

  std::mutex mutex_;
  std::vector<std::string> entries_;
};

// One running instance.
struct HostRig {
  HostRig() {
    cloud->DeclareImage(kNextImage);
    id = driver.Succeed(TestLaunch(1)).instance.id;
    REQUIRE(diary.Reads("new disk"));
  }

  OperationState Await(const std::string& operation) {
    OperationState state;
    REQUIRE(testing::Eventually(
        [&] { return (state = driver.Succeed(ReadOperation{kScope, operation})).done; }));
    return state;
  }

  CloudEvent Announce(std::map<std::string, std::string> settings) {
    settings["node"] = id;
    cloud.Fault("maintenance", settings);
    return driver.Succeed(ListMaintenance{kScope}).back();
  }

  bool EventReaches(CloudEvent::State state) {
    return testing::Eventually(
        [&] { return driver.Succeed(ListMaintenance{kScope}).at(0).state() == state; });
  }

  Diary diary;
  EmulatedCloud cloud{&diary};
  Driver driver{cloud.ProviderOptions()};
  std::string id;
};

TEST_CASE("A bad host is reported once, and a missing tag namespace is named") {
  HostRig rig;
  const ReportBadHost report{kScope, rig.id, "gpu-1"};
  const Json tags = rig.cloud.Truth(rig.id)["freeformTags"];
  rig.cloud.Fault("error", {{"operation", "UpdateInstance"}, {"status", "404"}, {"count", "1"}});
  CHECK_CONTAINS(rig.driver.Fail(report).message, "must define the tag ComputeInstanceHostActions");
  rig.driver.Succeed(report);
  CHECK(rig.cloud.Truth(rig.id)["freeformTags"] == tags);
  CHECK(DumpJson(rig.cloud.Truth(rig.id)["definedTags"]) ==
        R"({"ComputeInstanceHostActions":{"CustomerReportedHostStatus":"unhealthy"}})");
  rig.driver.TakeCalls();
  rig.driver.Succeed(report);
  CHECK(rig.driver.TakeCalls() == "GetInstance 200");
}

TEST_CASE("Reporting a host keeps the defined tags that were seen") {
  ScriptedServer server(std::vector<Canned>{{200,
                                             R"({"id": "i", "lifecycleState": "RUNNING",
           "definedTags": {"team": {"name": "hpc"}, "ComputeInstanceHostActions": {"Own": "1"}}})",
                                             {{"etag", "seen"}}},
                                            {200, "{}"}});
  Driver(server).Succeed(ReportBadHost{kScope, "i"});
  CHECK(server.received().back().headers.at("if-match") == "seen");
  CHECK(ParseJson(server.received().back().body) == ParseJson(R"({"definedTags": {
    "team": {"name": "hpc"},
    "ComputeInstanceHostActions": {"Own": "1", "CustomerReportedHostStatus": "unhealthy"}}})"));
}

TEST_CASE("A swap boots an empty disk once, whatever becomes of its reply") {
  HostRig rig;
  if (GENERATE(false, true)) rig.cloud.Fault("no-work-request-header");
  rig.cloud.Fault("mixed-case-states");
  rig.cloud.Fault("slow-swap", {{"seconds", "1000"}});
  const SwapBootVolume swap{kScope, rig.id, kNextImage, 200, "swap-1", "gpu-1"};
  const std::string operation = rig.driver.Succeed(swap);
  CHECK(rig.driver.Succeed(swap) == operation);
  CHECK(!rig.driver.Succeed(ReadOperation{kScope, operation}).done);
  CHECK(rig.driver.Fail(SwapBootVolume{kScope, rig.id, kImage, 0, "swap-2"}).kind ==
        Kind::kUnavailable);
  rig.cloud.Fault("clear");
  CHECK(rig.Await(operation).error.empty());
  CHECK(rig.diary.Reads("new disk, stop, wipe, new disk"));
  CHECK(rig.driver.Succeed(GetInstance{kScope, rig.id}).image == kNextImage);
  CHECK(rig.cloud.Truth(rig.id)["sourceDetails"]["bootVolumeSizeInGBs"] == 200);
}

TEST_CASE("A swap that fails keeps the old disk, and an image without the shape is named") {
  HostRig rig;
  rig.cloud.Fault("swap-fails", {{"node", rig.id}});
  const std::string operation =
      rig.driver.Succeed(SwapBootVolume{kScope, rig.id, kNextImage, 0, "swap-1"});
  CHECK_CONTAINS(rig.Await(operation).error, "rolled back");
  CHECK(rig.diary.Reads("new disk, stop, boot"));
  CHECK(rig.driver.Succeed(GetInstance{kScope, rig.id}).image == kImage);

  rig.cloud.Fault("error", {{"operation", "UpdateInstance"},
                            {"status", "400"},
                            {"message", "Shape BM.GPU.H100.8 is not valid for image"}});
  const Failure failure = rig.driver.Fail(SwapBootVolume{kScope, rig.id, kNextImage, 0, "swap-2"});
  CHECK(failure.kind == Kind::kInvalid);
  CHECK_CONTAINS(failure.message, "is not compatible with");
}

TEST_CASE("An event's fault codes are read once, and it is not movable without them") {
  HostRig rig;
  rig.cloud.Fault(
      "error", {{"operation", "GetInstanceMaintenanceEvent"}, {"status", "500"}, {"count", "1"}});
  CHECK(!rig.Announce({{"fault_id", "B-2,A-1"}}).movable());
  rig.driver.Succeed(ListMaintenance{kScope});
  rig.driver.TakeCalls();
  const CloudEvent event = rig.driver.Succeed(ListMaintenance{kScope}).at(0);
  CHECK(rig.driver.TakeCalls() == "ListInstanceMaintenanceEvents 200");
  CHECK(absl::StrJoin(event.fault_codes(), " ") == "A-1 B-2");
  CHECK(event.movable());
  CHECK(event.instance_id() == rig.id);
  CHECK(event.impact() == CloudEvent::REBOOT);
  CHECK(event.reason() == "hardware replacement");
  CHECK(ToTime(event.end()) - ToTime(event.start()) == absl::Minutes(150));

  CHECK(rig.Announce({{"action", "NONE"}, {"in", "400000"}}).impact() == CloudEvent::NONE);
  CHECK(rig.Announce({{"action", "LIVE_REPAIR"}, {"in", "500000"}, {"group", "rack"}}).impact() ==
        CloudEvent::DISTURB);
  const CloudEvent fixed =
      rig.Announce({{"reschedule", "false"}, {"in", "600000"}, {"group", "rack"}});
  CHECK(fixed.group_size() == 2);
  CHECK(!fixed.movable());
  CHECK(rig.driver.Fail(MoveMaintenance{kScope, fixed.id(), absl::Now()}).kind == Kind::kInvalid);
}

TEST_CASE("An event is moved by the cloud's clock, never later again, and reboots its instance") {
  HostRig rig;
  rig.cloud.Fault("clock-skew", {{"seconds", "200"}});
  const CloudEvent event = rig.Announce({{"duration", "1000"}, {"outcome", "FAILED"}});
  const MoveMaintenance move{kScope, event.id(), absl::Now(), "gpu-1"};
  rig.driver.Succeed(move);
  rig.driver.TakeCalls();
  rig.driver.Succeed(move);
  CHECK(rig.driver.TakeCalls() == "GetInstanceMaintenanceEvent 200");
  CHECK(rig.EventReaches(CloudEvent::UNDER_WAY));
  CHECK(Reaches(rig.driver, rig.id, Instance::State::kStopped));
  CHECK(rig.driver.Fail(RebootInstance{kScope, rig.id, false, "reboot-1"}).kind ==
        Kind::kUnavailable);
  rig.cloud.Fault("clear");
  CHECK(rig.EventReaches(CloudEvent::FAILED));
  CHECK(rig.diary.Reads("new disk, stop, boot"));
}

TEST_CASE("An event ends its instance when its window starts, which cancels the later ones") {
  HostRig rig;
  rig.Announce({});
  rig.Announce({{"in", "0"}, {"action", "TERMINATE"}});
  CHECK(rig.EventReaches(CloudEvent::SUCCEEDED));
  CHECK(rig.diary.Reads("new disk, wipe"));
  CHECK(rig.driver.Succeed(ListMaintenance{kScope}).at(1).state() == CloudEvent::CANCELLED);
}

}  // namespace
}  // namespace mgmt::oci
