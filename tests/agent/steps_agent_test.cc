// Steps in a real agent, between the daemon's orders and slurmd.
#include <nlohmann/json.hpp>

#include "tests/agent/node_rig.h"
#include "tests/agent/steps_rig.h"

namespace mgmt::agent {
namespace {

struct PlannedNode : NodeRig {
  // As on a new stream.
  void SendAll() {
    SendPlan();
    v1::AgentOrder order;
    *order.mutable_assignment() = assignment;
    daemon.Send(order);
  }

  void SendPlan() {
    plan.set_revision(std::to_string(++revision));
    *plan.mutable_steps() = {steps.begin(), steps.end()};
    v1::AgentOrder order;
    *order.mutable_plan() = plan;
    daemon.Send(order);
  }

  v1::AgentReport Next() {
    v1::AgentReport report = daemon.AwaitReport();
    if (report.has_host()) host = report.host();
    return report;
  }

  // Its error.
  std::string AwaitProgress() {
    v1::AgentReport report;
    while (!report.has_progress()) report = Next();
    return report.progress().error();
  }

  void AwaitStates(const std::string& states) {
    while (host.revision() != plan.revision() || StatesOf(host) != states) {
      INFO(host.DebugString());
      Next();
    }
  }

  // Reports of the earlier agent are passed over.
  void RestartAgent() {
    agent.emplace(Agent(), dir / "agent.log");
    while (!Next().has_hello()) continue;
  }

