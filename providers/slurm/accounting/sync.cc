#include "providers/slurm/accounting/sync.h"

#include <pwd.h>

#include <algorithm>
#include <array>
#include <future>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "providers/slurm/accounting/differences.h"
#include "providers/slurm/accounting/writer.h"

namespace mgmt::slurm::accounting {
namespace {

using Change = AccountingSynced::Change;

// A round can open the way for the next: a QOS is made before it preempts.
constexpr int kMostRounds = 8;
constexpr int kFruitlessRounds = 2;
constexpr size_t kFaultsNamed = 3;
constexpr size_t kMostNotes = 20;
// Counted from the last user who appeared.
constexpr absl::Duration kUserPatience = absl::Seconds(10);

absl::Status NoSlurmdbd(const Commands& commands) {
  const bool is_fixed =
      std::ranges::count(commands.settings().fixed_lines(), "AccountingStorageType=") > 0;
  return absl::UnavailableError(absl::StrCat(
      "Slurm has no slurmdbd, which `accounting` and users' accounts need: ",
      is_fixed ? "the daemon's setting fixed_lines leaves out AccountingStorageType (a sandbox "
                 "needs `mgmt-sandbox up --accounting`)"
               : "declare one in the section `slurm`, or set AccountingStorageType in slurm.conf"));
}

bool HostKnows(const std::string& user) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> buffer{};
  getpwnam_r(user.c_str(), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr;
}

// One sync, from the first reading to the last.
class Session {
 public:
  Session(const Commands& commands, Declaration declared, bool with_database)
      : commands_(commands),
        declared_(std::move(declared)),
        with_database_(with_database),
        writer_(commands) {
    if (with_database) declared_.entries.try_emplace(ClusterId(declared_.local));
  }

  absl::Status Read() {
    std::future<absl::StatusOr<Entries>> reservations;
    std::set<std::string> clusters = {declared_.local};
    bool with_reservations = declared_.prune;
    for (const auto& [id, origin] : declared_.origins) {
      if (id.kind == Kind::kUser) clusters.insert(id.cluster);
      with_reservations |= id.kind == Kind::kReservation;
    }
    std::set<std::string> keys;
    for (const auto& [id, values] : declared_.entries) {
      for (const auto& [key, value] : values) keys.insert(key);
    }
    // They say which QOS must stay.
    if (declared_.purge_qos || !declared_.absent.empty()) keys.insert({"qos", "default_qos"});
    const Wanted wanted = [&](const std::string& key) {
      return declared_.prune || keys.contains(key);
    };
    if (with_reservations) {
      reservations = std::async(std::launch::async, [this] { return ReadReservations(commands_); });
    }
    live_ = {};
    if (with_database_) {
      ASSIGN_OR_RETURN(live_, ReadDatabase(commands_, clusters, wanted));
    }
    if (with_reservations) {
      ASSIGN_OR_RETURN(Entries entries, reservations.get());
      live_.entries.merge(entries);
      RETURN_IF_ERROR(SpareReservations());
    }
    return absl::OkStatus();
  }

  absl::Status Preview() {
    for (const Step& step : Steps()) {
      Record(step);
      if (const std::string fault = UnknownTresIn(step, live_); !fault.empty()) {
        notes_.push_back(Named(step.id) + ": " + fault);
      }
    }
    for (const auto& [id, schedule] : declared_.schedules) {
      if (IsOver(schedule, live_.entries.contains(id), absl::Now())) {
        notes_.push_back(Named(id) + " is over, and is not made again");
      }
    }
    ASSIGN_OR_RETURN(const Removals removals, Removable([](const Removal&) { return true; }));
    for (const Removal& removal : removals.possible) changes_.push_back(removal.change);
    notes_.insert(notes_.end(), removals.notes.begin(), removals.notes.end());
    return absl::OkStatus();
  }

