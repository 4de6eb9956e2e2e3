#include "providers/slurm/site/fitting.h"

#include <filesystem>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace mgmt::slurm {
namespace {

constexpr char kFixedLines[] = "the daemon's setting fixed_lines";

std::string ReleaseText(Version version) {
  return absl::StrFormat("%02d.%02d", version.year, version.month);
}

// The values of each key that slurm.fixed_lines has for this file.
std::map<std::string, std::vector<std::string>> FixedFor(const DeclaredLines& file,
                                                         const v1::SlurmSettings& settings) {
  std::map<std::string, std::vector<std::string>> fixed;
  for (const std::string& line : settings.fixed_lines()) {
    const std::pair<std::string, std::string> pair = absl::StrSplit(line, absl::MaxSplits('=', 1));
    const size_t colon = pair.first.find(':');
    const bool names_file = colon != std::string::npos;
    if (file.name != (names_file ? pair.first.substr(0, colon) : "slurm.conf")) continue;
    const std::string name = pair.first.substr(names_file ? colon + 1 : 0);
    const SlurmKey* key = FindKey(file.table, name);
    fixed[key != nullptr ? key->name : name].push_back(pair.second);
  }
  return fixed;
}

}  // namespace

SectionLines LinesOf(const v1::Site& site, const v1::SlurmSettings& settings) {
  return LinesOf(site, std::filesystem::path(settings.conf()).parent_path().string());
}

std::vector<std::string> TakeFixedLines(const v1::SlurmSettings& settings, bool whole,
                                        DeclaredLines& file) {
  std::vector<std::string> notes;
  for (const auto& [key, values] : FixedFor(file, settings)) {
    const std::vector<std::string> declared = file.Values(key);
    if (declared.empty() && !whole) continue;
    const std::string origin = declared.empty() ? "" : file.Find(key)[0]->origin.Text();
    file.Set(key, values, {.source_line = kFixedLines});
    if (declared.empty() || declared == file.Values(key)) continue;
    const std::string value = absl::StrJoin(file.Values(key), " ");
    notes.push_back(absl::StrCat(origin, " is not used: ", kFixedLines,
                                 value.empty() ? " leaves out " : " has ", key,
                                 value.empty() ? "" : "=", OneLine(value, 200)));
  }
  return notes;
}

absl::Status CheckKeysExist(const DeclaredLines& file, Version version) {
  for (const DeclaredLine& line : file.lines) {
    for (const ConfPair& pair : line.pairs) {
      const auto refuse = [&](absl::string_view how, Version bound) {
        return SpecFault{pair.origin, absl::StrCat(pair.name, how, ReleaseText(bound),
                                                   ", and this is Slurm ", ReleaseText(version))}
            .ToStatus();
      };
      if (pair.key == nullptr) {
        return SpecFault{pair.origin, pair.name + ": " + WhyNoKey(line.table, pair.name)}
            .ToStatus();
      }
      if (version < pair.key->since) return refuse(" needs Slurm ", pair.key->since);
      if (version >= pair.key->until) return refuse(" was removed in Slurm ", pair.key->until);
      if (pair.key->may_repeat() && version < pair.key->repeats_since &&
          file.Find(pair.name).size() > 1) {
        return refuse(" takes several values only from Slurm ", pair.key->repeats_since);
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace mgmt::slurm
