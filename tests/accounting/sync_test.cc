#include <pwd.h>
#include <signal.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "daemon/config/cluster_file.h"
#include "tests/accounting/accounted_slurm.h"

namespace mgmt::slurm::accounting {
namespace {

// Every property of every kind that slurmdbd keeps.
constexpr char kEverything[] = R"(
accounting:
  clusters: {test: {features: [b, A]}}
  federations: {world: {clusters: test}}
  qoses:
    low: {description: "=Two\nlines | it's \"x\", a=b \\"}
    High:
      flags: [nodecay, DenyOnLimit]
      grace_time: 300
      grp_jobs: 1
      grp_jobs_accrue: 2
      grp_submit_jobs: 3
      grp_tres: {mem: 1.5G, cpu: 4, gres/gpu: 2}
      grp_tres_mins: {cpu: 2048000}
      grp_tres_run_mins: cpu=5
      grp_wall: 90
      max_jobs_per_account: 6
      max_jobs_per_user: 7
      max_submit_jobs_per_account: 8
      max_submit_jobs_per_user: 9
      max_tres_mins: {cpu: 10}
      max_tres_per_account: {node: 11}
      max_tres_per_job: {node: 12}
      max_tres_per_node: {mem: 2048}
      max_tres_per_user: {node: 13}
      max_tres_run_mins_per_account: {cpu: 14}
      max_tres_run_mins_per_user: {cpu: 15}
      max_wall: '48:00:30'
      min_prio_threshold: 16
      min_tres_per_job: {cpu: 1}
      preempt: [normal, low]
      preempt_exempt_time: '01:30'
      preempt_mode: requeue
      priority: 17
      usage_factor: 0.50
      usage_threshold: 0.25
  accounts:
    science on test: {description: "A|b, c=d: #e 'f'\nUser - g", organization: Lab, qos: [normal, high]}
    physics:
      parent_name: science
      default_qos: high
      fairshare: parent
      grp_jobs: 1
      grp_jobs_accrue: 2
      grp_submit_jobs: 3
      grp_tres: {'gres/gpu:h100': 4}
      grp_tres_mins: {cpu: 5}
      grp_tres_run_mins: {cpu: 6}
      grp_wall: 1-2
      max_jobs: 7
      max_jobs_accrue: 8
      max_submit_jobs: 9
      max_tres_mins_per_job: {cpu: 10}
      max_tres_per_job: {cpu: 11}
      max_tres_per_node: {cpu: 12}
      max_wall_duration_per_job: '12:00:00'
      priority: 13
  users:
    alice under physics on test: {max_jobs: 3, default_account: science}
    alice under physics partition work: {max_jobs: 4}
    alice under science: {admin_level: operator, coordinator: true}
    bob: {account: physics, fairshare: 20, qos: low, default_qos: low}
  licenses:
    matlab@flex: {count: 100, server_type: flexlm, description: 'MATLAB | site'}
    matlab@flex for test: {percent_allowed: 40}
)";

constexpr char kUserRows[] = "assoc WOPLimits format=Account,User,Partition,MaxJobs";

TEST_CASE("Every list goes from none to some and back, and drift is undone", "[lists]") {
  const AccountedSlurm rig;
  const Lines planned = LinesOf(rig.Plan(kEverything));
  CHECK(rig.List("account format=Account") == Lines{"root"});
  CHECK(planned.size() == 12);
  CHECK(rig.Sync(kEverything) == planned);

  CHECK(rig.List("cluster format=Cluster,Federation") == Lines{"test|world"});
  CHECK(rig.List("qos high format=Flags,GraceTime,GrpTRES,MaxWall,Preempt,UsageFactor,MaxJobsPU") ==
        Lines{"DenyOnLimit,NoDecay|00:05:00|cpu=4,gres/gpu=2,mem=1.50G|2-00:01:00|low,normal|"
              "0.500000|7"});
  CHECK(rig.List("qos low format=Description") == Lines{"=two lines | it`s `x`, a=b /"});
  CHECK(rig.List("account science format=Description") == Lines{"a|b, c=d: #e `f` user - g"});
  CHECK(rig.List(kUserRows) == Lines{"physics|alice|work|4", "physics|alice||3", "physics|bob||",
                                     "physics|||7", "root|root||", "root|||", "science|alice||",
                                     "science|||"});
  CHECK(rig.List("user alice format=DefaultAccount,AdminLevel") == Lines{"science|Operator"});
  CHECK(testing::Eventually([&] {
    return absl::StrContains(rig.Run("scontrol show licenses matlab@flex"), "Total=40");
  }));

  const Lines transactions = rig.List("transactions");
  CHECK(rig.Sync(kEverything).empty());
  CHECK(rig.List("transactions") == transactions);

  rig.Run("sacctmgr -i modify qos high set GrpTRES=node=3 Flags+=NoReserve");
  rig.Run("sacctmgr -i modify user alice where account=physics set MaxJobs=99 GrpJobs=5");
  rig.Run("sacctmgr -i modify account physics set Parent=root");
  rig.Run("sacctmgr -i add account stray Description=a|b\nhigh|c");
  CHECK(rig.Sync(kEverything) == Lines{"update qos high: flags grp_tres",
                                       "update account physics: parent_name",
                                       "update user alice under physics: max_jobs",
                                       "update user alice under physics partition work: max_jobs"});
  CHECK(rig.List("assoc WOPLimits user=alice account=physics format=Partition,MaxJobs,GrpJobs") ==
        Lines{"work|4|5", "|3|5"});

  v1::ClusterFile imported;
  *imported.mutable_accounting() = testing::Must(Import(rig.commands));
  CHECK(imported.accounting().accounts_size() == 3);
  imported.mutable_accounting()->set_prune(true);
  CHECK(LinesOf(rig.Plan(testing::Must(config::CheckEditedFile(imported, {}, {})).site)).empty());

  // Without its properties, each entry is as a new one.
  constexpr char kBare[] = R"(
accounting:
  prune: true
  qoses: {low: , high: }
  accounts: {physics: }
  users: {alice under physics: }
  licenses: {matlab@flex: {count: 5}}
)";
  CHECK(rig.Sync(kBare) == Lines{"update license matlab@flex: count"});
  CHECK(rig.Prune(kBare).back() == "remove federation world");
  CHECK(LinesOf(rig.Plan(kBare)).empty());
  const Lines qos =
      rig.List("qos low,high format=Flags,GrpTRES,MaxWall,Preempt,PreemptMode,Priority");
  CHECK(qos == Lines(2, "||||cluster|0"));
  CHECK(rig.List(kUserRows) == Lines{"physics|alice||", "physics|||", "root|root||", "root|||"});
  CHECK(rig.List("user WithCoord alice format=DefaultAccount,AdminLevel,Coordinators") ==
        Lines{"physics|None|"});