  // With `before_removals`, it leaves what only an entry or a limit that is to go stands against.
  absl::Status Converge(bool before_removals) {
    std::vector<Step> steps = Steps();
    for (const Step& step : steps) Record(step);
    const std::set<std::string> strangers = AwaitPeople(steps);
    for (int round = 0, fruitless = 0;; ++round) {
      std::erase_if(steps, [&](const Step& step) {
        return step.id.kind == Kind::kUser && strangers.contains(step.id.name);
      });
      if (steps.empty()) break;
      if (round == kMostRounds || fruitless == kFruitlessRounds) {
        if (before_removals && AwaitsRemovals(steps)) break;
        return Fault(steps);
      }
      RETURN_IF_ERROR(writer_.Write(steps, live_));
      const Entries before = std::move(live_.entries);
      RETURN_IF_ERROR(Read());
      fruitless = live_.entries == before ? fruitless + 1 : 0;
      steps = Steps();
    }
    if (strangers.empty()) return absl::OkStatus();
    return absl::UnavailableError("the controller does not know the user " + *strangers.begin() +
                                  " yet, who gets the accounts once it does");
  }

  absl::Status Remove(const std::vector<Change>& consented) {
    std::set<std::pair<std::string, std::string>> names;
    for (const Change& change : consented) {
      if (change.action == "remove") names.emplace(change.kind, change.name);
    }
    const auto is_consented = [&](const Removal& removal) {
      return names.contains({removal.change.kind, removal.change.name});
    };
    // Planned first, since a federation is no longer this cluster's once that has left it.
    ASSIGN_OR_RETURN(const Removals planned, Removable(is_consented));
    for (const Removal& removal : planned.possible) {
      if (removal.resets.empty()) declared_.absent.insert(removal.id);
    }
    RETURN_IF_ERROR(Reset(planned.possible));
    // Deleting an account deletes all below it, so each stage sees what the last has left.
    for (const std::set<Kind>& stage :
         {std::set{Kind::kReservation, Kind::kUser, Kind::kShare}, std::set{Kind::kAccount},
          std::set{Kind::kLicense, Kind::kQos, Kind::kFederation}}) {
      ASSIGN_OR_RETURN(const Removals removals, Removable([&](const Removal& removal) {
                         return removal.resets.empty() && stage.contains(removal.id.kind) &&
                                is_consented(removal);
                       }));
      RETURN_IF_ERROR(Delete(removals.possible));
      notes_.insert(notes_.end(), removals.notes.begin(), removals.notes.end());
    }
    std::ranges::sort(notes_);
    notes_.erase(std::unique(notes_.begin(), notes_.end()), notes_.end());
    return Finish(/*before_removals=*/false);
  }

  // Leaves only the clusters and QOS that are missing, without what may have to wait for slurmctld.
  void KeepPrerequisites() {
    std::erase_if(declared_.entries, [&](const auto& entry) {
      return live_.entries.contains(entry.first) ||
             (entry.first.kind != Kind::kCluster && entry.first.kind != Kind::kQos);
    });
    for (auto& [id, values] : declared_.entries) {
      std::erase_if(values, [&, &entry = id](const auto& value) {
        return (entry.kind == Kind::kCluster && value.first != "flags") ||
               !UnknownTresIn({.id = entry, .values = {value}}, live_).empty();
      });
    }
  }

  AccountingSynced Result() && {
    if (notes_.size() > kMostNotes) {
      const size_t more = notes_.size() - kMostNotes;
      notes_.resize(kMostNotes);
      notes_.push_back(absl::StrCat("and ", more, " more notes on accounting"));
    }
    return {std::move(changes_), std::move(notes_)};
  }

 private:
  std::vector<Step> Steps() const {
    std::vector<Step> steps = StepsFor(declared_, live_.entries, absl::Now());
    for (Step& step : steps) {
      if (spared_.contains(step.id)) step.values.erase("end_time");
    }
    std::erase_if(steps, [](const Step& step) { return !step.create && step.values.empty(); });
    return steps;
  }

  absl::Status SpareReservations() {
    for (const Step& step : Steps()) {
      if (!CutsShort(step, live_.entries, absl::Now())) continue;
      ASSIGN_OR_RETURN(const Uses uses, ReadUses(commands_));
      if (!uses.reservations.contains(absl::AsciiStrToLower(step.id.name))) continue;
      spared_.insert(step.id);
      notes_.push_back(Named(step.id) + " keeps its later end for as long as it has jobs");
    }
    return absl::OkStatus();
  }

  std::string Named(const Id& id) const {
    return NounOf(id.kind) + " " + TitleOf(id, declared_.local);
  }

