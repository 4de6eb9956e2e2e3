// --watch, for commands that show the present state.
#pragma once

#include <functional>

#include "absl/status/status.h"
#include "client/command.h"

namespace mgmt::client {

struct Watching {
  bool on = false;
  int seconds = 2;
};

// --watch and --interval.
Options WatchingOptions(Watching* watching);

// Runs `show` once, or with --watch until the user or the reader of the output stops it. What it
// prints then replaces the screen, or in a pipe is printed whenever it has changed. A daemon that
// is away is waited for, and any other error ends the watch.
absl::Status Watch(const Watching& watching, const std::function<absl::Status()>& show);

}  // namespace mgmt::client