  rig.Prune("accounting: {prune: true}");
  CHECK(testing::Must(Import(rig.commands)).ShortDebugString() == "clusters { key: \"test\" }");
  CHECK(rig.List("account format=Account") == Lines{"root"});
  CHECK(rig.List("user format=User") == Lines{"root"});
}

TEST_CASE("Pruning spares jobs, their history and other clusters", "[history]") {
  AccountedSlurm rig;
  rig.BootNode();
  const std::string me = getpwuid(geteuid())->pw_name;
  const std::string file = absl::StrCat(R"(
accounting:
  qoses: {done: , held: }
  accounts: {old: {qos: done}, busy: {qos: held}, spare: }
  users: {)",
                                        me, " under old: , ", me, " under busy: }\n");
  rig.Sync(file);
  // Newer versions tell slurmctld a moment later.
  REQUIRE(testing::Eventually([&] {
    return rig.commands.Run({.argv = {"sbatch", "--test-only", "-Abusy", "--wrap=true"}}).ok();
  }));
  const uint32_t ended = rig.slurm.Submit("true", {"--account=old", "--qos=done", "--nodelist=n1"});
  const uint32_t held = rig.slurm.Submit("true", {"--account=busy", "--qos=held", "--hold"});
  const auto history = [&] {
    return rig.Run(absl::StrCat("sacct -nPX --format=User,Account,QOS,State --jobs=", ended));
  };
  const std::string record = me + "|old|done|COMPLETED\n";
  REQUIRE(testing::Eventually([&] { return history() == record; }, absl::Minutes(2)));

  constexpr char kNothing[] = "accounting: {prune: true}";
  const AccountingSynced plan = rig.Plan(kNothing);
  CHECK(LinesOf(plan) == Lines{"remove qos done", "remove account old", "remove account spare",
                               "remove user " + me + " under old"});
  CHECK_CONTAINS(absl::StrJoin(plan.notes, "\n"), "account busy is not removed: it has jobs");
  const AccountingSynced bare = rig.Plan("accounting: {prune: true, accounts: {busy: }}");
  CHECK(LinesOf(bare) == LinesOf(plan));
  CHECK_CONTAINS(absl::StrJoin(bare.notes, "\n"),
                 "qos of account busy is not removed: it has jobs");
  // An account stays with a member whose removal was not agreed to.
  rig.Try(SiteOf(kNothing), false, {plan.changes.at(1), plan.changes.at(2)});
  CHECK(rig.List("account format=Account") == Lines{"busy", "old", "root"});
  rig.Prune(kNothing);
  CHECK(rig.List("account format=Account") == Lines{"busy", "root"});
  CHECK(history() == record);
  CHECK(rig.Run(absl::StrCat("squeue -h -o %a,%q,%T -j ", held)) == "busy,held,PENDING\n");
  rig.Sync(file);
  CHECK(history() == record);

  rig.Sync(R"(
accounting:
  clusters: {other: }
  qoses: {theirs: }
  accounts: {spare on other: {qos: theirs}}
  users: {carol under spare on other: }
)");
  constexpr char kRuthless[] = R"(
accounting:
  prune: true
  clusters: {other: {ensure: absent}}
  qoses: {normal: {ensure: absent}, theirs: {ensure: absent}}
  accounts: {root: {ensure: absent}, spare on other: {ensure: absent}}
)";
  CHECK(rig.Prune(kRuthless) ==
        Lines{"remove user " + me + " under old", "remove account old", "remove account spare"});
  CHECK(rig.List("assoc cluster=other format=Account,User,QOS") ==
        Lines{"root|root|normal", "root||normal", "spare|carol|theirs", "spare||theirs"});
  CHECK(rig.List("qos format=Name") == Lines{"done", "held", "normal", "theirs"});
  CHECK(history() == record);
}

