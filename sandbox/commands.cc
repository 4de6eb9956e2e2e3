#include "sandbox/commands.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iostream>

#include "base/status.h"
#include "sandbox/cloud/emulator.h"
#include "sandbox/control.h"
#include "sandbox/exec.h"
#include "sandbox/lifecycle.h"
#include "sandbox/lock.h"

namespace mgmt::sandbox {

absl::Status UpCommand(const std::string& dir, UpOptions options,
                       const std::string& slurm_conf_file) {
  if (!slurm_conf_file.empty()) {
    ASSIGN_OR_RETURN(options.slurm_lines, ReadFile(slurm_conf_file));
  }
  if (!options.cluster_file.empty()) {
    // It is read twice, and by other processes.
    std::error_code error;
    if (!std::filesystem::is_regular_file(options.cluster_file, error)) {
      return absl::FailedPreconditionError(
          absl::StrCat("cannot read ", options.cluster_file, ": ",
                       error ? error.message() : "not a plain file"));
    }
    options.cluster_file = std::filesystem::absolute(options.cluster_file, error);
  }
  ASSIGN_OR_RETURN(const Layout layout, Layout::Claim(dir));
  for (const std::string& file : {options.cluster_file, slurm_conf_file}) {
    if (layout.ResetRemoves(file)) {
      return absl::FailedPreconditionError(file + " is in a folder that `up` empties: move it");
    }
  }
  if (!options.namespaces)
    std::cerr
        << "mgmt-sandbox: no namespaces, so nodes use loopback ports and none can be permanent\n";
  RETURN_IF_ERROR(Up(layout, std::move(options)));
  if (isatty(STDERR_FILENO)) {
    std::cerr << "The sandbox is up, and logs to " << layout.Log("") << "\nTry:  mgmt-sandbox exec "
              << dir << " -- mgmt status\n";
  }
  return absl::OkStatus();
}

absl::Status DownCommand(const std::string& dir) {
  const absl::StatusOr<Layout> layout = Layout::Open(dir);
  if (layout.ok()) return Down(*layout);
  if (!absl::IsNotFound(layout.status())) return layout.status();
  std::cerr << "mgmt-sandbox: " << layout.status().message() << ", so there is nothing to end\n";
  return absl::OkStatus();
}

absl::StatusOr<int> ExecCommand(const std::string& dir, const std::string& node,
                                const std::vector<std::string>& command) {
  ASSIGN_OR_RETURN(const Layout layout, Layout::Open(dir));
  return Exec(layout, node, command);
}

absl::Status ListCommand(const std::string& dir, const std::string& what) {
  ASSIGN_OR_RETURN(const Layout layout, Layout::Open(dir));
  if (FindHolder(layout, Role::kSandbox)) return RequestCommand(dir, {what});
  const absl::StatusOr<std::string> saved =
      ReadFile(what == "instances" ? layout.last_instances() : layout.last_resources(), SIZE_MAX);
  if (absl::IsNotFound(saved.status())) {
    return absl::NotFoundError("the sandbox ended without `down`, so its " + what +
                               " were not saved");
  }
  RETURN_IF_ERROR(saved.status());
  return WriteAll(STDOUT_FILENO, *saved);
}

absl::Status CallsCommand(const std::string& dir) {
  ASSIGN_OR_RETURN(const Layout layout, Layout::Open(dir));
  std::ifstream calls(layout.calls());
  if (!calls) return SystemError("cannot read " + layout.calls());
  // A last line without its end is still being written.
  for (std::string line; std::getline(calls, line) && !calls.eof();) std::cout << line << '\n';
  return std::cout.flush() ? absl::OkStatus() : SystemError("cannot write");
}

absl::Status RequestCommand(const std::string& dir, const std::vector<std::string>& request) {
  ASSIGN_OR_RETURN(const Layout layout, Layout::Open(dir));
  if (!FindHolder(layout, Role::kSandbox)) return NotRunningError(layout);
  ASSIGN_OR_RETURN(const std::string text, SendRequest(layout.control_socket(), request));
  return WriteAll(STDOUT_FILENO, text);
}

std::string FaultsHelp() {
  std::string text = "Faults:";
  for (const emulator::FaultHelp& fault : emulator::Emulator::Faults()) {
    absl::StrAppend(&text, "\n  ", fault.name, " ", fault.keys, "\n      ", fault.summary);
  }
  return text;
}

}  // namespace mgmt::sandbox
