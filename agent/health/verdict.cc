#include "agent/health/verdict.h"

#include <unistd.h>

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "agent/background.h"
#include "base/files.h"
#include "base/status.h"

namespace mgmt::agent::health {

absl::Status WriteVerdict(const std::string& run_dir, const std::optional<Verdict>& verdict) {
  const std::string path = run_dir + kVerdictFile;
  if (!verdict) {
    if (unlink(path.c_str()) == 0 || errno == ENOENT) return absl::OkStatus();
    return SystemError("cannot remove " + path);
  }
  RETURN_IF_ERROR(MakeDirectories(run_dir));
  return WriteFile(path, absl::StrCat(getpid(), "\n", BirthOf(getpid()), "\n",
                                      absl::ToUnixSeconds(verdict->since), "\n", verdict->reason));
}

std::optional<Verdict> ReadVerdict(const std::string& run_dir) {
  const std::vector<std::string> lines =
      absl::StrSplit(ReadFile(run_dir + kVerdictFile, 4096).value_or(""), '\n');
  pid_t agent = 0;
  int64_t since = 0;
  if (lines.size() < 4 || !absl::SimpleAtoi(lines[0], &agent) || lines[1].empty() ||
      BirthOf(agent) != lines[1] || !absl::SimpleAtoi(lines[2], &since)) {
    return std::nullopt;
  }
  return Verdict{.since = absl::FromUnixSeconds(since), .reason = lines[3]};
}

}  // namespace mgmt::agent::health
