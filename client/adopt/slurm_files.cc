#include "client/adopt/slurm_files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/status.h"

namespace mgmt::client {
namespace {

constexpr char kOffMark[] = "#mgmt-adopt: ";
constexpr char kConfLink[] = "mgmt.conf";
constexpr char kTopology[] = "topology.yaml";
constexpr char kStackTopology[] = "topology.yaml.oci-hpc";
constexpr char kGresLink[] = "mgmt-gres.conf";
constexpr char kTakenRecord[] = "mgmt.conf.taken";

std::string IncludeLine(const char* link) { return absl::StrCat("Include ", link); }

bool IsAmong(absl::string_view word, const auto& words) {
  return std::ranges::any_of(
      words, [&](absl::string_view each) { return absl::EqualsIgnoreCase(word, each); });
}

// Each with its end of line. Lines that a backslash joins are one.
std::vector<std::vector<std::string>> LogicalLines(absl::string_view text) {
  std::vector<std::vector<std::string>> lines;
  bool continued = false;
  while (!text.empty()) {
    const absl::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(line.size());
    (continued ? lines.back() : lines.emplace_back()).emplace_back(line);
    continued =
        absl::EndsWith(absl::StripTrailingAsciiWhitespace(line.substr(0, line.find('#'))), "\\");
  }
  return lines;
}

using Settings = std::vector<std::pair<std::string, std::string>>;

Settings SettingsOf(const std::vector<std::string>& lines) {
  Settings settings;
  for (const std::string& line : lines) {
    for (const absl::string_view word :
         absl::StrSplit(absl::string_view(line).substr(0, line.find('#')),
                        absl::ByAnyChar(" \t\r\n\\"), absl::SkipEmpty())) {
      settings.push_back(absl::StrSplit(word, absl::MaxSplits('=', 1)));
    }
  }
  return settings;
}

bool IsOurRange(absl::string_view nodes, const v1::AdoptionPlan& plan) {
  return IsAmong(nodes.substr(0, nodes.find("-[")), plan.node_prefixes());
}

// Whether our line for a partition does the same as this setting of the stack's line.
bool IsCarriedOver(const std::string& key, const std::string& value, const v1::AdoptionPlan& plan) {
  constexpr std::array kWithAnyValue = {"PartitionName", "Default", "SuspendTimeout"};
  constexpr std::array kStock = {"Topology=tree", "ResumeTimeout=1200", "SuspendTime=300"};
  if (!absl::EqualsIgnoreCase(key, "Nodes"))
    return IsAmong(key, kWithAnyValue) || IsAmong(absl::StrCat(key, "=", value), kStock);
  const std::vector<std::string> members = absl::StrSplit(value, ',');
  return std::ranges::all_of(members, [&](const std::string& member) {
    return IsAmong(member, plan.nodesets()) || IsOurRange(member, plan);
  });
}

bool IsReplaced(const Settings& settings, const v1::AdoptionPlan& plan, bool keep_health) {
  if (settings.empty()) return false;
  const auto& [key, value] = settings.front();
  const std::string lower = absl::AsciiStrToLower(key);
  if (lower == "partitionname") return std::ranges::count(plan.partitions(), value) > 0;
  if (lower == "nodeset") return std::ranges::count(plan.nodesets(), value) > 0;
  if (lower == "nodename") return IsOurRange(value, plan);
  if (lower == "healthcheckprogram")
    return !keep_health && absl::EndsWith(value, "/healthchecks.sh");
  return lower == "resumeprogram" || lower == "suspendprogram";
}

std::string WithInclude(std::string text, const char* link) {
  const std::string line = IncludeLine(link) + "\n";
  if (absl::StrContains("\n" + text, "\n" + line)) return text;
  return absl::StrCat(text, text.empty() || text.ends_with('\n') ? "" : "\n", line);
}

// It keeps the file's owner and mode, and a link stays a link.
absl::Status Rewrite(const std::filesystem::path& path, const std::string& text) {
  std::error_code ignored;
  const std::string real = std::filesystem::weakly_canonical(path, ignored);
  struct stat old{.st_mode = 0644, .st_uid = geteuid(), .st_gid = getegid()};
  stat(real.c_str(), &old);
  RETURN_IF_ERROR(WriteFile(real, text, old.st_mode & 07777));
  if (chown(real.c_str(), old.st_uid, old.st_gid) != 0)
    return SystemError("cannot keep the owner of " + real);
  return absl::OkStatus();
}

absl::Status Link(const std::filesystem::path& link, const std::filesystem::path& target) {
  std::error_code error;
  if (std::filesystem::equivalent(link, target, error)) return absl::OkStatus();
  if (symlink(target.c_str(), link.c_str()) != 0)
    return SystemError("cannot make the link " + link.string());
  return absl::OkStatus();
}

std::filesystem::path Beside(const v1::AdoptionPlan& plan, const char* name) {
  return std::filesystem::path(plan.slurm_conf()).replace_filename(name);
}

absl::StatusOr<std::string> ReadGresConf(const v1::AdoptionPlan& plan) {
  absl::StatusOr<std::string> text = ReadFile(Beside(plan, "gres.conf"));
  return absl::IsNotFound(text.status()) ? "" : text;
}

}  // namespace

ConfEdit HandOver(absl::string_view slurm_conf, const v1::AdoptionPlan& plan, bool keep_health) {
  ConfEdit edit;
  for (const std::vector<std::string>& lines : LogicalLines(slurm_conf)) {
    const Settings settings = SettingsOf(lines);
    // An Include with a folder would be missing on configless nodes.
    const bool by_path = settings.size() == 2 &&
                         absl::EqualsIgnoreCase(settings[0].first, "Include") &&
                         settings[1].first == absl::StrCat(plan.managed_dir(), "/", kConfLink);
    const bool off = by_path || IsReplaced(settings, plan, keep_health);
    for (const std::string& line : lines) {
      absl::StrAppend(&edit.text, off ? kOffMark : "", line);
      if (off) edit.turned_off.emplace_back(absl::StripAsciiWhitespace(line));
    }
    if (!off || !absl::EqualsIgnoreCase(settings.front().first, "PartitionName")) continue;
    for (const auto& [key, value] : settings) {
      if (IsCarriedOver(key, value, plan)) continue;
      edit.lost.push_back(absl::StrCat(key, "=", value, " of partition ", settings.front().second));
    }
  }
  edit.text = WithInclude(std::move(edit.text), kConfLink);
  return edit;
}

std::string HandBack(absl::string_view conf) {
  std::string text;
  for (const std::vector<std::string>& lines : LogicalLines(conf)) {
    for (const std::string& line : lines) {
      const absl::string_view bare = absl::StripAsciiWhitespace(line);
      if (bare == IncludeLine(kConfLink) || bare == IncludeLine(kGresLink)) continue;
      // Beside the stack's own lines, our file would define the same names again.
      if (absl::StartsWith(line, kOffMark) && absl::EndsWith(bare, absl::StrCat("/", kConfLink)))
        continue;
      absl::StrAppend(&text, absl::StripPrefix(line, kOffMark));
    }
  }
  return text;
}

absl::Status WriteHandOver(const v1::AdoptionPlan& plan, const std::string& slurm_conf) {
  RETURN_IF_ERROR(Link(Beside(plan, kConfLink), absl::StrCat(plan.managed_dir(), "/mgmt.conf")));
  RETURN_IF_ERROR(Link(Beside(plan, kGresLink), absl::StrCat(plan.managed_dir(), "/gres.conf")));
  ASSIGN_OR_RETURN(const std::string gres, ReadGresConf(plan));
  if (!absl::StrContains(gres, plan.managed_dir() + "/gres.conf")) {
    RETURN_IF_ERROR(Rewrite(Beside(plan, "gres.conf"), WithInclude(gres, kGresLink)));
  }
  return Rewrite(plan.slurm_conf(), slurm_conf);
}

absl::Status HandTopologyOver(const v1::AdoptionPlan& plan) {
  const std::filesystem::path theirs = Beside(plan, kTopology);
  const std::string ours = absl::StrCat(plan.managed_dir(), "/", kTopology);
  std::error_code ignored;
  if (!std::filesystem::exists(theirs, ignored) ||
      std::filesystem::equivalent(theirs, ours, ignored)) {
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const std::string text, ReadFile(theirs));
  RETURN_IF_ERROR(WriteFile(Beside(plan, kStackTopology), text));
  RETURN_IF_ERROR(WriteFile(ours, text));
  // Slurm must find a file there at every moment.
  const std::filesystem::path link = Beside(plan, "topology.yaml.new");
  RETURN_IF_ERROR(Link(link, ours));
  if (rename(link.c_str(), theirs.c_str()) != 0)
    return SystemError("cannot replace " + theirs.string());
  return absl::OkStatus();
}

absl::Status RevertHandOver(const v1::AdoptionPlan& plan, const std::string& slurm_conf) {
  RETURN_IF_ERROR(Rewrite(plan.slurm_conf(), slurm_conf));
  // An earlier run has handed the files over, and that stands.
  if (HandBack(slurm_conf) != slurm_conf) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::string gres, ReadGresConf(plan));
  if (HandBack(gres) != gres) RETURN_IF_ERROR(Rewrite(Beside(plan, "gres.conf"), HandBack(gres)));
  for (const char* link : {kConfLink, kGresLink}) {
    std::error_code ignored;
    if (std::filesystem::is_symlink(Beside(plan, link), ignored))
      std::filesystem::remove(Beside(plan, link), ignored);
  }
  return absl::OkStatus();
}

absl::Status WriteHandBack(const v1::AdoptionPlan& plan) {
  if (rename(Beside(plan, kStackTopology).c_str(), Beside(plan, kTopology).c_str()) != 0 &&
      errno != ENOENT) {
    return SystemError("cannot restore " + Beside(plan, kTopology).string());
  }
  ASSIGN_OR_RETURN(const std::string conf, ReadFile(plan.slurm_conf()));
  RETURN_IF_ERROR(RevertHandOver(plan, HandBack(conf)));
  // At a later adoption, the daemon must not believe that Slurm still runs on its file.
  const std::string record = absl::StrCat(plan.managed_dir(), "/", kTakenRecord);
  if (unlink(record.c_str()) != 0 && errno != ENOENT) return SystemError("cannot remove " + record);
  return absl::OkStatus();
}

}  // namespace mgmt::client
