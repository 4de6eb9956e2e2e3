// The files that steps have written: what the agent put there, and what was there before.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "agent/steps/attempt.h"
#include "agent/steps/disk.h"
#include "agent/steps/journal.h"
#include "agent/steps/plan.h"

namespace mgmt::agent::steps {

struct LedgerEntry {
  std::string path;
  std::string block;
  // The step that last had it.
  Origin origin = Origin::kPlan;
  std::string step;
  bool live = false;
  // Of what the agent wrote, and of what a crash in that write may have left instead.
  std::string digest;
  std::string previous;
  // False while the file is as the agent first found it.
  bool has_original = false;
  // Its content is kept in a file of its own.
  FileState original;

  bool operator==(const LedgerEntry&) const = default;
};

// Thread-safe. A file that hangs holds up only those who want the same path.
class Ledger {
 public:
  // `journal` must outlive it.
  explicit Ledger(const Journal& journal);

  // Whether the file had to change.
  absl::StatusOr<bool> Apply(const v1::HostAction::File& file, Origin origin, Attempt& attempt);

  // Whether the step's files are as the agent left them.
  bool IsIntact(const Step& step);

  // Files that a live step has written and that no step of the plan has, by that step's name.
  std::multimap<std::string, FileKey> Unwanted(const Plan& plan,
                                               Origin origin = Origin::kPlan) const;
  // Puts back what was there before. Whether the file had to change.
  absl::StatusOr<bool> TakeBack(const FileKey& file, Attempt& attempt);

  // Passes each file that its step no longer has to another that has it, and returns those steps.
  std::set<std::string> Reassign(const Plan& plan);

 private:
  class Hold;

  std::optional<LedgerEntry> Find(const FileKey& file) const;
  absl::Status Store(const LedgerEntry& entry);
  std::string StemOf(const FileKey& file) const;
  std::string DigestOf(const FileState& state, const std::string& block) const;
  bool IsEdited(const LedgerEntry& entry, const FileState& found) const;
  absl::Status KeepOriginal(const FileState& found, LedgerEntry& entry) const;
  absl::StatusOr<FileState> RestoredState(const LedgerEntry& entry, const FileState& found) const;

  const Journal& journal_;
  mutable std::mutex mutex_;
  std::condition_variable released_;
  // Guarded by mutex_.
  std::map<FileKey, LedgerEntry> entries_;
  std::set<std::string> held_paths_;
};

}  // namespace mgmt::agent::steps
