#include "agent/steps/ledger.h"

#include <unistd.h>

#include "agent/steps/file_states.h"
#include "agent/steps/kept_aside.h"
#include "base/digest.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"

namespace mgmt::agent::steps {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FileState, kind, mode, uid, gid)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LedgerEntry, path, block, origin, step, live, digest, previous,
                                   has_original, original)

namespace {

struct FoundFile {
  std::string path;
  FileState state;
};

// A block goes into the file that a link leads to, and a whole file takes the link's place.
absl::StatusOr<FoundFile> LookAt(const FileKey& file) {
  FoundFile found{.path = file.first};
  if (!file.second.empty()) {
    ASSIGN_OR_RETURN(found.path, FollowLinks(found.path));
  }
  ASSIGN_OR_RETURN(found.state, Inspect(found.path));
  return found;
}

absl::Status Validate(const v1::HostAction::File& file, const std::string& candidate,
                      Attempt& attempt) {
  if (file.validate().empty() || candidate.empty() || !file.link().empty()) return absl::OkStatus();
  Command command{.argv = {file.validate().begin(), file.validate().end()}};
  command.argv.push_back(candidate);
  return Annotate(attempt.Execute(command, command.argv[0]), file.path() + " stays as it was");
}

}  // namespace

// Keeps other threads from a path.
class Ledger::Hold {
 public:
  Hold(Ledger& ledger, std::string path) : ledger_(ledger), path_(std::move(path)) {
    std::unique_lock lock(ledger_.mutex_);
    ledger_.released_.wait(lock, [&] { return ledger_.held_paths_.insert(path_).second; });
  }
  ~Hold() {
    const std::lock_guard lock(ledger_.mutex_);
    ledger_.held_paths_.erase(path_);
    ledger_.released_.notify_all();
  }
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;

 private:
  Ledger& ledger_;
  const std::string path_;
};

Ledger::Ledger(const Journal& journal) : journal_(journal) {
  ReadJsonFiles(journal_.dir() + "/files", [&](const nlohmann::json& stored) {
    const auto entry = stored.get<LedgerEntry>();
    entries_[{entry.path, entry.block}] = entry;
  });
}

absl::StatusOr<bool> Ledger::Apply(const v1::HostAction::File& file, Origin origin,
                                   Attempt& attempt) {
  const FileKey key(file.path(), file.block());
  const Hold hold(*this, file.path());
  ASSIGN_OR_RETURN(const FoundFile found, LookAt(key));
  ASSIGN_OR_RETURN(const FileState wanted, WantedState(file, found.state, attempt));
  const std::optional<LedgerEntry> before = Find(key);
  LedgerEntry entry = before.value_or(LedgerEntry{.path = file.path(), .block = file.block()});
  entry.origin = origin;
  entry.step = attempt.step().name();
  entry.live = attempt.step().live();
  entry.digest = DigestOf(wanted, file.block());
  if (found.state == wanted) {
    if (entry != before) RETURN_IF_ERROR(Store(entry));
    return false;
  }
  RETURN_IF_ERROR(Replace(found.path, wanted, [&](const std::string& candidate) -> absl::Status {
    RETURN_IF_ERROR(Validate(file, candidate, attempt));
    const bool only_repairs = before && before->digest == entry.digest;
    if (!entry.has_original && !only_repairs) RETURN_IF_ERROR(KeepOriginal(found.state, entry));
    // A task's files are the site's most valued, so their originals are shown like edits.
    if (before ? IsEdited(*before, found.state) : origin == Origin::kTask) {
      RETURN_IF_ERROR(KeepAside(journal_.dir() + "/kept", file.path(), found.state, attempt));
    }
    entry.previous = DigestOf(found.state, file.block());
    return Store(entry);
  }));
  attempt.output().Note((wanted.kind == FileState::Kind::kMissing ? "removed " : "wrote ") +
                        file.path());
  const std::lock_guard lock(mutex_);
  entries_[key].previous.clear();
  return true;
}

bool Ledger::IsIntact(const Step& step) {
  for (const v1::HostAction& action : step.spec->actions()) {
    if (!action.has_file()) continue;
    const FileKey file(action.file().path(), action.file().block());
    const Hold hold(*this, file.first);
    const std::optional<LedgerEntry> entry = Find(file);
    if (!entry && action.on_change()) continue;
    if (!entry) return false;
    const absl::StatusOr<FoundFile> found = LookAt(file);
    if (!found.ok() || DigestOf(found->state, file.second) != entry->digest) return false;
  }
  return true;
}

