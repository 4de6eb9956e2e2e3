// A daemon that the agent starts, and that outlives the agent.
#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "base/process.h"

namespace mgmt::agent {

// Tells a process from every other that has had or will have its pid. Empty once it has ended.
std::string BirthOf(pid_t pid);

// The process is recorded on disk by boot, pid and start time, so that a later agent finds it and
// never mistakes another process for it.
class Background {
 public:
  // What the process was last given. It is remembered after the process has gone.
  struct Note {
    int64_t generation = 0;
    std::string digest;
  };

  // Keeps `name`.process and `name`.log in `dir`. A record made for another `owner` is ignored.
  Background(const std::string& dir, const std::string& name, std::string owner);

  bool Running() const;
  pid_t pid() const { return pid_; }
  const Note& note() const { return note_; }
  absl::Status SetNote(Note note);

  // Stops the process if it runs, and starts `command`, which must stay in the foreground.
  absl::Status Restart(const Command& command, Note note);

  // An error, with the end of the log, if the process ends or is not ready in time.
  absl::Status AwaitReady(const std::function<bool()>& ready) const;

  // Does nothing unless the process runs.
  void Signal(int signal) const;
  absl::Status Stop() const;

 private:
  const std::string name_;
  const std::string record_path_;
  const std::string log_path_;
  const std::string owner_;
  pid_t pid_ = 0;
  std::string birth_;
  Note note_;
};

}  // namespace mgmt::agent