  v1::HostPlan plan;
  std::vector<v1::HostStep> steps;
  int revision = 0;
  // The latest.
  v1::HostReport host;
};

TEST_CASE("A failed step keeps slurmd from starting, is named, and tells no secret") {
  PlannedNode rig;
  rig.steps = {TracedStep(rig.dir, "a", "test -s \"$SLURM_CONF\""),
               TracedStep(rig.dir, "b", "echo key hunter2; test -e mended")};
  rig.steps[1].add_secrets("hunter2");
  CHECK(rig.StartAgent().manages_host());
  rig.SendAll();
  CHECK(rig.AwaitProgress() == "step b: the script exited with 1");
  REQUIRE(StatesOf(rig.host) == "a:DONE b:FAILED");
  CHECK_CONTAINS(rig.host.steps(1).output(), "key [secret]\n");
  CHECK(rig.Pid("munged") == 0);
  CHECK(rig.Pid("slurmd") == 0);
  CHECK(Must(Run({.argv = {"grep", "-r", "hunter2", rig.dir.path()}})).exit_code == 1);
  rig.Order(v1::NodeTask::READ_STEP_OUTPUT, {"b"});
  CHECK_CONTAINS(rig.AwaitResult().out(), "key [secret]");

  Must(WriteFile(rig.dir / "mended", ""));
  rig.Order(v1::NodeTask::RERUN_STEPS, {"b"});
  CHECK(rig.AwaitProgress().empty());
  const pid_t slurmd = rig.Pid("slurmd");
  CHECK(slurmd != 0);

  rig.steps[0] = TracedStep(rig.dir, "a", "false");
  rig.RestartAgent();
  rig.SendAll();
  CHECK(rig.AwaitProgress().empty());
  rig.AwaitStates("a:DRIFT b:DONE");
  CHECK(rig.Pid("slurmd") == slurmd);
  CHECK(ContentOf(rig.dir / "trace") == "a b b ");
}

TEST_CASE("A step that the agent's end cuts short has failed, and its program is ended") {
  PlannedNode rig;
  rig.steps = {TracedStep(rig.dir, "a"),
               TracedStep(rig.dir, "b", "echo $$ >p; mv p pid\n" + AwaitFile("never"))};
  rig.StartAgent();
  rig.SendAll();
  REQUIRE(Eventually([&] {
    return std::filesystem::exists(rig.dir / "pid") &&
           absl::EndsWith(ContentOf(rig.dir / "agent/steps/plan/b.process"), "\n");
  }));
  rig.RestartAgent();
  rig.SendAll();
  CHECK_CONTAINS(rig.AwaitProgress(), "step b: it was cut short");
  CHECK(Eventually([&] { return BirthOf(std::stoi(ContentOf(rig.dir / "pid"))).empty(); }));
  CHECK(ContentOf(rig.dir / "trace") == "a b ");
}

TEST_CASE("A plan can install slurmd, and gives it options and limits") {
  PlannedNode rig;
  v1::HostAction program = FileAction(rig.dir / "opt/slurmd", R"(#!/bin/sh
echo "$(ulimit -Sn) $(ulimit -Hn) $(ulimit -c) $*" >"$0.started"
exec slurmd "$@"
)");
  program.mutable_file()->set_mode(0755);
  rig.steps = {
      StepOf("slurm", {program, FileAction(rig.dir / "large", std::string(16 << 20, 'x'))})};
  rig.plan.add_slurm_bin_dirs(rig.dir / "opt");
  rig.plan.add_slurmd_options("-v");
  rig.plan.add_slurmd_limits("LimitNOFILE=900:1K");
  rig.plan.add_slurmd_limits("LimitCORE=0");
  rig.plan.add_slurmd_limits("LimitMEMLOCK=infinity");
  rig.StartAgent();
  rig.SendAll();
  CHECK(rig.AwaitProgress().empty());
  CHECK_CONTAINS(ContentOf(rig.dir / "opt/slurmd.started"), "900 1024 0 -v -D");
  CHECK(ContentOf(rig.dir / "root/run/slurm/conf/slurm.conf") == rig.SlurmConf());

  const pid_t slurmd = rig.Pid("slurmd");
  rig.plan.add_slurmd_limits("LimitNOFILE=many");
  rig.SendPlan();
  rig.Order(v1::NodeTask::RESTART_SLURMD);
  CHECK_CONTAINS(rig.AwaitResult().error(), "LimitNOFILE=many: it is neither");
  CHECK(rig.Pid("slurmd") == slurmd);
}

TEST_CASE("A node that has served without a plan is in service, also for a later agent") {
  PlannedNode rig;
  rig.assignment.set_role(v1::NodeAssignment::LOGIN);
  rig.StartAgent();
  rig.AssignWell();
  rig.AssignWell();
  CHECK(!std::filesystem::exists(rig.dir / "agent/steps"));
  rig.steps = {TracedStep(rig.dir, "a"), Live(TracedStep(rig.dir, "b"))};
  rig.RestartAgent();
  rig.SendAll();
  rig.AwaitStates("a:DRIFT b:DONE");
}

TEST_CASE("A node that an agent without steps has enrolled is in service") {
  PlannedNode rig;
  rig.StartAgent();
  const std::string path = rig.dir / "agent/identity.json";
  nlohmann::json identity = nlohmann::json::parse(ContentOf(path));
  REQUIRE(identity.erase("is_new") == 1);
  Must(WriteFile(path, identity.dump(), 0600));
  rig.steps = {TracedStep(rig.dir, "a")};
  rig.RestartAgent();
  rig.SendPlan();
  rig.AwaitStates("a:DRIFT");
}

TEST_CASE("In service, Slurm's new files wait for the live steps that came before them") {
  PlannedNode rig;
  rig.assignment.set_role(v1::NodeAssignment::LOGIN);
  rig.StartAgent();
  rig.AssignWell();
  const std::string conf = rig.SlurmConf();
  rig.SlurmConf() += "# Names a prolog.\n";
  rig.steps = {Live(TracedStep(rig.dir, "prolog", AwaitFile("go") + "cp \"$SLURM_CONF\" seen"))};
  rig.SendAll();
  rig.AwaitStates("prolog:RUNNING");
  Must(WriteFile(rig.dir / "go", ""));
  CHECK(rig.AwaitProgress().empty());
  CHECK(ContentOf(rig.dir / "seen") == conf);
  CHECK(ContentOf(rig.dir / "agent/slurm/slurm.conf") == rig.SlurmConf());
}

TEST_CASE("An agent that does not manage its host runs no step") {
  PlannedNode rig;
  rig.env["MGMT_AGENT_MANAGE_HOST"] = "false";
  rig.assignment.set_role(v1::NodeAssignment::LOGIN);
  rig.steps = {TracedStep(rig.dir, "a")};
  CHECK(!rig.StartAgent().manages_host());
  rig.SendPlan();
  rig.AssignWell();
  rig.Order(v1::NodeTask::RERUN_STEPS);
  CHECK_CONTAINS(rig.AwaitResult().error(), "does not manage its host");
  CHECK(ContentOf(rig.dir / "trace") == "missing");
}

}  // namespace
}  // namespace mgmt::agent