TEST_CASE("A removal takes nothing along that has a like name", "[history]") {
  const AccountedSlurm rig;
  rig.Sync(R"(
accounting:
  clusters: {other: }
  accounts: {ml-ops: , ml_ops: , work: , far-off on other: , far_off: , both: , both on other: }
  users: {a.b under ml-ops: , a_b under ml-ops: , c under ml-ops partition work: , d under both: ,
          d under both on other: }
)");
  // What went along would be made again if it were declared, so here it is not.
  rig.Prune(R"(
accounting:
  accounts: {ml_ops: {ensure: absent}, work: {ensure: absent}, far_off: {ensure: absent},
             both: {ensure: absent}}
  users: {a_b under ml-ops: {ensure: absent}, d under both: {ensure: absent}}
)");
  const Lines left = rig.List("assoc format=Cluster,Account,User,Partition");
  for (const char* row :
       {"test|ml-ops|a.b|", "test|ml-ops|c|work", "other|far-off||", "other|both|d|"}) {
    CAPTURE(row);
    CHECK(std::ranges::count(left, row) == 1);
  }
  CHECK(rig.List("assoc cluster=test account=both").empty());
}

TEST_CASE("One bad entry is named and stops only itself") {
  AccountedSlurm rig(AccountedSlurm::Start::kSlurmdbd);
  const std::string file = R"(
accounting:
  clusters: {test: }
  qoses: {gpu: {priority: 5, grp_tres: {gres/gpu: 8}}}
  accounts: {a: {qos: gpu, default_qos: gpu}, b: {grp_tres: {gres/fpga: 1}}}
  users: {u1 under a: {default_qos: gpu}, u2 under a: , u3 under b: }
)";
  testing::Must(CreatePrerequisites(rig.commands, SiteOf(file).accounting()));
  CHECK(rig.List("qos gpu format=Name,Priority") == Lines{"gpu|5"});
  CHECK(rig.List("account format=Account") == Lines{"root"});
  testing::Must(rig.slurm.RestartSlurmctld());

  const Failure failure = rig.Refusal(file);
  CHECK(failure.kind == Failure::Kind::kInvalid);
  CHECK(failure.message ==
        "account b was not made: grp_tres names gres/fpga, which is not among Slurm's "
        "AccountingStorageTRES; user u3 under b was not made: there is no account b");
  CHECK(rig.List("user format=User") == Lines{"root", "u1", "u2"});

  // Neither the account nor its member can move to another QOS alone.
  rig.Sync(
      "accounting: {accounts: {a: {qos: normal, default_qos: normal}}, "
      "users: {u1 under a: {default_qos: normal}}}");
  CHECK(rig.List("assoc account=a format=QOS,DefaultQOS") == Lines(3, "normal|normal"));

  // Newer versions still file the member of a moved account's child under the old parent.
  const auto moving = [](const char* accounts) {
    return absl::StrCat("accounting: {accounts: {leaf: {parent_name: mid}, ", accounts,
                        "}, users: {u4 under leaf: }}");
  };
  rig.Sync(moving("top: , mid: {parent_name: top}"));
  const Lines member = rig.List("assoc user=u4 format=ID,Account");
  const Lines moved = rig.Prune(moving("top: {ensure: absent}, mid: {parent_name: root}"));
  CHECK(moved.front() == "update account mid: parent_name");
  CHECK(rig.List("assoc user=u4 format=ID,Account") == member);

  rig.SignalSlurmdbd(SIGKILL);
  const Failure silent = rig.Refusal(file);
  CHECK(silent.kind == Failure::Kind::kUnavailable);
  CHECK_CONTAINS(silent.message, "slurmdbd does not answer");
  CHECK(rig.Sync("users: [{name: alice}]").empty());
}

}  // namespace
}  // namespace mgmt::slurm::accounting
