#include "absl/cleanup/cleanup.h"
#include "tests/agent/node_rig.h"

namespace mgmt::agent {
namespace {

Command InstallByToken(const NodeRig& rig, const std::string& secret) {
  return {.argv = {kAgentProgram, "node", "--install", "--token-file", "/dev/stdin"},
          .env = rig.env,
          .input = absl::StrCat("mgmt1,", rig.daemon.endpoint(), ",", rig.daemon.fingerprint(), ",",
                                secret, "\n")};
}

Command Uninstalling(const NodeRig& rig) {
  return {.argv = {kAgentProgram, "node", "--uninstall"}, .env = rig.env};
}

TEST_CASE("An agent installs itself with a token, replaces an earlier one, and uninstalls") {
  NodeRig rig;
  const absl::Cleanup stop = [&] { Run(Uninstalling(rig)).IgnoreError(); };
  Must(MakeDirectories(rig.dir / "agent", 0700));
  CHECK_CONTAINS(RunChecked(InstallByToken(rig, "")).status().message(), "not a token");
  CHECK(std::filesystem::status(rig.dir / "agent").permissions() == std::filesystem::perms(0711));
  for (const std::string secret : {"first", "second"}) {
    Must(RunChecked(InstallByToken(rig, secret)));
    rig.daemon.AwaitHello();
    CHECK(rig.daemon.enrolments().back().token_secret() == secret);
  }
  const std::string pid = Must(ReadFile(rig.dir / "agent/agent.lock"));
  CHECK(std::filesystem::read_symlink("/proc/" + pid + "/exe") == rig.dir / "agent/mgmt-agent");
  CHECK(std::filesystem::status(rig.dir / "agent/token").permissions() ==
        std::filesystem::perms(0600));

  Must(RunChecked(Uninstalling(rig)));
  CHECK(LockFile(rig.dir / "agent/agent.lock").ok());
  CHECK(!std::filesystem::exists(rig.dir / "agent/identity.json"));
}

TEST_CASE("Under systemd the unit spares slurmd, and only a launched node loses slurmd.service") {
  NodeRig rig;
  rig.env["MGMT_AGENT_SERVICE_MANAGER"] = "systemd";
  rig.env["MGMT_AGENT_DEVICE_DIR"] = rig.dir / "100% \"odd\" $dir";
  rig.AddProgram("systemctl", "shift; echo \"$@\" >>\"$0.log\"");
  Must(MakeDirectories(rig.dir / "root/etc/systemd/system"));
  const std::string unit = rig.dir / "root/etc/systemd/system/mgmt-agent.service";
  const std::string started = "enable mgmt-agent.service\n--no-block restart mgmt-agent.service\n";

  Must(RunChecked(InstallByToken(rig, "secret")));
  CHECK(Must(ReadFile(rig.dir / "bin/systemctl.log")) == started);
  Command launched = rig.Agent();
  launched.argv.push_back("--install");
  Must(RunChecked(launched));
  CHECK_CONTAINS(Must(ReadFile(rig.dir / "bin/systemctl.log")),
                 "disable --now slurmd.service\n" + started);
  const std::string text = Must(ReadFile(unit));
  CHECK_CONTAINS(text, "/agent/mgmt-agent\" \"node\" \"--controller\" ");
  CHECK_CONTAINS(text, R"(/100%% \"odd\" $$dir")");
  CHECK_CONTAINS(text, "\nKillMode=process\n");
  CHECK(!absl::StrContains(text, "--install"));

  Must(RunChecked(Uninstalling(rig)));
  CHECK(!std::filesystem::exists(unit));
  CHECK_CONTAINS(Must(ReadFile(rig.dir / "bin/systemctl.log")), "disable --now mgmt-agent.service");
}

}  // namespace
}  // namespace mgmt::agent
