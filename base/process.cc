#include "base/process.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/status.h"

namespace mgmt {
namespace {

std::vector<std::string> Environment(const Command& command) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!command.env.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : command.env) {
    if (!value.empty()) entries.push_back(absl::StrCat(name, "=", value));
  }
  return entries;
}

std::vector<char*> Pointers(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// Waits without reaping. Kernels before 5.3 have no pidfd; poll then only sleeps.
bool ExitsBefore(pid_t pid, absl::Time deadline) {
  const Fd handle(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  while (true) {
    siginfo_t info{};
    if (waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0)
      return true;
    const absl::Duration left = deadline - absl::Now();
    if (left <= absl::ZeroDuration()) return false;
    const absl::Duration step = handle.valid() ? absl::Minutes(1) : absl::Milliseconds(2);
    pollfd watch{.fd = handle.get(), .events = POLLIN};
    poll(&watch, 1, static_cast<int>(absl::ToInt64Milliseconds(std::min(left, step))) + 1);
  }
}

std::string Content(const Fd& memory) {
  std::string content(lseek(memory.get(), 0, SEEK_END), '\0');
  content.resize(std::max<ssize_t>(0, pread(memory.get(), content.data(), content.size(), 0)));
  return content;
}

}  // namespace

absl::StatusOr<pid_t> StartChild(const Command& command, int in, int out, int err) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, in, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, err, STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSID);
  const std::vector<std::string> environment = Environment(command);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, command.argv.at(0).c_str(), &actions, &attributes,
                                 Pointers(command.argv).data(), Pointers(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return absl::ErrnoToStatus(error, "cannot run " + command.argv[0]);
  return pid;
}

int Reap(pid_t pid) {
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0) return 255;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

absl::StatusOr<Output> Run(const Command& command) {
  // Files in memory, unlike pipes, need no pumping and do not wait for grandchildren.
  const Fd in(memfd_create("in", MFD_CLOEXEC));
  const Fd out(memfd_create("out", MFD_CLOEXEC));
  const Fd err(memfd_create("err", MFD_CLOEXEC));
  if (!in.valid() || !out.valid() || !err.valid()) return SystemError("memfd_create");
  RETURN_IF_ERROR(WriteAll(in.get(), command.input));
  lseek(in.get(), 0, SEEK_SET);
  fcntl(out.get(), F_SETFL, O_APPEND);
  fcntl(err.get(), F_SETFL, O_APPEND);
  ASSIGN_OR_RETURN(const pid_t pid, StartChild(command, in.get(), out.get(), err.get()));
  if (!ExitsBefore(pid, absl::Now() + command.timeout)) {
    kill(-pid, SIGKILL);
    Reap(pid);
    return absl::DeadlineExceededError(absl::StrCat(command.argv[0], " did not finish within ",
                                                    absl::FormatDuration(command.timeout)));
  }
  return Output{.exit_code = Reap(pid), .out = Content(out), .err = Content(err)};
}

absl::StatusOr<std::string> RunChecked(const Command& command) {
  ASSIGN_OR_RETURN(Output output, Run(command));
  if (output.exit_code == 0) return std::move(output.out);
  const std::string& text = output.err.empty() ? output.out : output.err;
  return absl::UnknownError(absl::StrCat(command.argv[0], " exited with ", output.exit_code, ": ",
                                         absl::StripAsciiWhitespace(text).substr(0, 2000)));
}

absl::StatusOr<pid_t> Spawn(const Command& command, const std::string& log_file) {
  const Fd in(open("/dev/null", O_RDONLY | O_CLOEXEC));
  const Fd out(open(log_file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0640));
  if (!in.valid() || !out.valid()) return SystemError("cannot open " + log_file);
  return StartChild(command, in.get(), out.get(), out.get());
}

}  // namespace mgmt
