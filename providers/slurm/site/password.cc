#include "providers/slurm/site/password.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "proto/sources.h"
#include "providers/slurm/site/render.h"

namespace mgmt::slurm {

absl::StatusOr<std::string> ReadStoragePassword(const v1::SlurmSpec& spec) {
  const std::string& path = spec.slurmdbd_storage_pass_file();
  ASSIGN_OR_RETURN(const std::string content, ReadSecret(path));
  const absl::string_view password = absl::StripSuffix(absl::StripSuffix(content, "\n"), "\r");
  if (password.empty() || std::ranges::any_of(password, absl::ascii_iscntrl)) {
    return absl::InvalidArgumentError(path + " must hold the password alone, on one line");
  }
  if (absl::StrContains(password, '"') &&
      (password[0] == '"' || absl::StrContains(password, ' '))) {
    return absl::InvalidArgumentError(
        path + ": Slurm reads no password that starts with a quote, or has a quote and a space");
  }
  return std::string(password);
}

std::string WithoutPasswords(absl::string_view text) {
  const std::string key = "storagepass";
  std::vector<std::string> lines = absl::StrSplit(text, '\n');
  bool continued = false;
  for (std::string& line : lines) {
    const std::string lower = absl::AsciiStrToLower(line);
    size_t at = lower.find(key);
    while (at != std::string::npos && lower.compare(at + key.size(), 6, "script") == 0) {
      at = lower.find(key, at + 1);
    }
    if (!continued && at == std::string::npos) continue;
    line = continued ? "(hidden)" : line.substr(0, at + key.size()) + "=(hidden)";
    continued = absl::EndsWith(absl::StripTrailingAsciiWhitespace(lower), "\\");
  }
  return absl::StrJoin(lines, "\n");
}

}  // namespace mgmt::slurm
