#include "providers/slurm/changes/compare.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "providers/slurm/changes/files.h"
#include "providers/slurm/gres_file.h"
#include "providers/slurm/node_files.h"
#include "providers/slurm/site/old_spellings.h"

namespace mgmt::slurm::changes {
namespace {

constexpr const char* kDefinitionKeys[] = {"nodename", "nodeset", "partitionname", "downnodes",
                                           "frontendname"};

std::string PlainValue(const std::string& key, const std::string& value) {
  std::string lower = absl::AsciiStrToLower(value);
  if (lower == "yes" || lower == "true") return "yes";
  if (lower == "no" || lower == "false") return "no";
  if (key == "state") return lower;
  if (!absl::EndsWith(key, "parameters") && !absl::EndsWith(key, "flags")) return value;
  std::vector<std::string> items = SplitList(value);
  std::ranges::sort(items);
  return absl::StrJoin(items, ",");
}

std::map<std::string, std::string> Meaning(const SiteConf& conf) {
  std::map<std::string, std::string> by_key;
  for (const Statement& line : conf.statements) {
    if (line.IsDefinition()) continue;
    absl::StrAppend(&by_key[line.key], PlainValue(line.key, line.value), "\n");
  }
  for (const char* key : kDefinitionKeys) {
    for (const Statement& line : PlainDefinitions(conf, key)) by_key[key] += LineOf(line) + "\n";
  }
  return by_key;
}

// The words of each line that is no comment. Where they are Key=value, their order is lost.
std::vector<std::vector<std::string>> Words(const std::string& text, bool has_pairs) {
  std::vector<std::vector<std::string>> lines;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    if (!has_pairs) line = line.substr(0, line.find('#'));
    std::vector<std::string> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
    if (words.empty()) continue;
    if (const auto pairs = ParseStatements("", line); has_pairs && pairs.ok()) {
      words.clear();
      for (const Statement& pair : *pairs) {
        words.push_back(pair.key + "=" + PlainValue(pair.key, pair.value));
        for (const auto& [key, value] : pair.attributes) {
          words.push_back(key + "=" + PlainValue(key, value));
        }
      }
      std::ranges::sort(words);
    }
    lines.push_back(std::move(words));
  }
  return lines;
}

}  // namespace

SiteConf Respelled(const SiteConf& conf, Version version) {
  return {.path = conf.path,
          .statements = InTodaysSpelling(KeyTable::kSlurm, conf.statements, version)};
}

std::set<std::string> ChangedKeys(const SiteConf& before, const SiteConf& after, Version version) {
  if (Flatten(before) == Flatten(after)) return {};
  std::map<std::string, std::string> old = Meaning(Respelled(before, version));
  std::set<std::string> keys;
  for (const auto& [key, value] : Meaning(Respelled(after, version))) {
    if (old[key] != value) keys.insert(key);
    old.erase(key);
  }
  for (const auto& [key, value] : old) keys.insert(key);
  return keys;
}

std::vector<Statement> PlainDefinitions(const SiteConf& conf, absl::string_view key) {
  std::vector<Statement> lines = conf.Definitions(key);
  for (Statement& line : lines) {
    for (auto& [name, value] : line.attributes) value = PlainValue(name, value);
  }
  return lines;
}

bool SaysTheSame(const std::string& path, const Overlay& before, const Overlay& after,
                 const std::string& our_gres, Version version) {
  const std::string name = NameOf(path);
  const auto read = [&](const Overlay& overlay) -> absl::StatusOr<std::string> {
    const absl::StatusOr<std::string> text = ReadSibling(path, overlay);
    if (absl::IsNotFound(text.status())) return std::string();
    if (!text.ok() || name != "gres.conf") return text;
    const std::string own = WithoutOurGres(*text, our_gres, overlay);
    const auto lines = ParseStatements(path, own);
    if (!lines.ok()) return own;
    // The pairs of a line without NodeName are statements of their own.
    std::string spelled;
    std::string where;
    for (const Statement& line : InTodaysSpelling(KeyTable::kGres, *lines, version)) {
      absl::StrAppend(&spelled, std::exchange(where, line.where) == line.where ? " " : "\n",
                      line.text);
    }
    return spelled;
  };
  const absl::StatusOr<std::string> old = read(before);
  const absl::StatusOr<std::string> now = read(after);
  if (!old.ok() || !now.ok()) return false;
  if (*old == *now || !absl::EndsWith(name, ".conf")) return *old == *now;
  auto old_words = Words(*old, name != "plugstack.conf");
  auto now_words = Words(*now, name != "plugstack.conf");
  // Only in these is the order of lines the order of things.
  if (name != "plugstack.conf" && name != "gres.conf" && name != "topology.conf" &&
      name != "oci.conf") {
    std::ranges::sort(old_words);
    std::ranges::sort(now_words);
  }
  return old_words == now_words;
}

}  // namespace mgmt::slurm::changes
