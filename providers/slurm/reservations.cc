#include "providers/slurm/reservations.h"

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "base/hostlist.h"
#include "base/status.h"
#include "base/text.h"
#include "providers/slurm/check_jobs.h"
#include "providers/slurm/listings.h"

namespace mgmt::slurm {
namespace {

// MAINT lets it overlap any other, and also keeps out the jobs of those that have OVERLAP.
constexpr char kReservationFlags[] = "Flags=MAINT,OVERLAP,IGNORE_JOBS,STATIC_ALLOC,FLEX";
// Slurm's own "unlimited" is a year. Ours is renewed once half of it has passed.
constexpr absl::Duration kWithoutEnd = absl::Hours(24 * 3650);

bool IsInFamily(const std::string& name, const std::string& family) {
  return IsOurReservation(name) && (name == family || name.starts_with(family + "."));
}

std::string UtcSetting(absl::string_view key, absl::Time time) {
  return absl::StrCat(key, absl::FormatTime("=%Y-%m-%dT%H:%M:%S", time, absl::UTCTimeZone()));
}

absl::Status DeleteReservation(const Commands& commands, const std::string& name) {
  RETURN_IF_ERROR(CancelOwnJobs(commands, "--reservation=" + name));
  return commands.Run({.argv = {"scontrol", "delete", "ReservationName=" + name}}).status();
}

// `wanted` has only nodes that Slurm has, sorted. `present` may be null.
absl::Status WriteReservation(const Commands& commands, const SetReservations::Reservation& wanted,
                              const ListedReservation* present) {
  const absl::Time now = absl::Now();
  const bool begins_later = wanted.start > now;
  // Slurm does not move the start of one that has begun.
  if (present != nullptr && present->start <= now && begins_later) {
    RETURN_IF_ERROR(DeleteReservation(commands, wanted.name));
    present = nullptr;
  }
  const auto differ = [](absl::Time one, absl::Time other) {
    return absl::ToUnixSeconds(one) != absl::ToUnixSeconds(other);
  };
  const bool has_end = wanted.end != absl::InfiniteFuture();
  const bool sets_start =
      present == nullptr || (present->start > now && differ(present->start, wanted.start));
  const bool sets_end = sets_start || (has_end ? differ(present->end, wanted.end)
                                               : present->end < now + kWithoutEnd / 2);
  const std::string user = OwnUserName();
  if (!sets_end && present->nodes == wanted.nodes && present->users == user) {
    return absl::OkStatus();
  }
  const auto write = [&](const char* verb, bool with_times) {
    Command command{
        .argv = {"scontrol", verb, "ReservationName=" + wanted.name,
                 "Nodes=" + FoldHostlist(wanted.nodes), "Users=" + user, kReservationFlags},
        .env = {{"TZ", "UTC"}}};
    if (with_times && sets_start) {
      command.argv.push_back(begins_later ? UtcSetting("StartTime", wanted.start)
                                          : "StartTime=now");
    }
    if (with_times && sets_end) {
      command.argv.push_back(UtcSetting("EndTime", has_end ? wanted.end : now + kWithoutEnd));
    }
    return WithAssociation(commands, [&] { return commands.Run(command); }).status();
  };
  if (present != nullptr) return write("update", /*with_times=*/true);
  RETURN_IF_ERROR(write("create", /*with_times=*/true));
  // An update marks the nodes at once, which a creation leaves to a pass every 5 s.
  return begins_later ? absl::OkStatus() : write("update", /*with_times=*/false);
}

}  // namespace

bool IsOurReservation(absl::string_view name) {
  return absl::StartsWith(name, "mgmt-admit-") || absl::StartsWith(name, "mgmt-maintenance.");
}

absl::Status Reserve(const Commands& commands, const SetReservations& wanted) {
  for (const SetReservations::Reservation& one : wanted.reservations) {
    if (IsInFamily(one.name, wanted.family) && IsPlainWord(one.name)) continue;
    return absl::InvalidArgumentError(absl::StrCat("the reservation ", OneLine(one.name, 100),
                                                   " cannot be one of ", wanted.family));
  }
  if (!IsOurReservation(wanted.family + ".")) {
    return absl::InvalidArgumentError("the reservations " + wanted.family + " are not ours");
  }
  std::vector<SlurmNode> nodes;
  if (!wanted.reservations.empty()) {
    ASSIGN_OR_RETURN(nodes, ListNodes(commands));
  }
  ASSIGN_OR_RETURN(const auto present, ListReservations(commands));
  absl::Status status;
  std::set<std::string> kept;
  for (SetReservations::Reservation one : wanted.reservations) {
    std::erase_if(one.nodes, [&](const auto& name) { return FindNode(nodes, name) == nullptr; });
    std::ranges::sort(one.nodes);
    one.nodes.erase(std::unique(one.nodes.begin(), one.nodes.end()), one.nodes.end());
    if (one.nodes.empty() || one.end <= absl::Now()) continue;
    kept.insert(one.name);
    const auto found = present.find(one.name);
    const ListedReservation* old = found == present.end() ? nullptr : &found->second;
    status.Update(Annotate(WriteReservation(commands, one, old), "reservation " + one.name));
  }
  // A node that moves to another reservation leaves the old one only once it is in the new.
  RETURN_IF_ERROR(status);
  for (const auto& [name, reservation] : present) {
    if (!IsInFamily(name, wanted.family) || kept.contains(name)) continue;
    status.Update(Annotate(DeleteReservation(commands, name), "reservation " + name));
  }
  return status;
}

}  // namespace mgmt::slurm
