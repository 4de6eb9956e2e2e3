#include "client/declared/applying.h"

#include <algorithm>
#include <iostream>

#include "base/files.h"
#include "base/hostlist.h"
#include "base/status.h"
#include "base/text.h"
#include "client/declared/changes.h"
#include "client/output.h"

namespace mgmt::client {
namespace {

constexpr size_t kMaxClusterFileBytes = 1 << 20;

absl::StatusOr<std::string> ReadStandardInput() {
  std::string content(kMaxClusterFileBytes + 1, '\0');
  content.resize(std::fread(content.data(), 1, content.size(), stdin));
  if (std::ferror(stdin) != 0) return SystemError("cannot read standard input");
  if (content.size() <= kMaxClusterFileBytes) return content;
  return absl::OutOfRangeError(
      absl::StrCat("standard input is larger than ", kMaxClusterFileBytes, " bytes"));
}

}  // namespace

absl::Status ReadClusterText(const std::string& file, std::string& name, std::string& content) {
  ASSIGN_OR_RETURN(content,
                   file == "-" ? ReadStandardInput() : ReadFile(file, kMaxClusterFileBytes));
  name = file == "-" ? "<stdin>" : OneLine(file);
  return absl::OkStatus();
}

absl::StatusOr<v1::ApplyResponse> ApplyPreviewed(
    const Invocation& invocation, const v1::ApplyResponse& preview, const std::string& question,
    bool yes, const std::function<absl::StatusOr<v1::ApplyResponse>()>& apply) {
  const bool asks = !question.empty() && WillAsk(yes);
  if (!invocation.json) {
    PrintChangeLines(preview);
  } else if (asks || preview.slurm_action() == "restart") {
    for (const std::string& line : ChangeLines(preview)) PrintError(line);
  }
  std::cout.flush();
  if (asks) RETURN_IF_ERROR(Confirm(question, yes));
  // Also without changes, since Slurm may have yet to take an earlier apply.
  PrintProgress("Applying...");
  ASSIGN_OR_RETURN(v1::ApplyResponse response, apply());
  if (invocation.json) return response;
  for (const std::string& note : response.notes()) {
    if (std::ranges::count(preview.notes(), note) == 0) PrintLine("Note: " + note);
  }
  const std::string ended = FoldHostlist(EndedNodes(response));
  if (ended != FoldHostlist(EndedNodes(preview))) {
    PrintLine("The nodes have changed meanwhile. These end: " + (ended.empty() ? "none" : ended));
  }
  if (!response.changes().empty()) PrintLine("Applied.");
  return response;
}

}  // namespace mgmt::client
