// How fast accounting follows the cluster file. MGMT_BENCH_USERS makes it smaller.
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tests/bench/report.h"
#include "tests/fixture/sandbox.h"

namespace mgmt::bench {
namespace {

constexpr int kUsersPerAccount = 10;
constexpr int kRepeatedApplies = 5;

// Timed by the shell that runs it inside the sandbox. The baseline takes minutes.
absl::Duration TimeAccounting(const testing::Sandbox& box, const std::string& script) {
  box.Write("timed.sh", absl::StrCat("start=${EPOCHREALTIME/.}\n{\n", script,
                                     "\n} >/dev/null\necho $((${EPOCHREALTIME/.} - start))\n"));
  const Output output = box.Exec({"bash", "-e", "timed.sh"}, absl::Hours(1));
  INFO(output.err);
  REQUIRE(output.exit_code == 0);
  return absl::Microseconds(std::stoll(output.out));
}

testing::SandboxOptions WithAccounting() { return {.flags = {"--accounting"}}; }

TEST_CASE("A thousand users are made at once, and the same file again writes nothing",
          "[accounting]") {
  const char* fewer = std::getenv("MGMT_BENCH_USERS");
  const int users = fewer ? std::stoi(fewer) : 1000;
  std::string account_lines;
  std::string user_lines;
  std::string one_by_one;
  // Every user has a limit of their own, so no two could share a command.
  for (int user = 0; user < users; ++user) {
    const int account = user / kUsersPerAccount;
    if (user % kUsersPerAccount == 0) {
      absl::StrAppendFormat(&account_lines, "    a%d: {fairshare: %d}\n", account, account + 1);
      absl::StrAppendFormat(&one_by_one, "sacctmgr -i add account a%d fairshare=%d\n", account,
                            account + 1);
    }
    absl::StrAppendFormat(&user_lines, "    u%d under a%d: {max_jobs: %d}\n", user, account, user);
    absl::StrAppendFormat(&one_by_one, "sacctmgr -i add user u%d account=a%d maxjobs=%d\n", user,
                          account, user);
  }
  const std::string listing = "sacctmgr -nP list assoc format=Account,User,Share,MaxJobs | sort";
  absl::Duration baseline;
  std::string expected;
  {
    const testing::Sandbox box(WithAccounting());
    baseline = TimeAccounting(box, one_by_one);
    expected = box.Shell(listing);
  }

  const testing::Sandbox box(WithAccounting());
  box.Write("accounting.yaml",
            absl::StrCat("accounting:\n  accounts:\n", account_lines, "  users:\n", user_lines));
  const absl::Duration first = TimeAccounting(box, "mgmt apply -f accounting.yaml");
  REQUIRE(box.Shell(listing) == expected);
  Report({.measure = absl::StrFormat("%d users in %d accounts, from empty", users,
                                     users / kUsersPerAccount),
          .figure = Show(first),
          .baseline = "one sacctmgr per entry: " + Show(baseline),
          .target = "a fifth of the baseline",
          .met = first <= baseline / 5});

  const std::string transactions = box.Shell("sacctmgr -nP list transactions | cksum");
  Samples again;
  for (int run = 0; run < kRepeatedApplies; ++run) {
    again.push_back(TimeAccounting(box, "mgmt apply -f accounting.yaml"));
  }
  REQUIRE(box.Shell("sacctmgr -nP list transactions | cksum") == transactions);
  ReportMedian("The same accounting again, with no write", again, absl::Milliseconds(500), "");
}

}  // namespace
}  // namespace mgmt::bench
