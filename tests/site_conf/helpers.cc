#include "tests/site_conf/helpers.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/files.h"

namespace mgmt::config {

v1::SlurmSettings SettingsIn(const std::string& dir) {
  v1::SlurmSettings settings;
  settings.set_conf(dir + "/slurm.conf");
  settings.set_managed_dir(dir + "/mgmt");
  return settings;
}

std::string SlurmSection(const std::string& lines) {
  return "slurm:\n  " + absl::StrReplaceAll(lines, {{"\n", "\n  "}}) + "\n";
}

FileTexts Rendered(const v1::Site& site, slurm::Version version, const std::string& own,
                   const std::string& dir) {
  const slurm::SiteConf conf{.statements = Must(slurm::ParseStatements("own", own))};
  FileTexts texts = {{"slurm.conf", ""}};
  for (const auto& line : Must(RenderSlurmConf(site, SettingsIn(dir), version, conf)).statements) {
    texts["slurm.conf"] += line.text + "\n";
  }
  for (const auto& file : Must(RenderSlurmFiles(site, SettingsIn(dir), version, conf))) {
    texts[std::filesystem::path(file.path).filename()] = file.content;
  }
  return texts;
}

std::multiset<std::string> Meaning(const std::string& text) {
  std::multiset<std::string> lines;
  const std::string joined = absl::AsciiStrToLower(absl::StrReplaceAll(text, {{"\\\n", ""}}));
  for (const absl::string_view line : absl::StrSplit(joined, '\n')) {
    std::vector<std::string> words(1);
    bool quoted = false;
    for (size_t i = 0; i < line.size() && line[i] != '#'; ++i) {
      if (line[i] == '"') {
        quoted = !quoted;
      } else if (line[i] == ' ' && !quoted) {
        words.emplace_back();
      } else {
        words.back() += line[line[i] == '\\' ? ++i : i];
      }
    }
    std::erase(words, "");
    std::ranges::sort(words);
    if (!words.empty() && line.substr(0, 8) != "include ") lines.insert(absl::StrJoin(words, " "));
  }
  return lines;
}

v1::Site Applied(const v1::ClusterFile& file) {
  return Must(CheckEditedFile(file, {DescribeKnownShape}, {})).site;
}

Imported ImportedFrom(const TempDir& dir, const FileTexts& files, slurm::Version version) {
  for (const auto& [name, text] : files) Must(WriteFile(dir / name, text));
  return Must(ImportSlurmConf({.path = dir / "slurm.conf",
                               .version = version,
                               .managed_dir = dir / "mgmt",
                               .secrets_dir = dir / "secrets"}));
}

}  // namespace mgmt::config
