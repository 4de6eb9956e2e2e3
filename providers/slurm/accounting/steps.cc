// The part of differences.h that makes and changes.

#include <algorithm>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/hostlist.h"
#include "providers/slurm/accounting/differences.h"

namespace mgmt::slurm::accounting {
namespace {

// slurmctld takes a start that is up to ten minutes past.
constexpr absl::Duration kLateStart = absl::Minutes(5);
// To Slurm, unlimited is a year. It is renewed half-way.
constexpr absl::Duration kUnlimited = absl::Hours(365 * 24);
// A reservation of CPUs is rounded up to whole cores.
constexpr int64_t kMostThreads = 8;

int64_t NumberIn(absl::string_view text) {
  int64_t number = 0;
  return absl::SimpleAtoi(text, &number) ? number : 0;
}

std::string InUtc(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%S", time, absl::UTCTimeZone());
}

bool HasReservedTres(const std::string& wanted, const Entries& live, const Id& id) {
  const std::set<std::string> listed = ItemsOf(ValueOf(live, id, "tres"));
  return std::ranges::all_of(ItemsOf(wanted), [&](const std::string& item) {
    const std::string name = NameOfItem(item);
    const std::string amount = item.substr(name.size() + 1);
    if (name == "node") return ValueOf(live, id, "node_cnt") == amount;
    if (name.starts_with("license/")) {
      return ItemsOf(ValueOf(live, id, "licenses")).contains(item.substr(8));
    }
    const auto found = std::ranges::find(listed, name, NameOfItem);
    // Slurm does not report the others.
    if (found == listed.end()) return true;
    if (name != "cpu") return *found == item;
    const int64_t extra = NumberIn(found->substr(4)) - NumberIn(amount);
    return extra >= 0 && extra < kMostThreads;
  });
}

bool HasReservedNodes(const Values& declared, const Entries& live, const Id& id) {
  const std::string& wanted = declared.at("nodes");
  // With a count, the nodes are those to choose from.
  const bool chooses = declared.contains("node_cnt") || declared.contains("tres");
  if (wanted == "ALL") {
    return chooses || declared.contains("partition_name") || live.at(id).contains("all_nodes");
  }
  if (!chooses) return wanted == ValueOf(live, id, "nodes");
  const auto names = [](const std::string& hostlist) {
    const auto list = ExpandHostlist(hostlist).value_or(std::vector<std::string>());
    return std::set<std::string>(list.begin(), list.end());
  };
  return std::ranges::includes(names(wanted), names(ValueOf(live, id, "nodes")));
}

bool Holds(const Id& id, const Values& declared, const std::string& key, const Entries& live) {
  const std::string& wanted = declared.at(key);
  const std::string value = ValueOf(live, id, key);
  if (key == "coordinator" && (wanted == "ignored" || value == kInherited)) return true;
  if (id.kind == Kind::kCluster && key == "flags") return true;
  if (key == "fed_state" && value.empty()) {
    return !declared.contains("federation") || declared.at("federation").empty();
  }
  if (key == "nodes") return HasReservedNodes(declared, live, id);
  if (key == "tres") return HasReservedTres(wanted, live, id);
  return wanted == value;
}

// The times that a reservation lacks. `live` is null for one that is to be made.
Values TimesFor(const Schedule& schedule, const Values* live, absl::Time now) {
  Window has{absl::InfiniteFuture(), absl::InfiniteFuture()};
  if (live != nullptr) {
    has = {absl::FromUnixSeconds(NumberIn(live->at("start_time"))),
           absl::FromUnixSeconds(NumberIn(live->at("end_time")))};
  }
  Window window = schedule.EndingAfter(now);
  const bool unlimited = window.end == absl::InfiniteFuture();
  Values times;
  if (schedule.floats) {
    const absl::Duration ahead = window.start - schedule.declared_at;
    const absl::Duration length = unlimited ? kUnlimited : window.end - window.start;
    if (live != nullptr && absl::AbsDuration(has.start - now - ahead) < absl::Minutes(1) &&
        has.end - has.start == length) {
      return times;
    }
    return {{"start_time", absl::StrCat("now+", absl::ToInt64Seconds(ahead))},
            {"duration", absl::StrCat(absl::ToInt64Minutes(length))}};
  }
  if (!schedule.recurs.empty()) {
    // Slurm has yet to move it on.
    if (has.end <= now) return times;
    // One that is made late would recur at that time of day.
    const Window next = schedule.EndingAfter(window.end);
    const bool under_way = has.start <= now && (has.start == window.start || has.end == window.end);
    if (has.start == next.start || (window.start < now - kLateStart && !under_way)) window = next;
  }
  // Slurm moves the start of a running reservation whenever that is changed.
  if (has.start != window.start && (has.start > now || window.start > now)) {
    times["start_time"] = window.start < now - kLateStart ? "now" : InUtc(window.start);
  }
  const absl::Time from = std::max(now, window.start);
  if (!times.empty() || (unlimited ? has.end < from + kUnlimited / 2 : has.end != window.end)) {
    times["end_time"] = InUtc(unlimited ? from + kUnlimited : window.end);
  }
  return times;
}

}  // namespace

bool IsOver(const Schedule& schedule, bool exists, absl::Time now) {
  if (schedule.floats || !schedule.recurs.empty()) return false;
  const absl::Time began = std::max(schedule.first.start, schedule.declared_at);
  return schedule.first.end <= now ||
         (schedule.perishable && !exists && now > began + absl::Minutes(2));
}

bool CutsShort(const Step& step, const Entries& live, absl::Time now) {
  if (step.create || !step.values.contains("end_time")) return false;
  const auto has = [&](const char* key) {
    return absl::FromUnixSeconds(NumberIn(live.at(step.id).at(key)));
  };
  return has("start_time") <= now && step.values.at("end_time") < InUtc(has("end_time"));
}

std::vector<Step> StepsFor(const Declaration& declared, const Entries& live, absl::Time now) {
  // By kind, and then by depth. Of a user's associations, the default one comes first.
  std::map<std::pair<Kind, size_t>, std::vector<Step>> ranks;
  for (const auto& [id, values] : declared.entries) {
    const auto found = live.find(id);
    Step step{.id = id, .create = found == live.end()};
    for (const auto& [key, value] : values) {
      const bool lacks =
          step.create ? value != PropertyOf(id.kind, key).unset : !Holds(id, values, key, live);
      if (lacks) step.values[key] = value;
    }
    if (id.kind == Kind::kReservation) {
      const Schedule& schedule = declared.schedules.at(id);
      if (IsOver(schedule, !step.create, now)) continue;
      step.values.merge(TimesFor(schedule, step.create ? nullptr : &found->second, now));
    }
    if (!step.create && step.values.empty()) continue;
    size_t depth = 0;
    if (id.kind == Kind::kAccount) depth = AncestorsOf(declared.entries, id).size();
    if (id.kind == Kind::kUser)
      depth = ValueOf(declared.entries, id, "default_account") != id.under;
    ranks[{id.kind, depth}].push_back(std::move(step));
  }
  std::vector<Step> steps;
  for (auto& [rank, some] : ranks) std::ranges::move(some, std::back_inserter(steps));
  return steps;
}

}  // namespace mgmt::slurm::accounting
