#include "providers/slurm/accounting/schedule.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/civil_time.h"
#include "base/text.h"
#include "providers/slurm/accounting/properties.h"

namespace mgmt::slurm::accounting {
namespace {

// Of "+90minutes". A bare number is seconds.
std::optional<absl::Duration> ParseOffset(absl::string_view text) {
  if (text.empty()) return absl::ZeroDuration();
  if (!absl::ConsumePrefix(&text, "+")) return std::nullopt;
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  int count = 0;
  if (!absl::SimpleAtoi(text.substr(0, digits), &count)) return std::nullopt;
  const absl::string_view unit = absl::StripSuffix(text.substr(digits), "s");
  constexpr std::pair<const char*, int64_t> kUnits[] = {
      {"", 1}, {"second", 1}, {"minute", 60}, {"hour", 3600}, {"day", 86400}, {"week", 604800}};
  for (const auto& [name, seconds] : kUnits) {
    if (unit == name) return absl::Seconds(count * seconds);
  }
  return std::nullopt;
}

// A time of day is its next occurrence from `earliest` on.
std::optional<absl::Time> ParseMoment(const std::string& given, absl::Time earliest,
                                      Schedule& schedule) {
  absl::Time time;
  for (const char* format : {"%E4Y-%m-%dT%H:%M:%S", "%E4Y-%m-%dT%H:%M", "%E4Y-%m-%d"}) {
    if (absl::ascii_isdigit(given[0]) &&
        absl::ParseTime(format, given, schedule.zone, &time, nullptr)) {
      return time;
    }
  }
  schedule.anchored = true;
  const std::string text = absl::AsciiStrToLower(given);
  if (text.starts_with("now")) {
    const std::optional<absl::Duration> offset = ParseOffset(text.substr(3));
    return offset ? std::optional(schedule.declared_at + *offset) : std::nullopt;
  }
  if (text == "today" || text == "tomorrow") {
    const absl::CivilDay day = absl::ToCivilDay(schedule.declared_at, schedule.zone);
    return absl::FromCivil(day + (text == "today" ? 0 : 1), schedule.zone);
  }
  for (const char* format : {"%H:%M:%S", "%H:%M"}) {
    if (!absl::ascii_isdigit(text[0]) || !absl::ParseTime(format, text, &time, nullptr)) continue;
    const absl::CivilSecond that_day =
        absl::CivilSecond(absl::ToCivilDay(earliest, schedule.zone)) + absl::ToUnixSeconds(time);
    time = absl::FromCivil(that_day, schedule.zone);
    return time >= earliest ? time : absl::FromCivil(that_day + 86400, schedule.zone);
  }
  return std::nullopt;
}

bool LoadZone(const std::string& name, absl::TimeZone& zone) {
  zone = absl::LocalTimeZone();
  if (name.empty()) return true;
  const bool is_plain = absl::ascii_isalpha(name[0]) && std::ranges::all_of(name, [](char letter) {
                          return absl::ascii_isalnum(letter) || absl::StrContains("/_+-", letter);
                        });
  return is_plain && absl::LoadTimeZone(name, &zone);
}

}  // namespace

Window Schedule::EndingAfter(absl::Time time) const {
  if (recurs.empty() || first.end > time) return first;
  const int64_t period = recurs == "HOURLY" ? 3600 : recurs == "WEEKLY" ? 7 * 86400 : 86400;
  // Days follow the clock on the wall, as in Slurm.
  const auto shifted = [&](absl::Time from, int64_t count) {
    return recurs == "HOURLY"
               ? from + absl::Seconds(count * period)
               : absl::FromCivil(absl::ToCivilSecond(from, zone) + count * period, zone);
  };
  for (int64_t count = std::max<int64_t>(1, absl::ToInt64Seconds(time - first.end) / period);;
       ++count) {
    const Window window{shifted(first.start, count), shifted(first.end, count)};
    const absl::Weekday day = absl::GetWeekday(absl::ToCivilDay(window.start, zone));
    const bool weekend = day == absl::Weekday::saturday || day == absl::Weekday::sunday;
    if (window.end > time && recurs != (weekend ? "WEEKDAY" : "WEEKEND")) return window;
  }
}

Schedule ReadSchedule(const v1::AccountingReservation& reservation,
                      const std::set<std::string>& flags, absl::Time now,
                      const std::function<void(const std::string&, const std::string&)>& refuse) {
  const auto is_not = [&](const char* key, const std::string& text, const char* what) {
    refuse(key, absl::StrCat("'", OneLine(text, 80), "' is not ", what));
  };
  Schedule schedule{.floats = flags.contains("TIME_FLOAT"),
                    .declared_at = absl::FromUnixSeconds(absl::ToUnixSeconds(now))};
  for (const std::string& flag : flags) {
    if (flag.starts_with("PURGE_COMP") || flag == "USER_DELETE") schedule.perishable = true;
    if (flag == "HOURLY" || flag == "DAILY" || flag.starts_with("WEEK")) {
      if (!schedule.recurs.empty()) refuse("flags", "has both " + schedule.recurs + " and " + flag);
      schedule.recurs = flag;
    }
  }
  schedule.anchored = schedule.perishable;
  if (!LoadZone(reservation.timezone(), schedule.zone)) {
    is_not("timezone", reservation.timezone(), "a time zone such as Europe/Paris");
  }
  if (!reservation.declared_at().empty() &&
      !absl::ParseTime(absl::RFC3339_sec, reservation.declared_at(), &schedule.declared_at,
                       nullptr)) {
    is_not("declared_at", reservation.declared_at(), "a time such as 2030-01-31T08:00:00Z");
  }
  const auto moment = [&](const char* key, const std::string& text, absl::Time earliest) {
    const std::optional<absl::Time> time = ParseMoment(text, earliest, schedule);
    if (!time) is_not(key, text, "a time such as 2030-01-31T08:00, 08:00, tomorrow or now+2hours");
    return time;
  };
  if (reservation.start_time().empty()) {
    refuse("start_time", "is missing");
    return schedule;
  }
  const auto start = moment("start_time", reservation.start_time(), schedule.declared_at);
  if (!start) return schedule;
  schedule.first = {*start, absl::InfiniteFuture()};
  const bool has_end = !reservation.end_time().empty();
  if (has_end == !reservation.duration().empty()) {
    refuse("duration", "a reservation needs either this or end_time");
  } else if (has_end) {
    const auto end = moment("end_time", reservation.end_time(), *start + absl::Seconds(1));
    schedule.first.end = end.value_or(schedule.first.end);
  } else if (const std::optional<int64_t> seconds = ParseSpan(reservation.duration())) {
    schedule.first.end = *start + absl::Minutes((*seconds + 59) / 60);
  } else if (!absl::EqualsIgnoreCase(reservation.duration(), "unlimited") &&
             !absl::EqualsIgnoreCase(reservation.duration(), "infinite")) {
    is_not("duration", reservation.duration(), "minutes, a time such as 2-00:00:00, or UNLIMITED");
  } else if (!schedule.recurs.empty()) {
    refuse("duration", "cannot be unlimited in a reservation that recurs");
  }
  if (schedule.first.end <= *start) {
    refuse(has_end ? "end_time" : "duration", "leaves the reservation no time");
  }
  if (schedule.floats && (has_end || !schedule.recurs.empty() ||
                          !absl::StartsWithIgnoreCase(reservation.start_time(), "now"))) {
    refuse("flags",
           "TIME_FLOAT needs a start_time such as now+1hour, a duration and no recurrence");
  }
  return schedule;
}

}  // namespace mgmt::slurm::accounting
