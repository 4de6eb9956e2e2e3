// `mgmt adopt` on a stack that has work to do.
#include "tests/scenarios/oci_hpc_stack.h"
#include "tests/scenarios/permanent.h"

namespace mgmt::testing::permanent {
namespace {

void CheckAdoptRefuses(const OciHpcStack& stack, const Words& flags, const std::string& cause) {
  const Output output = stack.Adopt(flags);
  CHECK(output.exit_code == 1);
  CHECK_CONTAINS(output.err, cause);
}

// Runs a job with these flags, and says whether the stack's health prolog ran for it.
bool RunsHealthProlog(const Sandbox& box, const Words& flags) {
  return std::filesystem::exists(box.Path("health-" + RunShortJob(box, flags)));
}

// The stack's slurm.conf names a prolog, which the image of new nodes must have.
void SupplyProlog(const Sandbox& box, const std::string& node) {
  box.Run({"mgmt", "nodes", "exec", "--nodes", node, "--", "install", "-D", "/bin/true",
           "/run/root/etc/slurm/prolog.d/true"});
}

// A new node lacks that script at first, so the job of an active check would fail there.
void LowerGate(const Sandbox& box) {
  REQUIRE(box.Apply("health: {types: {default: {admission: passive}}}").exit_code == 0);
}

void CheckEndsUndisturbed(const Sandbox& box, const std::string& job) {
  EndJob(box, job);
  CHECK(box.JobField(job, "RestartCnt") == "0");
  CHECK(box.Calls("InstanceAction").empty());
}

TEST_CASE("A preview or a refusal of an adoption changes nothing", "[adoption]") {
  OciHpcStack stack;
  if (!stack.Start()) return;
  const Sandbox& box = stack.box();
  const Json before = stack.State();
  const std::string declared = Do(box, "export");

  const Output preview = stack.Adopt({"-f", "queues.conf", "--dry-run", "--format=json"});
  INFO(preview.err);
  const Json plan = Json::parse(preview.out);
  CHECK(Column(plan.at("clusters"), "instance_type") == Words{"small", "default"});
  CHECK(Column(plan.at("clusters"), "form") == Words{"instances", "cluster network"});
  CHECK(Column(plan.at("clusters").at(1).at("nodes"), "name") == stack.NodesIn("compute"));
  CHECK(plan.at("left_alone") == Json::array({"old-controller (controller)"}));
  for (const char* part : {"mgmt.timer", "old_write_node_terminating_event", "health prolog",
                           "ResumeProgram=", "NodeName=GPU-OD", "PartitionName=compute"}) {
    CHECK_CONTAINS(plan.at("turned_off").dump(), part);
  }
  CHECK(stack.State() == before);

  const auto refuses_file = [&](const std::vector<QueueText>& queues, const std::string& cause) {
    CheckAdoptRefuses(stack, {"-f", box.Write("other.conf", ClusterText(queues))}, cause);
  };
  std::vector<QueueText> queues = OciHpcStack::Queues();
  queues[0].types[0]["stand_alone"] = "true";
  refuses_file(queues, "correct rdma_enabled and stand_alone");
  queues[0].types[0]["shape"] = kRdmaShape;
  refuses_file(queues, "no permanent type is like that");
  queues[0].types[0]["shap"] = kGpuShape;
  refuses_file(queues, "did you mean");
  // This one is refused only once the timer is off and slurm.conf is edited.
  queues = OciHpcStack::Queues();
  queues.pop_back();
  refuses_file(queues, "nothing was changed");
  CheckAdoptRefuses(stack, {"-f", "queues.conf", "--type", "old=small"}, "no such type");
  CheckAdoptRefuses(stack, {"-f", "queues.conf", "--type", "odl=default"}, "no cluster odl");
  CHECK(stack.State() == before);
  CHECK(Do(box, "export") == declared);

  box.Shell(
      R"(sed -i 's/^PartitionName=cpu Nodes=small/&,default,spare MaxTime=60/' "$SLURM_CONF")");
  CheckAdoptRefuses(stack, {"-f", "queues.conf"},
                    "without Nodes=small,default,spare of partition cpu, MaxTime=60 of");
  CHECK(RunsHealthProlog(box, {"--gpus=8"}));
}

TEST_CASE("An adoption disturbs no job, can be repeated, and gives clusters like any other",
          "[adoption]") {
  OciHpcStack stack;
  if (!stack.Start()) return;
  const Sandbox& box = stack.box();
  const Words gpus = stack.NodesIn("compute");
  const std::string job = StartLongJob(box, {"--nodelist=" + gpus[0] + "," + gpus[2], "--gpus=16"});
  const std::string slurmd = stack.OnNode(gpus[0], "cat /run/slurmd.pid").out;
  REQUIRE(!slurmd.empty());
  const Json before = stack.State();

  stack.Cut(stack.AddressOf(gpus[1]));
  CheckAdoptRefuses(stack, {"-f", "queues.conf", "--keep=health"}, gpus[1] + ": ssh");
  CHECK(stack.State().at("prologs") == before.at("prologs"));
  CHECK_CONTAINS(Do(box, "health expected"), "(adopted nodes: off)");
  stack.Cut("");
  stack.AdoptAll();
  const Json adopted = stack.State();
  CHECK(adopted.at("timer") == "off\n");
  CHECK(adopted.at("rules") == Json::array({false, false}));
  CHECK(Each(adopted.at("tags"), "/mgmt_cluster") ==
        std::multiset<std::string>{"", "extra", "old", "old", "old"});
  stack.AdoptAll();
  CHECK(stack.State() == adopted);
  CHECK(box.Events("Adopted").size() == 4);
  CHECK_CONTAINS(Do(box, "health expected"), "(adopted nodes: report)");
  CHECK(Do(box, "diff") == "No differences.\n");
  CHECK_CONTAINS(Do(box, "nodes exec --fields cluster_name=old -- echo here"), "(3): ok\nhere");
  CHECK(!RunsHealthProlog(box, {"--gpus=8"}));
  CHECK(!RunsHealthProlog(box, {"--partition=small-healthcheck"}));
  // From 23.11, every reconfigure makes slurmd execute itself anew.
  if (SlurmRelease(box) < "23.11")
    CHECK(stack.OnNode(gpus[0], "cat /run/slurmd.pid").out == slurmd);

  const Json victim = NodesOf(box, "old").at(1);
  LowerGate(box);
  Do(box, "clusters add node --cluster old --count 1");
  const Json added = Where(box.LiveInstances(), "/freeformTags/mgmt_type", "default");
  REQUIRE(added.size() == 1);
  CHECK(!added[0].at("freeformTags").contains("controller_name"));
  const std::string fresh = Where(box.Nodes(), "/ocid", added[0].at("id")).at(0).at("hostname");
  SupplyProlog(box, fresh);
  RunShortJob(box, {"--nodelist=" + gpus[1] + "," + fresh, "--gpus=16"});

  box.AwaitNode(gpus[1], "IDLE");
  Do(box, "nodes terminate --drain --nodes " + gpus[1]);
  CHECK(Column(Where(box.Instances(), "/lifecycleState", "TERMINATED"), "id") ==
        Words{victim.at("ocid").get<std::string>()});
  CHECK(stack.NodesIn("compute") == Words{gpus[0], gpus[2], fresh});
  CheckAdoptRefuses(stack, {"--undo"}, "end " + fresh + " first");
  CheckEndsUndisturbed(box, job);
}

TEST_CASE("Undoing an adoption gives the stack back as it was, and it can be adopted again",
          "[adoption]") {
  OciHpcStack stack;
  if (!stack.Start()) return;
  const Sandbox& box = stack.box();
  const std::string job = StartLongJob(box, {"--nodes=2"});
  const std::string cpu = stack.NodesIn("cpu").at(0);
  const auto resume_program = [&] {
    return box.Shell("scontrol show config | grep ResumeProgram");
  };
  const Json before = stack.State();
  stack.AdoptAll();
  LowerGate(box);
  // Growing is what changes the pool's template.
  Do(box, "clusters resize --cluster old --count 4");
  Do(box, "nodes terminate --nodes " + stack.NodesIn("compute").back());
  const Json adopted = stack.State();
  CHECK(adopted.at("template_in_use") != before.at("template_in_use"));
  CHECK(stack.Adopt({"--undo", "--dry-run"}).exit_code == 0);
  CHECK(stack.State() == adopted);

  stack.Cut(stack.AddressOf(cpu));
  CheckAdoptRefuses(stack, {"--undo"}, cpu + ": ssh");
  CHECK_CONTAINS(resume_program(), "/bin/true");
  stack.Cut("");
  box.Start("mgmtd");
  const Output undone = stack.Adopt({"--undo"});
  INFO(undone.err);
  REQUIRE(undone.exit_code == 0);
  CHECK(Json::diff(before, stack.State()) == Json::array());
  CHECK(Try(box, "status").exit_code != 0);
  CHECK(stack.OnNode(cpu, "flock --nonblock /run/agent/agent.lock true").exit_code == 0);
  CHECK(RunsHealthProlog(box, {"--gpus=8"}));

  box.Start("mgmtd");
  REQUIRE(Eventually([&] { return PartOf(box, "controller agent")["ok"] == true; }));
  stack.AdoptAll();
  CHECK_CONTAINS(resume_program(), "/mgmt-resume");
  CHECK_CONTAINS(Do(box, "nodes exec --fields role=compute -- true"), "(4): ok");
  CheckEndsUndisturbed(box, job);
}

}  // namespace
}  // namespace mgmt::testing::permanent