std::multimap<std::string, FileKey> Ledger::Unwanted(const Plan& plan, Origin origin) const {
  const std::lock_guard lock(mutex_);
  std::multimap<std::string, FileKey> unwanted;
  for (const auto& [file, entry] : entries_) {
    // A step that the daemon could not prepare does not say which files it has.
    const Step* owner = plan.Find(entry.step);
    const bool unknown = owner != nullptr && !owner->spec->error().empty();
    if (entry.origin == origin && entry.live && !unknown && plan.LastWith(file) == nullptr) {
      unwanted.emplace(entry.step, file);
    }
  }
  return unwanted;
}

absl::StatusOr<bool> Ledger::TakeBack(const FileKey& file, Attempt& attempt) {
  const Hold hold(*this, file.first);
  const std::optional<LedgerEntry> entry = Find(file);
  if (!entry) return false;
  ASSIGN_OR_RETURN(const FoundFile found, LookAt(file));
  ASSIGN_OR_RETURN(const FileState restored, RestoredState(*entry, found.state));
  if (restored != found.state) {
    RETURN_IF_ERROR(Replace(found.path, restored, [&](const std::string&) {
      if (!IsEdited(*entry, found.state)) return absl::OkStatus();
      return KeepAside(journal_.dir() + "/kept", file.first, found.state, attempt);
    }));
    attempt.output().Note("took back " + file.first);
    log::Info("took back a file", {{"step", entry->step}, {"path", file.first}});
  }
  for (const char* ending : {".json", ".original"}) unlink((StemOf(file) + ending).c_str());
  const std::lock_guard lock(mutex_);
  entries_.erase(file);
  return restored != found.state;
}

std::set<std::string> Ledger::Reassign(const Plan& plan) {
  std::set<std::string> heirs;
  const std::lock_guard lock(mutex_);
  for (auto& [file, entry] : entries_) {
    const Step* owner = plan.Find(entry.step);
    if (entry.origin == Origin::kTask || held_paths_.contains(file.first) ||
        (owner != nullptr && !owner->spec->error().empty())) {
      continue;
    }
    const Step* heir =
        owner != nullptr && owner->files.contains(file) ? owner : plan.LastWith(file);
    if (heir == nullptr || (heir == owner && heir->spec->live() == entry.live)) continue;
    if (heir != owner) heirs.insert(heir->name());
    entry.step = heir->name();
    entry.live = heir->spec->live();
    // A later agent comes to the same end from the old record.
    WriteJson(StemOf(file) + ".json", entry).IgnoreError();
  }
  return heirs;
}

std::optional<LedgerEntry> Ledger::Find(const FileKey& file) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(file);
  return found != entries_.end() ? std::optional(found->second) : std::nullopt;
}

absl::Status Ledger::Store(const LedgerEntry& entry) {
  const FileKey file(entry.path, entry.block);
  RETURN_IF_ERROR(WriteJson(StemOf(file) + ".json", entry));
  const std::lock_guard lock(mutex_);
  entries_[file] = entry;
  return absl::OkStatus();
}

std::string Ledger::StemOf(const FileKey& file) const {
  return absl::StrCat(journal_.dir(), "/files/", Sha256Hex(file.first + '\0' + file.second));
}

std::string Ledger::DigestOf(const FileState& state, const std::string& block) const {
  return journal_.Digest(OurPartOf(state, block));
}

bool Ledger::IsEdited(const LedgerEntry& entry, const FileState& found) const {
  const std::string digest = DigestOf(found, entry.block);
  return digest != entry.digest && digest != entry.previous;
}

absl::Status Ledger::KeepOriginal(const FileState& found, LedgerEntry& entry) const {
  entry.has_original = true;
  entry.original = {.kind = found.kind, .mode = found.mode, .uid = found.uid, .gid = found.gid};
  if (found.kind == FileState::Kind::kMissing) return absl::OkStatus();
  return WriteFile(StemOf({entry.path, entry.block}) + ".original", found.content, 0600);
}

absl::StatusOr<FileState> Ledger::RestoredState(const LedgerEntry& entry,
                                                const FileState& found) const {
  const bool was_missing = entry.has_original && entry.original.kind == FileState::Kind::kMissing;
  if (!entry.block.empty()) {
    const FileState rest = WithoutBlock(found, entry.block);
    return was_missing && rest.content.empty() ? FileState{} : rest;
  }
  if (!entry.has_original) return found;
  FileState original = entry.original;
  if (!was_missing) {
    ASSIGN_OR_RETURN(original.content, ReadFile(StemOf({entry.path, ""}) + ".original"));
  }
  return original;
}

}  // namespace mgmt::agent::steps