  static std::vector<std::string> KeysOf(const Step& step) {
    std::vector<std::string> keys;
    for (const auto& [key, value] : step.values) keys.push_back(key);
    return keys;
  }

  void Record(const Step& step) {
    changes_.push_back({step.create ? "create" : "update", NounOf(step.id.kind),
                        TitleOf(step.id, declared_.local),
                        step.create ? std::vector<std::string>() : KeysOf(step)});
  }

  // slurmctld looks a new user's uid up once, and refuses their jobs for an hour if it finds none.
  // Returns those whom the host still does not know.
  std::set<std::string> AwaitPeople(const std::vector<Step>& steps) const {
    std::set<std::string> strangers;
    for (const Step& step : steps) {
      if (step.create && step.id.kind == Kind::kUser && declared_.people.contains(step.id.name)) {
        strangers.insert(step.id.name);
      }
    }
    absl::Time deadline = absl::Now() + kUserPatience;
    do {
      if (std::erase_if(strangers, HostKnows) > 0) deadline = absl::Now() + kUserPatience;
    } while (!strangers.empty() && absl::Now() < deadline &&
             commands_.Sleep(absl::Milliseconds(100 + std::ssize(strangers))));
    return strangers;
  }

  // Names the steps that Slurm did not take, those that it objected to first.
  absl::Status Fault(std::vector<Step> steps, const char* verb = "made") const {
    std::ranges::stable_partition(
        steps, [&](const Step& step) { return !writer_.ComplaintAbout(step.id).empty(); });
    std::vector<std::string> parts;
    for (size_t i = 0; i < std::min(steps.size(), kFaultsNamed); ++i) {
      const Step& step = steps[i];
      const std::string complaint = writer_.ComplaintAbout(step.id);
      parts.push_back(absl::StrCat(Named(step.id),
                                   step.create
                                       ? absl::StrCat(" was not ", verb)
                                       : " did not take its " + absl::StrJoin(KeysOf(step), ", "),
                                   complaint.empty() ? "" : ": ", complaint));
    }
    if (steps.size() > parts.size()) {
      parts.push_back(absl::StrCat("and ", steps.size() - parts.size(), " more"));
    }
    return absl::InvalidArgumentError(absl::StrJoin(parts, "; "));
  }

  // Asks slurmctld for its jobs only when there is something to remove.
  absl::StatusOr<Removals> Removable(const std::function<bool(const Removal&)>& allowed) const {
    if (!declared_.prune && !declared_.purge_qos && declared_.absent.empty() &&
        declared_.schedules.empty()) {
      return Removals{};
    }
    Removals removals = RemovalsFor(declared_, live_, {}, absl::Now(), allowed);
    if (removals.possible.empty()) return removals;
    ASSIGN_OR_RETURN(Uses uses, ReadUses(commands_));
    if (with_database_) {
      ASSIGN_OR_RETURN(uses.lineages, ReadLineages(commands_));
    }
    return RemovalsFor(declared_, live_, uses, absl::Now(), allowed);
  }

  absl::Status Reset(const std::vector<Removal>& removals) {
    const size_t before = changes_.size();
    for (const Removal& removal : removals) {
      if (removal.resets.empty()) continue;
      declared_.entries.at(removal.id).insert(removal.resets.begin(), removal.resets.end());
      changes_.push_back(removal.change);
    }
    return changes_.size() == before ? absl::OkStatus() : Finish(/*before_removals=*/true);
  }

  // Converges on changes that are on record already.
  absl::Status Finish(bool before_removals) {
    const size_t recorded = changes_.size();
    RETURN_IF_ERROR(Converge(before_removals));
    changes_.resize(recorded);
    return absl::OkStatus();
  }

  // Slurm wants every association to have its default QOS, and no circle of preemption.
  // What is no longer declared counts until it has gone.
  bool AwaitsRemovals(const std::vector<Step>& steps) const {
    const bool conflicts = std::ranges::all_of(steps, [&](const Step& step) {
      const std::string complaint = absl::AsciiStrToLower(writer_.ComplaintAbout(step.id));
      return absl::StrContains(complaint, "default qos") || step.values.contains("preempt");
    });
    return conflicts && !RemovalsFor(declared_, live_, {}, absl::Now(), [](const Removal&) {
                           return true;
                         }).possible.empty();
  }

