#include "agent/steps/kept_aside.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "agent/folder.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"

namespace mgmt::agent::steps {
namespace {

constexpr size_t kLatestCopies = 20;

}  // namespace

absl::Status KeepAside(const std::string& dir, const std::string& path, const FileState& found,
                       Attempt& attempt) {
  if (found.kind == FileState::Kind::kMissing) return absl::OkStatus();
  const std::string stem =
      absl::StrCat(dir, "/", TailOf(absl::StrReplaceAll(path.substr(1), {{"/", "_"}}), 200), "@");
  const std::string copy =
      stem + absl::FormatTime("%Y%m%dT%H%M%E3SZ", absl::Now(), absl::UTCTimeZone());
  const bool is_link = found.kind == FileState::Kind::kLink;
  RETURN_IF_ERROR(WriteFile(copy, is_link ? "A link to " + found.content : found.content, 0600));
  attempt.kept_aside().push_back(copy);
  attempt.output().Note(absl::StrCat("someone else wrote ", path, ", which is kept as ", copy));
  log::Warn("kept an edited file aside", {{"path", path}, {"copy", copy}});

  std::vector<std::string> copies;
  for (const std::filesystem::path& entry : FolderEntries(dir)) {
    if (entry.string().starts_with(stem)) copies.push_back(entry);
  }
  std::ranges::sort(copies);
  for (size_t i = 1; i + kLatestCopies < copies.size(); ++i) unlink(copies[i].c_str());
  return absl::OkStatus();
}

}  // namespace mgmt::agent::steps
