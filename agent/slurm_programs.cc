#include "agent/slurm_programs.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/status.h"
#include "base/text.h"

namespace mgmt::agent {
namespace {

absl::StatusOr<rlim_t> ParseLimit(absl::string_view text) {
  if (text == "infinity" || text == "unlimited") return RLIM_INFINITY;
  const size_t unit =
      text.empty() ? absl::string_view::npos : absl::string_view("KMGT").find(text.back());
  const size_t shift = unit == absl::string_view::npos ? 0 : 10 * (unit + 1);
  if (shift > 0) text.remove_suffix(1);
  rlim_t number = 0;
  if (absl::SimpleAtoi(text, &number) && number <= RLIM_INFINITY >> shift) return number << shift;
  return absl::InvalidArgumentError("it is neither a number nor infinity");
}

// Like systemd, it settles for the nearest hard limit that the kernel grants.
rlim_t GrantedLimit(int resource, rlim_t wanted) {
  rlim_t most_files = 0;
  if (resource == RLIMIT_NOFILE &&
      absl::SimpleAtoi(ReadFile("/proc/sys/fs/nr_open").value_or(""), &most_files)) {
    wanted = std::min(wanted, most_files);
  }
  rlimit own{};
  getrlimit(resource, &own);
  const rlimit raised{.rlim_cur = own.rlim_cur, .rlim_max = wanted};
  return wanted <= own.rlim_max || setrlimit(resource, &raised) == 0 ? wanted : own.rlim_max;
}

// From LimitNAME=SOFT[:HARD].
absl::StatusOr<std::string> PrlimitOption(const std::string& line) {
  const std::map<std::string, int> resources = {
      {"as", RLIMIT_AS},         {"core", RLIMIT_CORE},         {"cpu", RLIMIT_CPU},
      {"data", RLIMIT_DATA},     {"fsize", RLIMIT_FSIZE},       {"locks", RLIMIT_LOCKS},
      {"nice", RLIMIT_NICE},     {"memlock", RLIMIT_MEMLOCK},   {"nofile", RLIMIT_NOFILE},
      {"nproc", RLIMIT_NPROC},   {"msgqueue", RLIMIT_MSGQUEUE}, {"rss", RLIMIT_RSS},
      {"rtprio", RLIMIT_RTPRIO}, {"rttime", RLIMIT_RTTIME},     {"sigpending", RLIMIT_SIGPENDING},
      {"stack", RLIMIT_STACK}};
  const std::vector<std::string> parts = absl::StrSplit(line, absl::ByAnyChar("=:"));
  const auto resource = resources.find(absl::AsciiStrToLower(absl::StripPrefix(parts[0], "Limit")));
  if (resource == resources.end() || parts.size() < 2 || parts.size() > 3) {
    return absl::InvalidArgumentError("it is not a limit such as LimitNOFILE=8192");
  }
  ASSIGN_OR_RETURN(const rlim_t soft, ParseLimit(parts[1]));
  ASSIGN_OR_RETURN(const rlim_t wanted, ParseLimit(parts.back()));
  const rlim_t hard = GrantedLimit(resource->second, wanted);
  const auto word = [](rlim_t limit) {
    return limit == RLIM_INFINITY ? "unlimited" : std::to_string(limit);
  };
  return absl::StrCat("--", resource->first, "=", word(std::min(soft, hard)), ":", word(hard));
}

}  // namespace

std::string SlurmPrograms::Find(const std::string& name) const {
  for (const std::string& dir : bin_dirs) {
    std::string path = absl::StrCat(dir, "/", name);
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return name;
}

absl::StatusOr<std::vector<std::string>> SlurmPrograms::LimitWords() const {
  std::vector<std::string> words;
  if (slurmd_limits.empty()) return words;
  words.push_back("prlimit");
  for (const std::string& line : slurmd_limits) {
    const absl::StatusOr<std::string> option = PrlimitOption(line);
    RETURN_IF_ERROR(Annotate(option.status(), OneLine(line, 80)));
    words.push_back(*option);
  }
  words.push_back("--");
  return words;
}

}  // namespace mgmt::agent