  absl::Status Delete(const std::vector<Removal>& removals) {
    std::set<Id> ids;
    for (const Removal& removal : removals) ids.insert(removal.id);
    for (int round = 0; round < kFruitlessRounds && !ids.empty(); ++round) {
      RETURN_IF_ERROR(writer_.Remove(ids, live_));
      RETURN_IF_ERROR(Read());
      std::erase_if(ids, [&](const Id& id) { return !live_.entries.contains(id); });
    }
    for (const Removal& removal : removals) changes_.push_back(removal.change);
    std::vector<Step> left;
    for (const Id& id : ids) left.push_back({.id = id, .create = true});
    return left.empty() ? absl::OkStatus() : Fault(std::move(left), "removed");
  }

  const Commands& commands_;
  Declaration declared_;
  const bool with_database_;
  Writer writer_;
  Live live_;
  // The reservations whose end is not brought forward.
  std::set<Id> spared_;
  std::vector<Change> changes_;
  std::vector<std::string> notes_;
};

absl::StatusOr<Declaration> SoundDeclaration(const v1::Site& site, const std::string& local) {
  Declaration declared = Declare(site, local, absl::Now());
  if (declared.problems.empty()) return declared;
  const Declaration::Problem& problem = declared.problems.front();
  return absl::InvalidArgumentError(
      absl::StrCat("entry ", problem.origin.index + 1, " of ",
                   problem.origin.list.empty() ? "users" : "accounting." + problem.origin.list,
                   ": ", problem.key, problem.key.empty() ? "" : ": ", problem.cause));
}

absl::StatusOr<AccountingSynced> CarryOut(const Commands& commands, const SyncAccounting& effect) {
  v1::Site site;
  if (!site.ParseFromString(effect.site)) return absl::InvalidArgumentError("a broken declaration");
  if (site.accounting().ByteSizeLong() == 0 &&
      std::ranges::all_of(site.users(), [](auto& user) { return user.accounts().empty(); })) {
    return AccountingSynced{};
  }
  const absl::StatusOr<LocalCluster> local = ReadLocalCluster(commands);
  if (!local.ok()) return absl::UnavailableError(local.status().message());
  ASSIGN_OR_RETURN(Declaration declared, SoundDeclaration(site, local->name));
  if (declared.NeedsDatabase() && !local->has_slurmdbd) return NoSlurmdbd(commands);
  const bool with_database = local->has_slurmdbd && (declared.NeedsDatabase() || declared.prune);

  Session session(commands, std::move(declared), with_database);
  RETURN_IF_ERROR(session.Read());
  RETURN_IF_ERROR(effect.read_only ? session.Preview()
                                   : session.Converge(/*before_removals=*/true));
  if (!effect.read_only && !effect.removals.empty()) {
    RETURN_IF_ERROR(session.Remove(effect.removals));
  }
  return std::move(session).Result();
}

}  // namespace

Outcome Sync(const Commands& commands, const SyncAccounting& effect) {
  absl::StatusOr<AccountingSynced> result = CarryOut(commands, effect);
  if (result.ok()) return *std::move(result);
  return Failure{absl::IsInvalidArgument(result.status()) ? Failure::Kind::kInvalid
                                                          : Failure::Kind::kUnavailable,
                 std::string(result.status().message())};
}

absl::Status CreatePrerequisites(const Commands& commands, const v1::AccountingSpec& spec) {
  if (spec.clusters().empty() && spec.qoses().empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const LocalCluster local, ReadLocalCluster(commands));
  if (!local.has_slurmdbd) return NoSlurmdbd(commands);
  v1::Site site;
  *site.mutable_accounting()->mutable_clusters() = spec.clusters();
  *site.mutable_accounting()->mutable_qoses() = spec.qoses();
  ASSIGN_OR_RETURN(Declaration declared, SoundDeclaration(site, local.name));
  Session session(commands, std::move(declared), /*with_database=*/true);
  RETURN_IF_ERROR(session.Read());
  session.KeepPrerequisites();
  return session.Converge(/*before_removals=*/false);
}

}  // namespace mgmt::slurm::accounting
