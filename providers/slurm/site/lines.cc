#include "providers/slurm/site/lines.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "providers/slurm/site/parameters.h"

namespace mgmt::slurm {
namespace {

ConfPair PairNamed(KeyTable table, const std::string& name, std::string value, Origin origin) {
  const SlurmKey* key = FindKey(table, name);
  if (key == nullptr) key = FindRenamedKey(table, name);
  return {key, key != nullptr ? key->name : name, std::move(value), std::move(origin)};
}

// The table of the line that a statement of slurm.conf starts.
KeyTable TableOfStatement(const Statement& statement) {
  for (const LineKind& kind : LineKinds()) {
    if (kind.file != absl::string_view("slurm.conf")) continue;
    if (FindKey(kind.table, statement.key) == FindKey(kind.table, kind.named_by)) return kind.table;
  }
  return KeyTable::kSlurm;
}

// Puppet writes values as they are, so some bring their own quotes.
std::string WithoutQuotes(const std::string& item) {
  const bool quoted = item.size() >= 2 && item.front() == '"' && item.back() == '"';
  return quoted ? item.substr(1, item.size() - 2) : item;
}

}  // namespace

std::string Origin::Text() const {
  if (path.empty()) return source_line;
  return absl::StrCat("slurm.", absl::StrJoin(path, "."), source_line.empty() ? "" : ": ",
                      source_line);
}

absl::Status SpecFault::ToStatus() const {
  return absl::InvalidArgumentError(absl::StrCat(origin.Text(), ": ", cause));
}

const ConfPair* DeclaredLine::Find(absl::string_view name) const {
  const auto found =
      std::ranges::find_if(pairs, [&](const ConfPair& pair) { return pair.name == name; });
  return found == pairs.end() ? nullptr : &*found;
}

std::string DeclaredLine::Value(absl::string_view name) const {
  const ConfPair* pair = Find(name);
  return pair == nullptr ? "" : pair->value;
}

void DeclaredLine::Add(const std::string& name, const std::vector<std::string>& items,
                       const Origin& from) {
  std::vector<std::string> kept;
  for (const std::string& item : items) {
    if (!item.empty() && item != kUnset) kept.push_back(WithoutQuotes(item));
  }
  if (!kept.empty()) pairs.push_back(PairNamed(table, name, absl::StrJoin(kept, ","), from));
}

std::string DeclaredLine::Text() const {
  return absl::StrJoin(pairs, " ", [](std::string* text, const ConfPair& pair) {
    absl::StrAppend(text, pair.name, "=", ConfSpelling(pair.value));
  });
}

std::vector<const ConfPair*> DeclaredLines::Find(absl::string_view key) const {
  std::vector<const ConfPair*> found;
  for (const DeclaredLine& line : lines) {
    if (line.table == table && absl::EqualsIgnoreCase(line.pairs[0].name, key)) {
      found.push_back(line.pairs.data());
    }
  }
  return found;
}

std::vector<std::string> DeclaredLines::Values(absl::string_view key) const {
  std::vector<std::string> values;
  for (const ConfPair* pair : Find(key)) values.push_back(pair->value);
  return values;
}

std::string DeclaredLines::Value(absl::string_view key) const {
  const std::vector<std::string> values = Values(key);
  return values.empty() ? "" : values.front();
}

void DeclaredLines::Set(const std::string& key, const std::vector<std::string>& items,
                        const Origin& origin) {
  const ConfPair named = PairNamed(table, key, "", {});
  std::erase_if(lines, [&](const DeclaredLine& line) {
    return line.table == table && line.pairs[0].name == named.name;
  });
  const auto add = [&](const std::vector<std::string>& of_line) {
    DeclaredLine line{.table = table, .origin = origin};
    line.Add(key, of_line, origin);
    if (!line.pairs.empty()) lines.push_back(std::move(line));
  };
  if (named.key == nullptr || !named.key->may_repeat()) return add(items);
  for (const std::string& item : items) add({item});
}

void DeclaredLines::AddItem(const std::string& key, const std::string& item, const Origin& origin) {
  const std::vector<const ConfPair*> found = Find(key);
  if (found.empty()) return Set(key, {item}, origin);
  const ConfPair before = *found[0];
  const auto is_item = [&](const std::string& each) { return absl::EqualsIgnoreCase(each, item); };
  if (std::ranges::none_of(SplitList(before.value), is_item)) {
    Set(key, {before.value, item}, before.origin);
  }
}

void DeclaredLines::Read(const std::vector<Statement>& statements,
                         const std::vector<std::string>& path) {
  for (const Statement& statement : statements) {
    const Origin origin{path, statement.where};
    const KeyTable of_line = table == KeyTable::kSlurm ? TableOfStatement(statement) : table;
    ConfPair first = PairNamed(of_line, statement.key, statement.value, origin);
    if (HoldsSettings(of_line) && (first.key == nullptr || !first.key->may_repeat())) {
      Set(first.name, {}, origin);
    }
    // Outside slurm.conf, the parser takes the attributes of most lines for settings.
    const bool goes_on = !HoldsSettings(table) && !lines.empty() &&
                         lines.back().origin.source_line == statement.where;
    if (!goes_on) lines.push_back({.table = of_line, .origin = origin});
    lines.back().pairs.push_back(std::move(first));
    for (const auto& [attribute, value] : statement.attributes) {
      lines.back().pairs.push_back(PairNamed(of_line, attribute, value, origin));
    }
  }
}

bool HoldsSettings(KeyTable table) {
  return table == KeyTable::kSlurm || table == KeyTable::kDbd || table == KeyTable::kCgroup ||
         table == KeyTable::kOci;
}

std::string ConfSpelling(absl::string_view value) {
  const std::string escaped = absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"#", "\\#"}});
  const bool is_word = !value.empty() && value.find_first_of(" \t") == value.npos;
  return is_word ? escaped : absl::StrCat("\"", escaped, "\"");
}

}  // namespace mgmt::slurm
