// The namespaces of the sandbox and of its machines. Each hides only the host's /run, /proc and
// name lookups; all other files are the host's.
#pragma once

#include <string>

#include "absl/status/status.h"

namespace mgmt::sandbox {

// Gives this single-threaded process new namespaces. Its next child is their process 1. An ordinary
// user keeps the uid, because slurmctld fails as a mapped root.
absl::Status CreateSandboxNamespaces();

// Run by that process 1: makes its namespaces the controller's.
absl::Status FurnishSandboxNamespaces();

// `process` is a process's folder, such as /proc/1. `kind` is a name in /proc/self/ns.
bool SharesNamespace(const std::string& process, const char* kind);

// Moves this single-threaded process into the namespaces of that one, keeping its working
// directory. Only its later children are in the PID namespace. Namespaces that both share are left
// alone.
absl::Status JoinNamespaces(const std::string& process);

// Gives the calling thread a machine's host name and mounts: `folder` becomes /run, and its file
// "hosts" /etc/hosts. The thread's next child is process 1 of the machine, and must call MountProc.
absl::Status EnterMachineNamespaces(const std::string& hostname, const std::string& folder);

absl::Status MountProc();

}  // namespace mgmt::sandbox
