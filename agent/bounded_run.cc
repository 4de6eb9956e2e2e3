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
  void Read(size_t limit) {
    char buffer[64 << 10];
    const ssize_t count = reader.valid() ? read(reader.get(), buffer, sizeof buffer) : -1;
    if (count == 0) reader = Fd();
    if (count <= 0) return;
    total += count;
    kept.append(buffer, std::min<size_t>(count, limit - kept.size()));
  }

  Fd reader;
  Fd writer;
  std::string kept;
  int64_t total = 0;
};

// It is not reaped, so that the id of its group stays taken.
bool HasExited(pid_t pid) {
  siginfo_t info{};
  return waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

// Whether the process has exited.
bool CaptureUntil(pid_t pid, absl::Time deadline, const std::stop_token& stop, size_t limit,
                  Capture& out, Capture& err) {
  while (true) {
    const bool exited = HasExited(pid);
    out.Read(limit);
    err.Read(limit);
    if (exited || stop.stop_requested() || absl::Now() >= deadline) return exited;
    pollfd pipes[] = {{.fd = out.reader.get(), .events = POLLIN},
                      {.fd = err.reader.get(), .events = POLLIN}};
    // A process that closes its outputs is usually about to exit.
    poll(pipes, 2, out.reader.valid() || err.reader.valid() ? 50 : 2);
  }
}

}  // namespace

absl::StatusOr<v1::NodeTaskResult> RunBounded(const Command& command, size_t output_limit,
                                              const std::stop_token& stop) {
  Capture out;
  Capture err;
  RETURN_IF_ERROR(out.Open());
  RETURN_IF_ERROR(err.Open());
  const Fd in(open("/dev/null", O_RDONLY | O_CLOEXEC));
  ASSIGN_OR_RETURN(const pid_t pid,
                   StartChild(command, in.get(), out.writer.get(), err.writer.get()));
  out.writer = Fd();
  err.writer = Fd();
  v1::NodeTaskResult result;
  if (CaptureUntil(pid, absl::Now() + command.timeout, stop, output_limit, out, err)) {
    result.set_outcome(v1::NodeTaskResult::EXITED);
    result.set_exit_code(Reap(pid));
  } else {
    result.set_outcome(v1::NodeTaskResult::TIMED_OUT);
    kill(-pid, SIGTERM);
    CaptureUntil(pid, absl::Now() + kTermGrace, {}, output_limit, out, err);
    kill(-pid, SIGKILL);
    // One that hangs in a driver or a dead mount outlasts SIGKILL.
    std::thread(Reap, pid).detach();
  }
  result.set_out(out.kept);
  result.set_err(err.kept);
  result.set_cut_bytes(out.total + err.total - std::ssize(out.kept) - std::ssize(err.kept));
  return result;
}

}  // namespace mgmt::agent
