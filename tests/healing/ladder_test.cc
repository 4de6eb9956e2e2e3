// Gates and the repair ladder, with real Slurm and agents on emulated hardware.
#include "absl/strings/str_cat.h"
#include "tests/fixture/permanent_site.h"
#include "tests/fixture/sandbox.h"

namespace mgmt::testing {
namespace {

// The queue "train" has a cluster of two H100 nodes, and "others" one for each further maker.
std::string LadderSite() {
  const auto permanent = [](const std::string& name, const std::string& shape) {
    return GpuType(name, 18,
                   {{"shape", shape},
                    {"permanent", "true"},
                    {"stand_alone", name == "gb" ? "false" : "true"}});
  };
  return ClusterText(
             {{"train", {permanent("h100", kGpuShape)}},
              {"others", {permanent("amd", "BM.GPU.MI300X.8"), permanent("gb", "BM.GPU.GB200.4")}},
              {"burst", {GpuType("od", 1)}}}) +
         R"(
clusters:
  - {name: train, instance_type: h100, size: 2}
  - {name: amd, instance_type: amd, size: 2}
  - name: gb
    instance_type: gb
    racks: [{name: one, size: 2, fabric: ocid1.computegpumemoryfabric.oc1.phx.aaaaaaaarack1}]
)";
}

class Ladder {
 public:
  Ladder() : box_({.cluster = LadderSite()}) {}

  void CheckEveryMakerIsAdmitted() {
    const std::string burst = box_.Sbatch({"-p", "burst", "--gres=gpu:8"}, "nvidia-smi -L");
    for (const Json& node : AwaitHealthy(6, {})) {
      CAPTURE(node);
      for (const std::string kind : {"passive", "active", "multi_node"}) {
        CHECK(node.at(kind + "_healthcheck_status") == "Healthy");
      }
    }
    box_.AwaitJob(burst);
    CHECK_CONTAINS(box_.JobOutput(burst), "GPU 7: NVIDIA H100");
    CHECK(box_.Events("Fault") == Json::array());
    CHECK(box_.Events("CheckDidNotRun") == Json::array());
  }

  // Leaves a job running on the first two nodes.
  void CheckNoJobPassesTheGate() {
    old_ = permanent::Column(AwaitHealthy(2), "hostname");
    training_ = box_.Sbatch({"-p", "train", "-N2", "--exclusive"}, box_.UntilFile("trained"));
    box_.AwaitJob(training_, "RUNNING");
    const std::string waiting = box_.Sbatch({"-p", "train"});
    box_.Fault("tool",
               {"name=gpu-fryer", "does=hang", absl::StrCat("shape=", kGpuShape), "count=2"});
    box_.Run(
        {"mgmt", "clusters", "add", "node", "--cluster", "train", "--count", "2", "--no-wait"});
    REQUIRE(Eventually(
        [&] { return box_.Shell("squeue -h -p mgmt-gate -t RUNNING | wc -l") == "2"; }, kPatience));
    CHECK(box_.JobState(waiting) == "PENDING");
    box_.Fault("clear");
    box_.AwaitJob(waiting);
    CHECK(box_.JobField(waiting, "RestartCnt") == "0");
    for (const Json& node : AwaitHealthy(4)) {
      CHECK(node.at("multi_node_healthcheck_status") == "Healthy");
    }
  }

  void CheckXidUnderAJob() {
    box_.Fault("xid", {"node=" + old_[0], "code=13"});
    AwaitEvent("HealthWarning", old_[0]);
    box_.Fault("xid", {"node=" + old_[1], "code=119", "gpu=3"});
    box_.AwaitNode(old_[1], "DRAIN");
    CHECK_CONTAINS(box_.NodeReason(old_[1]), "mgmt: health: ");
    CHECK_CONTAINS(box_.NodeReason(old_[1]), "Xid 119");
    CHECK(Eventually(
        [&] { return absl::StrContains(box_.JobField(training_, "admin_comment"), "Xid 119"); },
        kPatience));
    CHECK(box_.JobState(training_) == "RUNNING");
    CHECK(Steps(old_[1]).empty());
    box_.Write("trained");
    box_.AwaitJob(training_);
    CHECK(box_.JobField(training_, "RestartCnt") == "0");
    AwaitEvent("FaultCleared", old_[1]);
    AwaitHealthy(4);
    CHECK(Steps(old_[1]) == Words{"reset the GPUs"});
    CHECK(Steps(old_[0]).empty());
    CHECK(box_.NodeState(old_[1]).starts_with("IDLE"));
    CHECK(box_.Calls("InstanceAction") == Json::array());
  }

