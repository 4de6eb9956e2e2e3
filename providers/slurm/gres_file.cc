#include "providers/slurm/gres_file.h"

#include <filesystem>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "providers/slurm/include_file.h"

namespace mgmt::slurm {
namespace {

// Always there, which shows whether the site's file includes ours.
std::string MarkerLine() { return absl::StrCat("NodeName=", kPlaceholder, " AutoDetect=off"); }

// The rest of a gres.conf line for a node line's Gres=gpu:MODEL:COUNT, or empty.
std::string GpuColumns(const Statement& node) {
  const auto gres = node.attributes.find("gres");
  if (gres == node.attributes.end()) return "";
  const std::vector<std::string> parts = absl::StrSplit(gres->second, ':');
  int count = 0;
  if (parts[0] != "gpu" || !absl::SimpleAtoi(parts.back(), &count) || count == 0) return "";
  return absl::StrCat(" Name=gpu", parts.size() == 3 ? " Type=" + parts[1] : "",
                      " File=/dev/nvidia[0-", count - 1, "]");
}

bool IsOurNodeLine(const Statement& line) {
  return line.key == "nodename" && line.Attribute("state") == "CLOUD";
}

}  // namespace

std::string RenderGres(const std::vector<Statement>& ours) {
  std::string text = absl::StrCat(kIncludeHeader, MarkerLine(), "\n");
  for (const Statement& line : ours) {
    if (!IsOurNodeLine(line)) continue;
    absl::StrAppend(&text, "NodeName=", line.value, " AutoDetect=off", GpuColumns(line), "\n");
  }
  return text;
}

absl::Status CheckSiteGres(const std::string& slurm_conf, const std::string& our_path,
                           const std::vector<Statement>& ours, const Overlay& overlay) {
  const std::string path = std::filesystem::path(slurm_conf).replace_filename("gres.conf");
  const std::string site = ReadFlattened(path, overlay).value_or("");
  const bool detects = absl::StrContains(absl::AsciiStrToLower(site), "autodetect");
  const bool needed = std::ranges::any_of(ours, [&](const Statement& line) {
    return IsOurNodeLine(line) && (detects || !GpuColumns(line).empty());
  });
  if (!needed || absl::StrContains(site, MarkerLine())) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      path, ": add the line `Include ", our_path, "`, and create the file if there is none. ",
      "Without it slurmctld ",
      detects ? "exits on AutoDetect for a cloud node" : "does not count the GPUs of cloud nodes"));
}

std::string WithoutOurGres(const std::string& flattened, const std::string& our_path,
                           const Overlay& overlay) {
  const std::string our_text = ReadFlattened(our_path, overlay).value_or("");
  const std::set<std::string> ours = absl::StrSplit(our_text, '\n');
  std::string text;
  for (const absl::string_view line : absl::StrSplit(flattened, '\n', absl::SkipEmpty())) {
    if (!ours.contains(std::string(line))) absl::StrAppend(&text, line, "\n");
  }
  return text;
}

}  // namespace mgmt::slurm
