// A dynamic node, with a real slurmctld.
#include "tests/agent/node_rig.h"

namespace mgmt::agent {
namespace {

struct PermanentRig : NodeRig {
  PermanentRig() {
    std::string& conf = SlurmConf();
    conf.erase(conf.find("NodeName=n-1"));
    absl::StrAppend(&conf, "MaxNodeCount=4\nTreeWidth=65533\nSlurmdPort=", FreeLoopbackPort(),
                    "\nPartitionName=all Nodes=ALL Default=YES\n");
    assignment.set_role(v1::NodeAssignment::PERMANENT);
    assignment.add_features("h100");
    assignment.add_features("CN__train");
    assignment.mutable_hardware()->set_sockets(2);
    assignment.mutable_hardware()->set_cores_per_socket(3);
    assignment.mutable_hardware()->set_threads_per_core(1);
    Must(WriteFile(dir / "slurm.conf", conf));
    StartAgent();
    AssignWell();
    slurmctld.emplace(Slurmctld(), dir / "slurmctld.log");
    REQUIRE(NodeShows("DYNAMIC_NORM"));
  }

  std::string Slurm(const std::vector<std::string>& argv) const {
    return Must(RunChecked({.argv = argv, .env = Slurmctld().env}));
  }
  std::string Node() const {
    return Must(Run({.argv = {"scontrol", "-o", "show", "node", "n-1"}, .env = Slurmctld().env}))
        .out;
  }
  bool NodeShows(const std::string& text) const {
    return Eventually([&] { return absl::StrContains(Node(), text); });
  }

  std::optional<Child> slurmctld;
};

TEST_CASE("A permanent node joins drained, and its job outlives restarts of slurmd") {
  PermanentRig rig;
  for (const char* part : {"+DRAIN", "AvailableFeatures=h100,CN__train", "Gres=gpu:H100:2",
                           "CPUTot=6", "Sockets=2", "RealMemory=2000"}) {
    CHECK_CONTAINS(rig.Node(), part);
  }
  CHECK(!rig.ClaimsFreshBoot());
  rig.Slurm({"scontrol", "update", "nodename=n-1", "state=resume"});
  rig.Slurm({"sbatch", "--gres=gpu:H100:2", "--chdir", rig.dir.path(), "--output=out", "--wrap",
             "touch started; until [ -e go ] || [ ! -e out ]; do sleep 0.05; done; echo done"});
  REQUIRE(Eventually([&] { return std::filesystem::exists(rig.dir / "started"); }));

  const pid_t first = rig.Pid("slurmd");
  rig.assignment.set_slurmd_generation(0);
  rig.SlurmConf() += "# changed\n";
  rig.AssignWell();
  CHECK(rig.Pid("slurmd") == first);
  rig.Order(v1::NodeTask::RESTART_SLURMD);
  CHECK(rig.AwaitResult().outcome() == v1::NodeTaskResult::EXITED);
  const pid_t second = rig.Pid("slurmd");
  CHECK(second != first);
  rig.assignment.set_slurmd_generation(2);
  rig.AssignWell();
  CHECK(rig.Pid("slurmd") != second);
  CHECK(!rig.ClaimsFreshBoot());

  Must(WriteFile(rig.dir / "go", ""));
  CHECK(rig.NodeShows("State=IDLE+DYNAMIC_NORM "));
  CHECK_CONTAINS(Must(ReadFile(rig.dir / "out")), "done\n");

  rig.Slurm({"scontrol", "delete", "nodename=n-1"});
  rig.assignment.set_slurmd_generation(3);
  rig.AssignWell();
  CHECK(rig.NodeShows("+DRAIN"));
}

TEST_CASE("A retired node's slurmd is left alone, and never started again") {
  NodeRig rig;
  rig.StartAgent();
  rig.AssignWell();
  const pid_t slurmd = rig.Pid("slurmd");
  rig.assignment.set_retired(true);
  rig.assignment.set_slurmd_generation(2);
  rig.AssignWell();
  CHECK(rig.Pid("slurmd") == slurmd);
  rig.Process("slurmd").Signal(SIGKILL);
  REQUIRE(Eventually([&] { return rig.Pid("slurmd") == 0; }));
  rig.AssignWell();
  rig.Order(v1::NodeTask::RESTART_SLURMD);
  CHECK_CONTAINS(rig.AwaitResult().error(), "runs no slurmd");
  CHECK(rig.Pid("slurmd") == 0);
}

TEST_CASE("A feature cannot add settings to slurmd's command line") {
  NodeRig rig;
  rig.assignment.set_role(v1::NodeAssignment::PERMANENT);
  rig.assignment.add_features("a State=IDLE");
  rig.StartAgent();
  CHECK_CONTAINS(rig.Assign(), "is not a feature");
}

}  // namespace
}  // namespace mgmt::agent
