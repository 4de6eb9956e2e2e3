#include "agent/background.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "agent/waiting.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"

namespace mgmt::agent {
namespace {

constexpr absl::Duration kStartTimeout = absl::Seconds(120);
constexpr absl::Duration kStopTimeout = absl::Seconds(5);

std::string LastLines(const std::string& path) {
  std::vector<std::string> lines =
      absl::StrSplit(ReadFile(path).value_or(""), '\n', absl::SkipWhitespace());
  if (lines.size() > 4) lines.erase(lines.begin(), lines.end() - 4);
  return absl::StrJoin(lines, "; ");
}

}  // namespace

std::string BirthOf(pid_t pid) {
  const std::string stat = ReadFile(absl::StrCat("/proc/", pid, "/stat")).value_or("");
  // The fields after the program's name, which may hold anything.
  const std::vector<std::string> fields =
      absl::StrSplit(stat.substr(stat.rfind(')') + 1), ' ', absl::SkipEmpty());
  constexpr size_t kState = 0;
  constexpr size_t kStartTime = 19;
  if (fields.size() <= kStartTime || fields[kState] == "Z" || fields[kState] == "X") return "";
  const std::string boot = ReadFile("/proc/sys/kernel/random/boot_id").value_or("");
  return absl::StrCat(absl::StripAsciiWhitespace(boot), "/", fields[kStartTime]);
}

Background::Background(const std::string& dir, const std::string& name, std::string owner)
    : name_(name),
      record_path_(absl::StrCat(dir, "/", name, ".process")),
      log_path_(absl::StrCat(dir, "/", name, ".log")),
      owner_(std::move(owner)) {
  const std::vector<std::string> fields = absl::StrSplit(ReadFile(record_path_).value_or(""), '\n');
  if (fields.size() >= 5 && fields[4] == owner_ && absl::SimpleAtoi(fields[0], &pid_) &&
      absl::SimpleAtoi(fields[2], &note_.generation)) {
    birth_ = fields[1];
    note_.digest = fields[3];
  }
}

bool Background::Running() const {
  if (pid_ <= 0) return false;
  if (!birth_.empty() && BirthOf(pid_) == birth_) return true;
  // It is our child unless an earlier agent started it. A zombie counts as ended at once, but can
  // be reaped only when all its threads have gone.
  const absl::Time deadline = absl::Now() + absl::Seconds(1);
  if (BirthOf(pid_).empty()) PollUntil(deadline, [&] { return waitpid(pid_, nullptr, WNOHANG); });
  return false;
}

absl::Status Background::SetNote(Note note) {
  note_ = std::move(note);
  return WriteFile(record_path_, absl::StrCat(pid_, "\n", birth_, "\n", note_.generation, "\n",
                                              note_.digest, "\n", owner_, "\n"));
}

void Background::Signal(int signal) const {
  if (Running()) kill(pid_, signal);
}

absl::Status Background::Stop() const {
  for (const int signal : {SIGTERM, SIGKILL}) {
    Signal(signal);
    if (PollUntil(absl::Now() + kStopTimeout, [&] { return !Running(); })) return absl::OkStatus();
  }
  return absl::DeadlineExceededError(absl::StrCat("the old ", name_, " does not end"));
}

absl::Status Background::Restart(const Command& command, Note note) {
  RETURN_IF_ERROR(Stop());
  rename(log_path_.c_str(), (log_path_ + ".old").c_str());
  ASSIGN_OR_RETURN(pid_, Spawn(command, log_path_));
  birth_ = BirthOf(pid_);
  log::Info("started", {{"command", absl::StrJoin(command.argv, " ")}, {"pid", pid_}});
  return SetNote(std::move(note));
}

absl::Status Background::AwaitReady(const std::function<bool()>& ready) const {
  const bool in_time =
      PollUntil(absl::Now() + kStartTimeout, [&] { return ready() || !Running(); });
  if (in_time && Running()) return absl::OkStatus();
  const std::string what =
      in_time ? "it ended" : "it is not ready after " + absl::FormatDuration(kStartTimeout);
  return absl::UnavailableError(absl::StrCat(what, ": ", LastLines(log_path_)));
}

}  // namespace mgmt::agent
