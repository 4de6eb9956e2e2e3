#include "tests/agent/node_rig.h"

namespace mgmt::agent {
namespace {

TEST_CASE("A command gets its words as they are, and its outputs and exit code come back") {
  NodeRig rig;
  CHECK(rig.StartAgent().takes_node_tasks());
  rig.Order(v1::NodeTask::RUN, {"printf", "[%s]", "$HOME; *", ""});
  CHECK(rig.AwaitResult().out() == "[$HOME; *][]");

  rig.Order(v1::NodeTask::RUN, {"sh", "-c", "cat; echo out; echo err >&2; sleep 5 & exit 3"}, 4000);
  const v1::NodeTaskResult result = rig.AwaitResult();
  CHECK(result.id() == 2);
  CHECK(result.outcome() == v1::NodeTaskResult::EXITED);
  CHECK(result.exit_code() == 3);
  CHECK(result.out() == "out\n");
  CHECK(result.err() == "err\n");

  rig.Order(v1::NodeTask::RUN, {"no-such-program"});
  CHECK_CONTAINS(rig.AwaitResult().error(), "cannot run no-such-program");
}

TEST_CASE("Output past the limit is counted and left out, and the command goes on") {
  NodeRig rig;
  rig.StartAgent();
  rig.Order(v1::NodeTask::RUN, {"head", "-c", "1000000", "/dev/zero"});
  const v1::NodeTaskResult result = rig.AwaitResult();
  CHECK(result.exit_code() == 0);
  CHECK(result.out() == std::string(100, '\0'));
  CHECK(result.cut_bytes() == 999'900);
}

TEST_CASE("A timeout or a cancellation ends a command with its children") {
  NodeRig rig;
  rig.StartAgent();
  const bool cancel = GENERATE(false, true);
  // The child holds the lock for as long as it lives.
  rig.Order(v1::NodeTask::RUN,
            {"flock", rig.dir / "lock", "sh", "-c", "echo began; touch \"$0\"; sleep 600",
             rig.dir / "began"},
            cancel ? 600'000 : 1500);
  REQUIRE(Eventually([&] { return std::filesystem::exists(rig.dir / "began"); }));
  if (cancel) {
    v1::AgentOrder order;
    order.set_cancel_node_task(rig.task_id);
    rig.daemon.Send(order);
  }
  const v1::NodeTaskResult result = rig.AwaitResult();
  CHECK(result.outcome() == v1::NodeTaskResult::TIMED_OUT);
  CHECK(result.out() == "began\n");
  CHECK(Eventually([&] { return LockFile(rig.dir / "lock").ok(); }));
}

}  // namespace
}  // namespace mgmt::agent
