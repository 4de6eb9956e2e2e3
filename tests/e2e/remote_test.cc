// The agents of a pool's members and of a login node, and what administrators do through them.
#include "tests/e2e/helpers.h"

namespace mgmt::testing {
namespace {

std::string PoolWithLogin() {
  std::string text = ClusterText(
      {{"cpu", {CpuType("pool", 4, {{"permanent", "true"}, {"stand_alone", "false"}})}}});
  text += "login:\n  - name: door\n";
  for (const auto& [key, value] : CpuType("door", 1, {{"permanent", "true"}})) {
    if (key != "name") absl::StrAppend(&text, "    ", key, ": ", value, "\n");
  }
  return text +
         "clusters:\n  - {name: work, instance_type: pool, size: 2}\n"
         "  - {name: front, instance_type: door, size: 1, names: [login-1]}\n";
}

TEST_CASE("Members take commands while a job runs, and a login node reads and submits",
          "[remote]") {
  const Sandbox box({.cluster = PoolWithLogin()});
  if (!box.has_namespaces()) {
    WARN("skipped: permanent nodes need namespaces");
    return;
  }
  box.Run({"mgmt", "wait"});
  const auto on_login = [&](Words words) {
    words.insert(words.begin(), {"--node", "login-1", "--"});
    return Must(Run(box.Tool("exec", words)));
  };
  const Words members = SortedLines(box.Run({"sinfo", "-hNo", "%N"}));
  REQUIRE(members.size() == 2);

  const Json names = box.Mgmt({"nodes", "exec", "--fields", "cluster_name=work", "hostname"});
  REQUIRE(names.size() == 2);
  CHECK(names[1].at("stdout") == members[1] + "\n");
  box.Run({"mgmt", "nodes", "exec", "--nodes", "login-1," + members[0], "--", "getent", "hosts",
           members[1], "login-1"});

  const Output submitted = on_login({"sh", "-c",
                                     ". $MGMT_AGENT_ROOT_DIR/etc/profile.d/mgmt.sh; "
                                     "sbatch --parsable --nodes=2 --output=/dev/null --wrap \"$0\"",
                                     box.UntilFile("go") + "\nsrun true"});
  CAPTURE(submitted.err);
  const std::string job = SortedLines(submitted.out).at(0);
  box.AwaitJob(job, "RUNNING");
  const std::string note = "cat $MGMT_AGENT_DIR/slurmd.process";
  const auto slurmd_of_first = [&] {
    return box.Run({"mgmt", "nodes", "exec", "--nodes", members[0], "--", "sh", "-c", note});
  };
  const std::string slurmd = slurmd_of_first();
  box.Run({"mgmt", "nodes", "reconfigure", "--fields", "cluster_name=work", "--action",
           "slurm-reinit"});
  CHECK(slurmd_of_first() != slurmd);
  box.Write("go");
  box.AwaitJob(job);
  CHECK(!absl::StrContains(box.NodeState(members[0]), "DRAIN"));

  CHECK_CONTAINS(on_login({"sh", "-c", "command -v mgmt"}).out, "/usr/local/bin/mgmt");
  CHECK_CONTAINS(on_login({"mgmt", "nodes", "list"}).out, members[0]);
  CHECK_CONTAINS(on_login({"mgmt", "events", "--last", "1000"}).out, "restart slurmd");
  CHECK_CONTAINS(on_login({"mgmt", "pause"}).err, "on login-1 may not do this");
  box.Run({"mgmt", "access", "grant", "ada", "--role", "admin", "-o", box.Path("ada")});
  CHECK(on_login({"mgmt", "--credentials", box.Path("ada"), "nodes", "exec", "--nodes", members[0],
                  "--", "true"})
            .exit_code == 0);

  box.Restart("mgmtd");
  CHECK(Eventually([&] { return on_login({"mgmt", "nodes", "list"}).exit_code == 0; }));
}

}  // namespace
}  // namespace mgmt::testing
