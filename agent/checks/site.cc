// The site's own checks. They may need what set-up has yet to bring, so at first they only settle.
#include <unistd.h>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "agent/checks/probes.h"

namespace mgmt::agent::checks {
namespace {

absl::StatusOr<Output> RunPatiently(const Host& host, const Command& command) {
  absl::StatusOr<Output> output = host.run(command);
  return absl::IsDeadlineExceeded(output.status()) ? host.run(command) : output;
}

// NHC's first error, or else the last line, which is where a script says why it gives up.
std::string Complaint(const std::string& program, const Output& output) {
  for (const std::string* text : {&output.out, &output.err}) {
    constexpr absl::string_view kMark = "Health check failed:";
    const size_t mark = text->find(kMark.data());
    if (mark == std::string::npos) continue;
    const size_t start = mark + kMark.size();
    return std::string(
        absl::StripAsciiWhitespace(text->substr(start, text->find('\n', start) - start)));
  }
  absl::string_view said = absl::StripAsciiWhitespace(output.err);
  if (said.empty()) said = absl::StripAsciiWhitespace(output.out);
  return absl::StrCat(program, " exited with ", output.exit_code, said.empty() ? "" : ": ",
                      said.substr(said.rfind('\n') + 1));
}

}  // namespace

Findings CheckNhc(const Host& host) {
  // Left to itself NHC would drain and resume the node, and could answer for an earlier run.
  Command command{.argv = {"nhc", "-a", "-l", "-", "-t", "60"}, .timeout = absl::Seconds(70)};
  const std::string oracles = host.boundary.root_dir + "/etc/nhc/oci.nhc.conf";
  if (access(oracles.c_str(), R_OK) == 0) command.argv.insert(command.argv.end(), {"-c", oracles});
  command.argv.insert(command.argv.end(), {"MARK_OFFLINE=0", "DETACHED_MODE=0"});
  const absl::StatusOr<Output> output = RunPatiently(host, command);
  if (!output.ok()) return {ToolTrouble("nhc", output.status(), Settling(kDrain))};
  if (output->exit_code == 0) return {};
  return {Found("nhc", "", Settling(kDrain), Complaint("nhc", *output))};
}

Findings CheckOwn(const v1::OwnCheck& check, const Host& host) {
  const absl::StatusOr<Output> output =
      RunPatiently(host, {.argv = {check.command().begin(), check.command().end()},
                          .timeout = absl::Seconds(check.timeout_seconds())});
  if (output.ok() && output->exit_code == 0) return {};
  const std::string& wanted = check.on_failure();
  Verdict verdict = wanted == "warn" ? kWarning : Settling(kDrain);
  // One that did not run to its end has said nothing against the hardware.
  if (!output.ok()) {
    return {Found(check.key(), absl::IsDeadlineExceeded(output.status()) ? "hung" : "unreadable",
                  verdict, output.status().message())};
  }
  if (wanted == "reboot") verdict = Settling(kNeedsReboot);
  if (wanted == "replace") verdict = Settling(kBadHardware);
  return {Found(check.key(), "", verdict, Complaint(check.command(0), *output))};
}

}  // namespace mgmt::agent::checks
