// One daemon of the controller, run as a service manager would, except that it is never restarted
// unasked.
#pragma once

#include <functional>
#include <mutex>
#include <string>

#include "base/process.h"

namespace mgmt::sandbox {

// Thread-safe.
class Service {
 public:
  // `command` must stay in the foreground. `answers` says whether it serves yet.
  Service(const Command& command, std::string log_file, std::function<bool()> answers);
  // For a daemon whose command is made anew at each start.
  Service(std::string name, std::function<absl::StatusOr<Command>()> prepare, std::string log_file,
          std::function<bool()> answers);

  // Starts the daemon, or continues a paused one, and returns when it answers. If it ends
  // instead, the error holds its last messages.
  absl::Status Start();
  // SIGTERM, and a wait for its end.
  void Stop();
  absl::Status Restart();
  // SIGHUP.
  absl::Status Reload();
  bool IsRunning();
  // SIGKILL. Returns when it is gone.
  void Kill();
  // SIGSTOP. Returns when it has stopped.
  absl::Status Pause();

 private:
  // These need mutex_.
  absl::Status StartLocked();
  void StopLocked();
  void KillLocked();
  bool Running();

  const std::string name_;
  const std::function<absl::StatusOr<Command>()> prepare_;
  const std::string log_file_;
  const std::function<bool()> answers_;
  std::mutex mutex_;
  // Zero once reaped, so a signal never reaches another process. Guarded by mutex_.
  pid_t pid_ = 0;
};

}  // namespace mgmt::sandbox
