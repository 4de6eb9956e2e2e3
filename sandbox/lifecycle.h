// Starting and ending a sandbox. Its processes are:
//
//   keeper (process 1 of the namespaces)
//     supervisor
//       munged, mariadbd, slurmdbd, slurmctld, slurmrestd, mgmtd, mgmt-agent
//       a keeper for each machine
#pragma once

#include <string>

#include "absl/status/status.h"
#include "sandbox/layout.h"
#include "sandbox/options.h"

namespace mgmt::sandbox {

// Returns when a job can be submitted and the permanent nodes have joined. After an error no
// process is left. Where namespaces are not allowed it says so on standard error and does without.
// The caller must have no other thread.
absl::Status Up(const Layout& layout, UpOptions options);

// Returns when every process is gone, at once if none runs.
absl::Status Down(const Layout& layout);

}  // namespace mgmt::sandbox
