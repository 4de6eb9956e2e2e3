// Starting other programs, never through a shell. Thread-safe. A child inherits only its standard
// streams, and starts with no signal blocked or ignored.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace mgmt {

struct Command {
  // A first word without a slash is looked up on this process's PATH.
  std::vector<std::string> argv;
  // Added to this process's environment. An empty value removes the variable.
  std::map<std::string, std::string> env;
  // For Run only.
  std::string input;
  absl::Duration timeout = absl::Seconds(60);
};

struct Output {
  // 128 plus the signal's number for a child that was killed.
  int exit_code = 0;
  std::string out;
  std::string err;
};

// Waits for the program, whatever its exit code. After the timeout its process group is killed and
// the result is DEADLINE_EXCEEDED. A daemon that it leaves behind does not prolong the wait.
absl::StatusOr<Output> Run(const Command& command);

// Runs the program and returns its standard output. A non-zero exit is an error with its messages.
absl::StatusOr<std::string> RunChecked(const Command& command);

// Starts the program in a new session, with both outputs appended to `log_file`. The caller reaps.
absl::StatusOr<pid_t> Spawn(const Command& command, const std::string& log_file);

// The same with these descriptors as its standard streams.
absl::StatusOr<pid_t> StartChild(const Command& command, int in, int out, int err);

// Waits for a child and returns its exit code, as in Output.
int Reap(pid_t pid);

}  // namespace mgmt
