#include <httplib.h>

#include <atomic>
#include <thread>

#include "tests/agent/node_rig.h"

namespace mgmt::agent {
namespace {

constexpr char kGbHost[] = R"({"rackId": "rack\n1", "rdmaTopologyData": {
  "customerHostId": "host", "customerHPCIslandId": "island", "customerNetworkBlock": "block",
  "customerLocalBlock": 7, "customerGpuMemoryFabric": "fabric"}})";

struct FactsRig : NodeRig {
  FactsRig() {
    metadata.Get("/opc/v2/host/", [this](const httplib::Request& request, auto& response) {
      Eventually([this] { return !hangs; });
      const bool allowed = request.get_header_value("Authorization") == "Bearer Oracle";
      response.status = !allowed ? 401 : failures-- > 0 ? 503 : status.load();
      response.set_content(kGbHost, "application/json");
    });
    env["MGMT_AGENT_METADATA_URL"] =
        absl::StrCat("http://127.0.0.1:", metadata.bind_to_any_port("127.0.0.1"), "/opc/v2");
    serving = std::jthread([this] { metadata.listen_after_bind(); });
    REQUIRE(Eventually([this] { return metadata.is_running(); }));
    Must(WriteFile(dir / "serial", "2350XLG02A\n"));
    AddProgram("nvidia-smi", "echo '        Tray Index        : 0'");
  }
  ~FactsRig() {
    hangs = false;
    metadata.stop();
  }

  std::atomic<bool> hangs = false;
  std::atomic<int> failures = 0;
  std::atomic<int> status = 200;
  httplib::Server metadata;
  std::jthread serving;
};

TEST_CASE("A permanent node's hello waits for the metadata service and the driver") {
  FactsRig rig;
  rig.daemon.EnrolAsPermanent();
  rig.failures = 1;
  rig.env["MGMT_AGENT_GPU_WAIT_SECONDS"] = "20";
  rig.AddProgram("nvidia-smi", "mkdir \"$0.loaded\" && exit 9\necho '  Tray Index   : 17'");
  const v1::HostFacts facts = rig.StartAgent().facts();
  CHECK(facts.serial() == "2350XLG02A");
  CHECK(facts.rack() == "rack 1");
  CHECK(facts.host_id() == "host");
  CHECK(facts.island() == "island");
  CHECK(facts.network_block() == "block");
  CHECK(facts.rail().empty());
  CHECK(facts.fabric() == "fabric");
  CHECK(facts.rack_index() == 17);

  const v1::HostFacts later = rig.StartAgent().facts();
  CHECK(later.rack_index() == 17);
  CHECK(later.run_id() != facts.run_id());
}

TEST_CASE("An on-demand node greets while the metadata service hangs, and its facts follow") {
  FactsRig rig;
  rig.hangs = true;
  const v1::HostFacts first = rig.StartAgent().facts();
  CHECK(!first.run_id().empty());
  CHECK(first.island().empty());
  rig.hangs = false;
  const v1::HostFacts facts = rig.daemon.AwaitReport().facts();
  CHECK(facts.island() == "island");
  CHECK(facts.has_rack_index());
  CHECK(facts.run_id() == first.run_id());
}

TEST_CASE("Facts are read again on request, and a failure keeps the old ones") {
  FactsRig rig;
  rig.daemon.EnrolAsPermanent();
  rig.status = 404;
  CHECK(rig.StartAgent().facts().island().empty());
  rig.status = 200;
  rig.Order(v1::NodeTask::READ_FACTS);
  CHECK(rig.daemon.AwaitReport().facts().island() == "island");
  CHECK(rig.AwaitResult().outcome() == v1::NodeTaskResult::EXITED);
  rig.status = 500;
  rig.Order(v1::NodeTask::READ_FACTS);
  CHECK_CONTAINS(rig.daemon.AwaitReport().node_task_result().error(), "answered 500");
}

}  // namespace
}  // namespace mgmt::agent
