#include <pwd.h>
#include <unistd.h>

#include "absl/time/clock.h"
#include "providers/slurm/accounting/differences.h"
#include "tests/accounting/accounted_slurm.h"

namespace mgmt::slurm::accounting {
namespace {

// January 7, 2030 is a Monday.
absl::Time InJanuary(int day, int hour, int minute = 0) {
  return absl::FromCivil(absl::CivilMinute(2030, 1, day, hour, minute), absl::UTCTimeZone());
}

// The times that would be written for a reservation that was declared on that Monday at 07:00.
std::string TimesAt(const std::string& keys, absl::Time now, std::optional<Window> live = {}) {
  const Declaration declared =
      Declare(SiteOf("accounting: {reservations: {r: {users: root, nodes: n1, timezone: UTC, "
                     "declared_at: '2030-01-07T07:00:00Z', " +
                     keys + "}}}"),
              "test", now);
  Entries entries;
  if (live) {
    entries = declared.entries;
    entries.begin()->second["start_time"] = absl::StrCat(absl::ToUnixSeconds(live->start));
    entries.begin()->second["end_time"] = absl::StrCat(absl::ToUnixSeconds(live->end));
  }
  std::vector<Step> steps = StepsFor(declared, entries, now);
  return steps.empty() ? "none" : steps[0].values["start_time"] + " " + steps[0].values["end_time"];
}

TEST_CASE("A reservation that has had its time is not made again") {
  const std::string once = "start_time: now, duration: '02:00:00'";
  CHECK(TimesAt(once, InJanuary(7, 7, 1)) == "2030-01-07T07:00:00 2030-01-07T09:00:00");
  CHECK(TimesAt(once, InJanuary(7, 8)) == "now 2030-01-07T09:00:00");
  CHECK(TimesAt(once, InJanuary(7, 8), {{InJanuary(7, 7, 30), InJanuary(7, 9)}}) == "none");
  CHECK(TimesAt(once, InJanuary(7, 8), {{InJanuary(7, 7), InJanuary(7, 10)}}) ==
        " 2030-01-07T09:00:00");
  CHECK(TimesAt(once, InJanuary(7, 9)) == "none");
  CHECK(TimesAt(once + ", flags: PURGE_COMP", InJanuary(7, 7)) != "none");
  CHECK(TimesAt(once + ", flags: PURGE_COMP", InJanuary(7, 8)) == "none");
  CHECK(TimesAt("start_time: '23:00', end_time: '01:00'", InJanuary(7, 8)) ==
        "2030-01-07T23:00:00 2030-01-08T01:00:00");
}

TEST_CASE("A reservation that Slurm has moved on is left alone") {
  const std::string working = "start_time: '08:00', duration: 60, flags: WEEKDAY";
  const Window next_monday{InJanuary(14, 8), InJanuary(14, 9)};
  CHECK(TimesAt(working, InJanuary(12, 12), next_monday) == "none");
  CHECK(TimesAt(working, InJanuary(14, 8, 30), next_monday) == "none");
  CHECK(TimesAt(working, InJanuary(14, 9, 1), next_monday) == "none");
  CHECK(TimesAt(working, InJanuary(12, 12), {{InJanuary(14, 10), InJanuary(14, 11)}}) ==
        "2030-01-14T08:00:00 2030-01-14T09:00:00");
  // Made in the middle of Friday's hour, it starts on Monday, and stays so.
  CHECK(TimesAt(working, InJanuary(11, 8, 30)) == "2030-01-14T08:00:00 2030-01-14T09:00:00");
  CHECK(TimesAt(working, InJanuary(11, 8, 40), next_monday) == "none");
}

TEST_CASE("Reservations are made, mended, imported and pruned, without any slurmdbd") {
  const AccountedSlurm rig(AccountedSlurm::Start::kSlurmctld);
  const std::string me = getpwuid(geteuid())->pw_name;
  const v1::Site site = SiteOf(R"(
accounting:
  reservations:
    maint: {start_time: now, duration: '02:00:00', nodes: ALL, flags: [maint, ignore_jobs],
            users: [)" + me + R"(]}
    nightly: {start_time: 2020-01-01T22:00, end_time: 2020-01-01T23:30, timezone: UTC, users: root,
              nodes: 'n3,n2', flags: [DAILY, OVERLAP]}
    ahead: {start_time: now+5hours, duration: 30, accounts: physics, node_cnt: 1, features: fast,
            partition_name: work, flags: [TIME_FLOAT, OVERLAP]}
    Solver: {start_time: now, duration: UNLIMITED, groups: root, licenses: {solver: 2},
             flags: LICENSE_ONLY}
    cores: {start_time: now+3days, duration: 1-0, users: root, tres: {cpu: 2}, flags: OVERLAP}
    past: {start_time: 2020-01-01, duration: 60, users: root, nodes: n1}
)");
  CHECK(rig.Plan(site).notes == Lines{"reservation past is over, and is not made again"});
  CHECK(rig.Sync(site).size() == 5);
  CHECK(rig.Sync(site).empty());
  const auto shown = [&](const std::string& name) {
    return rig.Run("env TZ=UTC scontrol -o show reservation " + name);
  };
  CHECK_CONTAINS(shown("maint"), "Duration=02:00:00 Nodes=n[1-4] ");
  CHECK_CONTAINS(shown("nightly"), "T23:30:00 Duration=01:30:00 Nodes=n[2-3] ");
  CHECK_CONTAINS(shown("Solver"), "Licenses=solver:2 ");

  rig.Run("scontrol update ReservationName=maint Duration=300 Flags=FLEX Accounts=other");
  rig.Run("scontrol update ReservationName=nightly Nodes=n4");
  rig.Run("scontrol delete ReservationName=Solver");
  CHECK(rig.Sync(site) == Lines{"create reservation Solver",
                                "update reservation maint: end_time flags",
                                "update reservation nightly: nodes"});
  CHECK(rig.Sync(site).empty());
  CHECK_CONTAINS(shown("maint"), "Accounts=other ");

  // Slurm would end a job at the declared time.
  const uint32_t job =
      rig.slurm.Submit("true", {"--reservation=maint", "--account=other", "--hold"});
  rig.Run("scontrol update ReservationName=maint Duration=300");
  CHECK(rig.Sync(site).empty());
  CHECK(rig.Plan(site).notes.at(0) ==
        "reservation maint keeps its later end for as long as it has jobs");
  rig.Run(absl::StrCat("scancel ", job));
  CHECK(rig.Sync(site) == Lines{"update reservation maint: end_time"});

  v1::Site imported;
  *imported.mutable_accounting() = testing::Must(Import(rig.commands));
  CHECK(imported.accounting().reservations_size() == 5);
  CHECK(LinesOf(rig.Plan(imported)).empty());

  const Failure refused = rig.Refusal(
      "accounting: {reservations: {big: {start_time: now, duration: 5, users: root, node_cnt: "
      "9}}}");
  CHECK(refused.kind == Failure::Kind::kInvalid);
  CHECK_CONTAINS(refused.message, "reservation big was not made: Error creating the reservation");

  const Failure lacking = rig.Refusal("accounting: {accounts: {physics: }}");
  CHECK(lacking.kind == Failure::Kind::kUnavailable);
  CHECK_CONTAINS(lacking.message, "Slurm has no slurmdbd");

  CHECK(rig.Sync("accounting: {prune: true}").empty());
  CHECK(rig.Prune("accounting: {prune: true}").size() == 5);
  CHECK_CONTAINS(rig.Run("scontrol show reservations"), "No reservations");
}

}  // namespace
}  // namespace mgmt::slurm::accounting
