#include "providers/slurm/accounting/declaration.h"
#include "tests/accounting/accounted_slurm.h"
#include "tests/daemon/config/fixture.h"

namespace mgmt::slurm::accounting {
namespace {

TEST_CASE("A bad accounting entry is refused with its line and cause") {
  // Each goes on line 3, after `accounting:` and a sound list.
  const std::pair<const char*, const char*> cases[] = {
      {"qoses: {'a,b': }", "qoses: 'a,b' is not a name"},
      {"qoses: {a: {priority: high}}", "priority: 'high' is not a whole number"},
      {"qoses: {a: {flags: DenyOnLimt}}", "did you mean 'DenyOnLimit'?"},
      {"qoses: {a: {max_wall: '1:2:3:4'}}", "max_wall: '1:2:3:4' is not a time"},
      {"qoses: {a: {grp_tres: {cpus: 4}}}", "did you mean 'cpu'?"},
      {"qoses: {a: {grp_tres: [cpu=1, cpu=2]}}", "cpu has two values"},
      {"qoses: {a: {grp_tres: \"cpu=1\\nadd\"}}", "is not a resource with its amount"},
      {"qoses: {a: {preempt: b}, b: {preempt: a}}", "preempt: leads back to a"},
      {"qoses: {a: {ensure: gone}}", "ensure: must be present or absent"},
      {"accounts: {a: {parent_name: b}, b: {parent_name: a}}", "parent_name: leads back to a"},
      {"accounts: {a: {parent_name: a}}", "parent_name: leads back to a"},
      {"accounts: {'a on linux': , 'A:linux': }", "account a on linux is declared twice"},
      {"accounts: {'a on linx': }", "no cluster 'linx'; did you mean 'linux'?"},
      {"accounts: {'a at linux': }", "'a at linux' is not a name"},
      {"accounts: {a: {qos: [nromal]}}", "no qos 'nromal'; did you mean 'normal'?"},
      {"accounts: {a: {ensure: absent}, b: {parent_name: a}}", "declares no account 'a'"},
      {"users: {alice: }", "account: is missing"},
      {"users: {alice under physics: }", "declares no account 'physics'"},
      {"users: {alice under root: {default_account: b}}", "no entry 'alice under b'"},
      {"users: {alice under root: {admin_level: God}}", "is not one of None, Operator"},
      {"users: {'a:root': {admin_level: None}, 'a:root:linux': {admin_level: Operator}}",
       "another entry of a gives 'None'"},
      {"licenses: {m@s: }", "count: is missing"},
      {"licenses: {m@s for linux: {percent_allowed: 5}}", "declares no license 'm@s'"},
      {"licenses: {m@s: {count: 5, percent_allowed: 101}}", "more than 100"},
      {"federations: {f: {clusters: [linux, other]}}", "declares no cluster 'other'"},
      {"federations: {f: {clusters: linux}, g: {clusters: linux}}", "has another federation"},
      {"reservations: {r: {users: root, nodes: ALL, duration: 5}}", "start_time: is missing"},
      {"reservations: {r: {users: root, nodes: ALL, start_time: now}}", "either this or end_time"},
      {"reservations: {r: {users: root, nodes: ALL, start_time: soon, duration: 5}}",
       "'soon' is not a time"},
      {"reservations: {r: {users: root, nodes: ALL, start_time: 2030-02-01, end_time: 2030-01-01}}",
       "leaves the reservation no time"},
      {"reservations: {r: {nodes: ALL, start_time: now, duration: 5}}", "needs users, accounts"},
      {"reservations: {r: {users: root, start_time: now, duration: 5}}", "needs nodes"},
      {"reservations: {r: {accounts: x, nodes: ALL, start_time: now, duration: 5}}",
       "declares no account 'x'"},
      {"reservations: {r: {users: u, nodes: ALL, start_time: now, duration: 5, timezone: /etc/x}}",
       "is not a time zone"},
  };
  for (const auto& [line, cause] : cases) {
    CAPTURE(line);
    const std::string refusal =
        config::Refusal(absl::StrCat("accounting:\n  clusters: {linux: }\n  ", line, "\n"));
    CHECK(refusal.starts_with("c.yaml:3: "));
    CHECK_CONTAINS(refusal, cause);
  }
}

TEST_CASE("References across sections are followed") {
  CHECK_CONTAINS(config::Refusal("accounting: {accounts: {physics: }}\n"
                                 "users:\n  - {name: alice, accounts: [physic]}\n"),
                 "c.yaml:3: accounts: `accounting` declares no account 'physic'; did you mean");
  const auto reserving = [](const char* what) {
    return absl::StrCat(config::kSmallFile, "accounting:\n  reservations:\n",
                        "    r: {users: root, start_time: now, duration: 5, ", what, "}\n");
  };
  CHECK(config::Accepted(reserving("nodes: 'Cpu-[1-100]', partition_name: cpu")).notes.empty());
  CHECK_CONTAINS(config::Refusal(reserving("nodes: 'Cpu-[99-101]'")),
                 "c.yaml:17: nodes: there is no node 'Cpu-101'");
  const std::string foreign = reserving("nodes: ALL, partition_name: cpv");
  CHECK_CONTAINS(config::Accepted(foreign).notes.at(0), "partition 'cpv', which slurm.conf must");
  CHECK_CONTAINS(config::Refusal(foreign + "slurm: {manage_slurm_conf: true}\n"),
                 "c.yaml:17: partition_name: there is no partition 'cpv'");
}

TEST_CASE("Each of Puppet's titles names the same association") {
  const std::string entry =
      GENERATE("alice under physics on linux partition gpu: ", "'Alice:physics:linux:gpu': ",
               "alice: {account: physics, cluster: linux, partition: gpu}",
               "any title at all: {user: alice, account: physics, partition: gpu}");
  const Declaration declared =
      Declare(SiteOf("accounting:\n  clusters: {linux: }\n  accounts: {physics on linux: }\n"
                     "  users:\n    " +
                     entry + "\n"),
              "linux", absl::Now());
  CAPTURE(entry);
  CHECK(declared.entries.contains({Kind::kUser, "linux", "alice", "physics", "gpu"}));
}

TEST_CASE("Now keeps its meaning until the reservation's start is edited") {
  const std::string file =
      "accounting: {reservations: {r: {users: root, nodes: ALL, start_time: now, duration: 5}}}";
  v1::Site stored = SiteOf(file);
  CHECK(!stored.accounting().reservations(0).declared_at().empty());
  stored.mutable_accounting()->mutable_reservations(0)->set_declared_at("2020-01-01T00:00:00Z");
  const auto anchor = [&](const std::string& from, const std::string& to) {
    return SiteOf(config::Replaced(file, from, to), stored)
        .accounting()
        .reservations(0)
        .declared_at();
  };
  CHECK(anchor("duration: 5", "duration: 9") == "2020-01-01T00:00:00Z");
  CHECK(anchor("now", "now+1") > "2021");
  CHECK(anchor("now", "2030-01-01").empty());
  // As in an exported file.
  CHECK(anchor("now", "now+1, declared_at: '2020-01-01T00:00:00Z'") > "2021");
  CHECK(anchor("now", "now, declared_at: '2019-01-01T00:00:00Z'") == "2020-01-01T00:00:00Z");
}

TEST_CASE("A limit that is no longer declared is said to stay") {
  const config::Declared declared = testing::Must(
      config::ReadClusterFile("c.yaml", "accounting: {accounts: {a: }}", {},
                              {.site = SiteOf("accounting: {accounts: {a: {max_jobs: 4}}}")}));
  CHECK_CONTAINS(declared.notes.at(0), "left in Slurm: max_jobs of account a");
}

}  // namespace
}  // namespace mgmt::slurm::accounting
