// The host's system services.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "agent/checks/tools.h"
#include "base/status.h"
#include "base/text.h"

namespace mgmt::agent::health {

// Its output. An exit code other than zero is an error, with what it printed.
inline absl::StatusOr<std::string> RunToSuccess(std::vector<std::string> argv,
                                                absl::Duration timeout) {
  const std::string program = argv.at(0);
  ASSIGN_OR_RETURN(Output output, checks::RunTool({.argv = std::move(argv), .timeout = timeout}));
  if (output.exit_code == 0) return std::move(output.out);
  return absl::UnknownError(
      absl::StrCat(program, " exited with ", output.exit_code, ": ",
                   OneLine(absl::StripAsciiWhitespace(output.out + output.err), 400)));
}

struct Services {
  absl::Status Do(const std::string& verb, const std::string& unit) const {
    std::vector<std::string> argv = command;
    argv.insert(argv.end(), {verb, unit});
    return Annotate(RunToSuccess(argv, absl::Seconds(100)).status(),
                    absl::StrCat("cannot ", verb, " ", unit));
  }
  bool Runs(const std::string& unit) const { return Do("is-active", unit).ok(); }

  // As systemctl.
  std::vector<std::string> command;
};

}  // namespace mgmt::agent::health