  void CheckSlowNodeIsReplaced() {
    const Json slow = Node(old_[0]);
    box_.Fault("slow-nic", {"node=" + old_[0], "nic=5"});
    box_.Run(
        {"mgmt", "nodes", "healthchecks", "--nodes", old_[0], "--type", "multi-node", "--no-wait"});
    REQUIRE(Eventually([&] { return !IsLive(slow); }, kPatience));
    CHECK(Steps(old_[0]) == Words{"reboot", "replace the host"});
    CHECK(box_.Events("Repairing").size() == 3);
    CHECK(Instance(slow).at("definedTags").dump().find("unhealthy") != std::string::npos);
    CHECK(std::ranges::count(permanent::Column(AwaitHealthy(4), "serial"),
                             slow.value("serial", "")) == 0);
  }

  void CheckBadHostStaysWithoutAnother() {
    const Json bad = Node(old_[1]);
    box_.Fault("no-capacity", {absl::StrCat("shape=", kGpuShape)});
    box_.Fault("xid", {"node=" + old_[1], "code=79", "until=never"});
    REQUIRE(Eventually(
        [&] { return absl::StrContains(Node(old_[1]).at("waits_for").dump(), "no free host"); },
        kPatience));
    CHECK(box_.Calls("InstanceAction").size() == 2);
    CHECK_CONTAINS(box_.NodeState(old_[1]), "DRAIN");
    CHECK(IsLive(bad));
  }

  void CheckPrologWithoutTheDaemon() {
    const std::string node = AwaitHealthy(3).at(0).at("hostname");
    box_.Kill("mgmtd");
    box_.AwaitJob(box_.Sbatch({"-p", "train", "-w", node}));
    box_.Fault("xid", {"node=" + node, "code=119"});
    REQUIRE(Eventually(
        [&] {
          return box_.ExecOn(node, {"sh", "-c",
                                    "grep -qs 119 ${MGMT_AGENT_ROOT_DIR}run/mgmt-agent/verdict"})
                     .exit_code == 0;
        },
        kPatience));
    const std::string job = box_.Sbatch({"-p", "train", "-w", node}, "echo started");
    box_.AwaitNode(node, "DRAIN");
    CHECK_CONTAINS(box_.NodeReason(node), "mgmt: health: xid 119");
    CHECK(!absl::StrContains(box_.JobOutput(job), "started"));
  }

 private:
  // Waits until this many permanent nodes, of the cluster if one is named, take jobs.
  Json AwaitHealthy(size_t count, const std::string& cluster = "train") const {
    Json all;
    Json healthy;
    const bool reached = Eventually(
        [&] {
          all = box_.Mgmt({"nodes", "list", "--columns", "EVERY", "--sort", "hostname"});
          healthy = Json::array();
          for (const Json& node : all) {
            if (node.at("lifetime") == "permanent" && node.at("usable") == true &&
                (cluster.empty() || node.at("cluster_name") == cluster)) {
              healthy.push_back(node);
            }
          }
          return healthy.size() == count;
        },
        kPatience);
    INFO(box_.Exec({"mgmt", "status"}).out);
    REQUIRE(reached);
    return healthy;
  }

  Json Node(const std::string& name) const {
    return box_.Mgmt({"nodes", "list", "--columns", "EVERY", "--fields", "hostname=" + name}).at(0);
  }

  Json Instance(const Json& node) const {
    const Json all = box_.Instances();
    return *std::ranges::find_if(all,
                                 [&](const Json& one) { return one.at("id") == node.at("ocid"); });
  }
  bool IsLive(const Json& node) const {
    return Instance(node).at("lifecycleState") != "TERMINATED";
  }

  Words Messages(const std::string& reason, const std::string& node) const {
    Words messages;
    for (const Json& event : box_.Events(reason)) {
      if (event.value("node", "") == node) messages.push_back(event.at("message"));
    }
    return messages;
  }
  void AwaitEvent(const std::string& reason, const std::string& node) const {
    CAPTURE(reason, node);
    REQUIRE(Eventually([&] { return !Messages(reason, node).empty(); }, kPatience));
  }
  // The remedies that the node has had.
  Words Steps(const std::string& node) const {
    Words steps = Messages("Repairing", node);
    for (std::string& step : steps) step.resize(step.find(", because of"));
    return steps;
  }

  Sandbox box_;
  Words old_;
  std::string training_;
};

TEST_CASE("A GPU fleet admits its nodes, and repairs or replaces those that break", "[ladder]") {
  if (!CanRunPermanentNodes()) return;
  Ladder ladder;
  ladder.CheckEveryMakerIsAdmitted();
  ladder.CheckNoJobPassesTheGate();
  ladder.CheckXidUnderAJob();
  ladder.CheckSlowNodeIsReplaced();
  ladder.CheckBadHostStaysWithoutAnother();
  ladder.CheckPrologWithoutTheDaemon();
}

}  // namespace
}  // namespace mgmt::testing
