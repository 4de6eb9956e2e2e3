// What the health checks need of the accounting database.
#include <unistd.h>

#include "providers/slurm/check_jobs.h"
#include "providers/slurm/reservations.h"
#include "tests/accounting/accounted_slurm.h"

namespace mgmt::slurm::accounting {
namespace {

constexpr char kOwnUserTest[] = "Slurm's user gets an association that no prune takes away";

TEST_CASE(kOwnUserTest) {
  // root always has one, so the test runs once more as someone else.
  if (geteuid() == 0) {
    Command again{.argv = {"unshare", "--map-user=1", "--map-group=1", "true"},
                  .timeout = absl::Minutes(10)};
    if (!RunChecked(again).ok()) {
      WARN("skipped: root needs a user namespace for this");
      return;
    }
    again.argv.back() = std::filesystem::read_symlink("/proc/self/exe");
    again.argv.push_back(kOwnUserTest);
    const Output output = testing::Must(Run(again));
    INFO(output.out << output.err);
    CHECK(output.exit_code == 0);
    return;
  }
  const AccountedSlurm cluster;
  testing::Must(Reserve(cluster.commands, {"mgmt-admit-a", {{"mgmt-admit-a", {"n1"}}}}));
  const std::string file = "accounting: {prune: true, accounts: {physics: {}}}";
  CHECK(cluster.Prune(file) == Lines{"create account physics"});
  const v1::AccountingSpec imported = testing::Must(Import(cluster.commands));
  CHECK((imported.users().empty() && imported.reservations().empty()));
  CHECK_CONTAINS(cluster.Run("scontrol show reservations"), "mgmt-admit-a");

  SubmitCheck request{.partition = "work"};
  request.check.set_run("a");
  request.check.add_nodes("n1");
  CHECK(testing::Must(SubmitCheckJob(cluster.commands, request)).job > 0);
}

}  // namespace
}  // namespace mgmt::slurm::accounting
