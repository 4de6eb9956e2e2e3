#include "agent/bounded_run.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "absl/time/clock.h"
#include "base/files.h"
#include "base/status.h"

namespace mgmt::agent {
namespace {

constexpr absl::Duration kTermGrace = absl::Seconds(2);

struct Capture {
  absl::Status Open() {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return SystemError("cannot make a pipe");
    reader = Fd(ends[0]);
    writer = Fd(ends[1]);
    fcntl(reader.get(), F_SETFL, O_NONBLOCK);
    return absl::OkStatus();
  }

  // The buffer holds as much as a pipe does.
  void Read() {
    char buffer[64 << 10];
    const ssize_t count = reader.valid() ? read(reader.get(), buffer, sizeof buffer) : -1;
    if (count == 0) reader = Fd();
    if (count > 0) take(absl::string_view(buffer, count));
  }

  // A writer that has lost its reader would die of SIGPIPE.
  void LeaveReader() const {
    pollfd pipe{.fd = reader.get(), .events = POLLIN};
    if (!reader.valid() || (poll(&pipe, 1, 0) > 0 && (pipe.revents & POLLHUP) != 0)) return;
    const Fd nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
    fcntl(reader.get(), F_SETFL, 0);
    const absl::StatusOr<pid_t> cat =
        StartChild({.argv = {"cat"}}, reader.get(), nowhere.get(), nowhere.get());
    if (cat.ok()) std::thread(Reap, *cat).detach();
  }

  std::function<void(absl::string_view)> take;
  Fd reader;
  Fd writer;
};

// It is not reaped, so that the id of its group stays taken.
bool HasExited(pid_t pid) {
  siginfo_t info{};
  return waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

// Whether the process has exited.
bool CaptureUntil(pid_t pid, absl::Time deadline, const std::stop_token& stop, Capture& out,
                  Capture& err) {
  while (true) {
    const bool exited = HasExited(pid);
    out.Read();
    err.Read();
    if (exited || stop.stop_requested() || absl::Now() >= deadline) return exited;
    pollfd pipes[] = {{.fd = out.reader.get(), .events = POLLIN},
                      {.fd = err.reader.get(), .events = POLLIN}};
    // A process that closes its outputs is usually about to exit.
    poll(pipes, 2, out.reader.valid() || err.reader.valid() ? 50 : 2);
  }
}

}  // namespace

absl::StatusOr<std::optional<int>> RunWatched(const Command& command, const Watcher& watcher,
                                              const std::stop_token& stop) {
  Capture out{.take = watcher.out, .reader = Fd(), .writer = Fd()};
  Capture err{.take = watcher.err, .reader = Fd(), .writer = Fd()};
  RETURN_IF_ERROR(out.Open());
  if (watcher.err) RETURN_IF_ERROR(err.Open());
  const Fd in(open("/dev/null", O_RDONLY | O_CLOEXEC));
  ASSIGN_OR_RETURN(const pid_t pid, StartChild(command, in.get(), out.writer.get(),
                                               (watcher.err ? err : out).writer.get()));
  out.writer = Fd();
  err.writer = Fd();
  if (watcher.started) watcher.started(pid);
  if (CaptureUntil(pid, absl::Now() + command.timeout, stop, out, err)) {
    if (watcher.spares_daemons) {
      out.LeaveReader();
      err.LeaveReader();
    }
    return std::optional(Reap(pid));
  }
  kill(-pid, SIGTERM);
  CaptureUntil(pid, absl::Now() + kTermGrace, {}, out, err);
  kill(-pid, SIGKILL);
  // One that hangs in a driver or a dead mount outlasts SIGKILL.
  std::thread(Reap, pid).detach();
  return std::optional<int>();
}

absl::StatusOr<v1::NodeTaskResult> RunBounded(const Command& command, size_t output_limit,
                                              const std::stop_token& stop) {
  v1::NodeTaskResult result;
  const auto keep = [&](std::string* kept, absl::string_view piece) {
    const size_t size = std::min(piece.size(), output_limit - kept->size());
    kept->append(piece.data(), size);
    result.set_cut_bytes(result.cut_bytes() + static_cast<int64_t>(piece.size() - size));
  };
  const Watcher watcher{.out = std::bind_front(keep, result.mutable_out()),
                        .err = std::bind_front(keep, result.mutable_err())};
  ASSIGN_OR_RETURN(const std::optional<int> code, RunWatched(command, watcher, stop));
  result.set_outcome(code ? v1::NodeTaskResult::EXITED : v1::NodeTaskResult::TIMED_OUT);
  result.set_exit_code(code.value_or(0));
  return result;
}

}  // namespace mgmt::agent
