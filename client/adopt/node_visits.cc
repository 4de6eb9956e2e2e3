#include "client/adopt/node_visits.h"

#include <atomic>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/process.h"
#include "base/processor.h"
#include "base/shell.h"
#include "base/status.h"
#include "base/text.h"

namespace mgmt::client {
namespace {

constexpr size_t kVisitsAtOnce = 32;

constexpr char kScriptStart[] = R"(set -e
agent_dir=${MGMT_AGENT_DIR:-/var/lib/mgmt-agent}
slurm=${MGMT_AGENT_ROOT_DIR:-}/etc/slurm
health=$slurm/prolog.d/healthchecks.sh
original=$slurm/healthchecks.sh.oci-hpc
)";

// The token comes on the first line of the input, so that no process list shows it.
constexpr char kInstallScript[] = R"(read -r token
mkdir -p "$agent_dir"
folder=$(mktemp -d "$agent_dir/install.XXXXXX")
trap 'rm -rf "$folder"' EXIT
cat >"$folder/mgmt-agent"
chmod 700 "$folder/mgmt-agent"
(umask 077 && printf '%s\n' "$token" >"$folder/token")
"$folder/mgmt-agent" node --install --token-file "$folder/token"
)";

// A script has to stay there: Slurm drains a node on which its Prolog's pattern matches nothing.
constexpr char kHealthOffScript[] = R"([ -e "$health" ] || exit 0
[ -e "$original" ] || ln "$health" "$original"
printf '#!/bin/sh\n# Turned off by mgmt adopt. The original is %s.\n' "$original" >"$original.new"
chmod 755 "$original.new"
mv "$original.new" "$health"
)";

constexpr char kUninstallScript[] = R"([ ! "$original" -ef "$health" ] || rm "$original"
[ ! -e "$original" ] || mv "$original" "$health"
[ ! -x "$agent_dir/mgmt-agent" ] || "$agent_dir/mgmt-agent" node --uninstall
)";

absl::StatusOr<std::string> OverSsh(const SshAccess& ssh, const AdoptedNode& node,
                                    const std::string& remote_command, std::string input = "") {
  Command command{.argv = {"ssh", "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=20", "-o",
                           "StrictHostKeyChecking=accept-new"},
                  .input = std::move(input),
                  .timeout = absl::Minutes(5)};
  if (!ssh.key_file.empty()) command.argv.insert(command.argv.end(), {"-i", ssh.key_file});
  if (!ssh.user.empty()) command.argv.insert(command.argv.end(), {"-l", ssh.user});
  command.argv.insert(command.argv.end(), {"--", node.address(), remote_command});
  return RunChecked(command);
}

std::string AsRoot(const std::string& script) {
  return "sudo -n sh -c " + ShellQuoted(kScriptStart + script);
}

}  // namespace

std::vector<std::string> VisitNodes(const std::vector<AdoptedNode>& nodes,
                                    const std::function<absl::Status(const AdoptedNode&)>& visit) {
  std::vector<absl::Status> outcomes(nodes.size());
  std::atomic<size_t> next = 0;
  {
    std::vector<std::jthread> visitors;
    while (visitors.size() < std::min(nodes.size(), kVisitsAtOnce)) {
      visitors.emplace_back([&] {
        for (size_t i = next++; i < nodes.size(); i = next++) outcomes[i] = visit(nodes[i]);
      });
    }
  }
  std::vector<std::string> failures;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!outcomes[i].ok())
      failures.push_back(absl::StrCat(nodes[i].name(), ": ", OneLine(outcomes[i].message())));
  }
  return failures;
}

absl::Status InstallAgent(const SshAccess& ssh, const AdoptedNode& node,
                          const std::string& agent_program, const std::string& token) {
  ASSIGN_OR_RETURN(std::string processor, OverSsh(ssh, node, "uname -m"));
  // A login script may have printed something first.
  absl::StripAsciiWhitespace(&processor);
  processor.erase(0, processor.find_last_of("\n/") + 1);
  ASSIGN_OR_RETURN(const std::string program, ReadFile(ProgramPathFor(agent_program, processor)));
  return OverSsh(ssh, node, AsRoot(kInstallScript), absl::StrCat(token, "\n", program)).status();
}

absl::Status TurnHealthPrologOff(const SshAccess& ssh, const AdoptedNode& node) {
  return OverSsh(ssh, node, AsRoot(kHealthOffScript)).status();
}

absl::Status RestoreNode(const SshAccess& ssh, const AdoptedNode& node) {
  return OverSsh(ssh, node, AsRoot(kUninstallScript)).status();
}

}  // namespace mgmt::client
