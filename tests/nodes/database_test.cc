#include "tests/daemon/lone_daemon.h"

namespace mgmt::nodes_test {
namespace {

TEST_CASE("An exported database is private, replaces no file, and can start a daemon") {
  LoneDaemon daemon;
  daemon.Start();
  REQUIRE(daemon.Client({"pause", "--terminations"}).exit_code == 0);
  const std::string copy = daemon.dir / "copy.sqlite";
  const Output exported = daemon.Client({"database", "export", "--filename", copy});
  CAPTURE(exported.err);
  REQUIRE(exported.exit_code == 0);
  CHECK(std::filesystem::status(copy).permissions() == std::filesystem::perms(0600));
  CHECK(!std::filesystem::exists(daemon.dir / "state/copy.db"));
  REQUIRE(daemon.Client({"unpause"}).exit_code == 0);
  CHECK_CONTAINS(daemon.Client({"database", "export", "--filename", copy}).err, "exists");
  if (geteuid() == 0) {
    const Output denied = daemon.Client({"database", "export", "--filename", copy + "2"},
                                        {"--reuid=65534", "--regid=65534", "--clear-groups"});
    CHECK_CONTAINS(denied.err, "permission denied");
  }

  daemon.Stop();
  std::filesystem::remove_all(daemon.dir / "state");
  std::filesystem::create_directory(daemon.dir / "state");
  std::filesystem::copy(copy, daemon.dir / "state/mgmt.db");
  daemon.Start();
  CHECK_CONTAINS(daemon.Client({"status"}).out, "PAUSED: terminations");
}

}  // namespace
}  // namespace mgmt::nodes_test
