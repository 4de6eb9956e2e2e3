// `nodes exec` and `nodes reconfigure`, with the real client, daemon and agents.
#include "tests/daemon/remote_rig.h"

namespace mgmt {
namespace {

using ExecWords = std::vector<std::string>;

ExecWords ExecScript(const std::string& nodes, const std::string& script, ExecWords words = {}) {
  words.insert(words.begin(), {"nodes", "exec", "--nodes", nodes});
  words.insert(words.end(), {"--", "sh", "-c", script});
  return words;
}

TEST_CASE("Results are grouped, and any node that does not succeed fails the command", "[remote]") {
  RemoteRig rig;
  for (const char* node : {"n-1", "n-2", "n-3"}) rig.StartAgent(node);
  const Output same = rig.Client({"nodes", "exec", "--nodes", "n-[1-3]", "--", "printf", "<%s>",
                                  "$NODE", "a,b", "[c,d]", "", "--format", "--no_wait", "--"});
  CHECK(same.out == "--- n-[1-3] (3): ok\n<$NODE><a,b><[c,d]><><--format><--no_wait><-->\n");
  CHECK(same.exit_code == 0);

  const std::string script = R"([ $NODE != n-2 ] || { echo bad >&2; exit 4; }; printf ' \033é')";
  const Output mixed = rig.Client(ExecScript("n-[1-3],login-1", script));
  CHECK(mixed.out ==
        "--- n-[1,3] (2): ok\n ?é\n--- login-1 (1): no agent: its agent is not connected\n"
        "--- n-2 (1): exit 4\nstderr: bad\n");
  CHECK_CONTAINS(mixed.err, "2 of 4 nodes: login-1,n-2");
  CHECK(mixed.exit_code == 1);
  const auto json =
      nlohmann::json::parse(rig.Client(ExecScript("n-[1-3]", script, {"--format", "json"})).out);
  CHECK(json.at(0).at("nodes") == nlohmann::json{"n-1", "n-3"});
  CHECK(json.at(1).at("exit_code") == 4);
  CHECK(json.at(1).at("stderr") == "bad\n");

  const Output slow = rig.Client(ExecScript("n-1", "sleep 600", {"--timeout", "100ms"}));
  CHECK(slow.out == "--- n-1 (1): timed out\n");
  CHECK(slow.exit_code == 1);
  CHECK_CONTAINS(rig.Client(ExecScript("n-1", "yes | head -c 262154")).out,
                 "y\n[output cut: 10 more bytes]\n");
}

TEST_CASE("Events name a command's program, and only the log has the rest", "[remote]") {
  RemoteRig rig;
  rig.StartAgent("n-1");
  rig.Client(ExecScript("n-1", "echo hunter2"));
  rig.Client({"nodes", "exec", "--nodes", "n-1", "--", "echo hunter2"});
  rig.Client({"nodes", "exec", "--nodes", "n-1", "--", "WORD=hunter2", "env"});
  CHECK_CONTAINS(rig.Client({"events", "--node", "n-1"}).out, "run sh (by ");
  CHECK(!absl::StrContains(rig.Client({"events", "--format", "json"}).out, "hunter2"));
  CHECK(rig.Shows("log", "command=\"sh -c 'echo hunter2'\""));
}

TEST_CASE("Nodes work all at once, or no more than the fan-out", "[remote]") {
  RemoteRig rig;
  for (const char* node : {"n-1", "n-2"}) rig.StartAgent(node);
  const std::string enter = "cd " + rig.dir.path().string() + "; ";
  const std::string meet = "touch $NODE.in; until [ -e n-1.in -a -e n-2.in ]; do sleep 0.01; done";
  CHECK(rig.Client(ExecScript("n-[1-2]", enter + meet)).exit_code == 0);
  const std::string take_turn = "echo $NODE >>turns; sleep 0.2; echo $NODE >>turns";
  CHECK(rig.Client(ExecScript("n-[1-2]", enter + take_turn, {"--fanout", "1"})).exit_code == 0);
  CHECK(rig.Read("turns") == "n-1\nn-1\nn-2\nn-2\n");
}

TEST_CASE("An interrupt ends what runs, starts no more, and shows what has come", "[remote]") {
  RemoteRig rig;
  for (const char* node : {"n-1", "n-2", "n-3"}) rig.StartAgent(node);
  Spawned client = rig.Launch(ExecScript(
      "n-[1-3]",
      "cd " + rig.dir.path().string() +
          "; trap 'echo ended >>ran' TERM; echo $NODE >>ran; [ $NODE = n-1 ] || sleep 600",
      {"--fanout", "1"}));
  REQUIRE(rig.Shows("ran", "n-2"));
  // The first result has been sent by now, but has come only once the client has read it.
  REQUIRE(testing::Eventually([&] { return client.Sleeps() && client.Sleeps(); }));
  client.Signal(SIGINT);
  CHECK(client.Wait() == 1);
  CHECK_CONTAINS(rig.Read("client.log"), "n-[2-3] (2): no answer");
  REQUIRE(rig.Shows("log", "cancelled; succeeded on 1 of 3"));
  CHECK(rig.Shows("ran", "ended"));
  CHECK(rig.Read("ran") == "n-1\nn-2\nended\n");
}

TEST_CASE("A command is not run again after either side has gone and come back", "[remote]") {
  RemoteRig rig;
  const Spawned& agent = rig.StartAgent("n-1");
  Spawned client =
      rig.Launch(ExecScript("n-1", "cd " + rig.dir.path().string() +
                                       "; echo once >>ran; while [ -e ran ]; do sleep 0.1; done"));
  REQUIRE(rig.Shows("ran", "once"));
  SECTION("the agent") {
    agent.Signal(SIGKILL);
    CHECK(client.Wait() == 1);
    REQUIRE(Eventually([&] { return LockFile(rig.dir / "n-1/agent.lock").ok(); }));
    rig.StartAgent("n-1");
  }
  SECTION("the daemon") {
    rig.Stop();
    CHECK(client.Wait() == 1);
    rig.Start();
    rig.AwaitAgent("n-1");
  }
  CHECK_CONTAINS(rig.Read("client.log"), "it may have run");
  CHECK(rig.Read("ran") == "once\n");
}

TEST_CASE("A bad request and a dry run touch no node", "[remote]") {
  RemoteRig rig;
  rig.StartAgent("n-1");
  const std::string touch = "echo ran >" + rig.dir / "ran";
  CHECK_CONTAINS(rig.Client(ExecScript("n-1,n-9", touch)).err, "n-9");
  CHECK(rig.Client(ExecScript("n-1", touch, {"--timeout", "25h"})).exit_code == 2);
  CHECK(rig.Client({"nodes", "exec", "--nodes", "n-1"}).exit_code == 2);
  CHECK_CONTAINS(rig.Client(ExecScript("n-1", touch + std::string(70'000, ' '))).err, "64 KiB");
  CHECK(rig.Client(ExecScript("n-[1-2]", touch, {"--dry-run"})).out == "Would run on n-[1-2]\n");
  CHECK(rig.Read("ran").empty());
}

TEST_CASE("reconfigure runs a shell command, reads facts, and refuses what cannot be", "[remote]") {
  RemoteRig rig;
  rig.StartAgent("n-1");
  const auto reconfigure = [&](ExecWords words) {
    words.insert(words.begin(), {"nodes", "reconfigure", "--nodes", "n-1"});
    return rig.Client(words);
  };
  CHECK_CONTAINS(reconfigure({"--action", "command", "--command", "echo $NODE | tr n m"}).out,
                 "\nm-1\n");
  Must(WriteFile(rig.dir / "n-1/serial", "SERIAL7\n"));
  CHECK(reconfigure({"--action", "metadata"}).exit_code == 0);
  CHECK(Eventually([&] { return rig.Client(ExecScript("SERIAL7", "true")).exit_code == 0; }));
  CHECK_CONTAINS(reconfigure({"--action", "slurm-reinit"}).err, "not restarted on login, adopted");
  CHECK_CONTAINS(reconfigure({}).err, "no chosen host has any step");
  CHECK(reconfigure({"--action", "command"}).exit_code == 2);
  CHECK(reconfigure({"--action", "metadata", "--command", "true"}).exit_code == 2);
}

}  // namespace
}  // namespace mgmt
