#include "providers/slurm/conf_file.h"

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"

namespace mgmt::slurm {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxIncludeDepth = 16;
constexpr int kMaxIncludedFiles = 2000;
constexpr size_t kMaxConfBytes = 32 << 20;
constexpr char kBlanks[] = " \t\r\v\f";

// Joined with its continuation lines, without comments and escapes.
struct ConfLine {
  std::string where;
  std::string text;
};

absl::Status ErrorAt(absl::string_view where, absl::string_view problem) {
  return absl::InvalidArgumentError(absl::StrCat(where, ": ", problem));
}

std::string Escaped(absl::string_view text) {
  return absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"#", "\\#"}});
}

// Returns whether the next line continues this one.
bool AppendUnescaped(absl::string_view line, std::string& text) {
  for (size_t i = 0; i < line.size() && line[i] != '#'; ++i) {
    if (line[i] == '\\') {
      const size_t next = line.find_first_not_of(kBlanks, ++i);
      if (next == line.npos || (next > i && line[next] == '#')) return true;
    }
    text += line[i];
  }
  return false;
}

std::vector<ConfLine> SplitLines(const std::string& name, absl::string_view content) {
  std::vector<ConfLine> lines;
  int number = 0;
  bool continued = false;
  for (const absl::string_view line : absl::StrSplit(content, '\n')) {
    ++number;
    if (!continued) lines.push_back({.where = absl::StrCat(name, ":", number)});
    continued = AppendUnescaped(line, lines.back().text);
    if (continued) continue;
    absl::StripTrailingAsciiWhitespace(&lines.back().text);
    if (lines.back().text.empty()) lines.pop_back();
  }
  return lines;
}

// Takes one Key=value off the front of `rest`.
std::optional<std::pair<std::string, std::string>> TakePair(absl::string_view& rest) {
  const size_t equals = rest.find('=');
  if (equals == rest.npos) return std::nullopt;
  const absl::string_view key = absl::StripAsciiWhitespace(rest.substr(0, equals));
  if (key.empty() || key.find_first_of(kBlanks) != key.npos) return std::nullopt;
  rest = absl::StripLeadingAsciiWhitespace(rest.substr(equals + 1));
  const size_t quote = absl::StartsWith(rest, "\"") ? rest.find('"', 1) : rest.npos;
  const size_t end = quote != rest.npos ? quote + 1 : rest.find_first_of(kBlanks);
  const absl::string_view value =
      quote != rest.npos ? rest.substr(1, quote - 1) : rest.substr(0, end);
  rest = absl::ClippedSubstr(rest, end);
  return std::pair(absl::AsciiStrToLower(key), std::string(value));
}

bool TakesAttributes(absl::string_view key) {
  return key == "nodename" || key == "nodeset" || key == "partitionname" || key == "downnodes" ||
         key == "frontendname";
}

absl::Status AppendStatements(const ConfLine& line, std::vector<Statement>& statements) {
  absl::string_view rest = line.text;
  bool in_definition = false;
  while (!(rest = absl::StripLeadingAsciiWhitespace(rest)).empty()) {
    const absl::string_view start = rest;
    const auto pair = TakePair(rest);
    if (!pair) return ErrorAt(line.where, "expected Key=value at: " + OneLine(start, 60));
    if (in_definition) {
      statements.back().attributes[pair->first] = pair->second;
      continue;
    }
    in_definition = TakesAttributes(pair->first);
    const size_t length = start.size() - (in_definition ? 0 : rest.size());
    statements.push_back({.where = line.where,
                          .key = pair->first,
                          .value = pair->second,
                          .text = Escaped(start.substr(0, length))});
  }
  return absl::OkStatus();
}

// Visits the lines of a file and of those that it includes, in Slurm's order.
class IncludeWalker {
 public:
  std::function<absl::Status(const ConfLine&)> on_line;
  // Called in place of reading `our_file`.
  std::function<absl::Status(const ConfLine&)> on_our_file;
  fs::path our_file;
  const Overlay* overlay = nullptr;
  // What %c stands for.
  std::string cluster_name;

  absl::Status Walk(const fs::path& path, int depth = 0) {
    if (depth == 0) top_folder_ = path.parent_path();
    ASSIGN_OR_RETURN(const std::string content, overlay->Read(path, kMaxConfBytes));
    bytes_ += content.size();
    for (const ConfLine& line : SplitLines(path, content)) {
      const std::vector<absl::string_view> words =
          absl::StrSplit(line.text, absl::MaxSplits(absl::ByAnyChar(kBlanks), 1));
      if (words.size() == 2 && absl::EqualsIgnoreCase(words[0], "include")) {
        RETURN_IF_ERROR(Include(line, absl::StripAsciiWhitespace(words[1]), path, depth));
      } else {
        RETURN_IF_ERROR(on_line(line));
      }
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Include(const ConfLine& line, absl::string_view name, const fs::path& from,
                       int depth) {
    if (absl::StrContains(name, '*')) {
      return ErrorAt(line.where, "Slurm does not expand * in an Include; name each file");
    }
    if (depth >= kMaxIncludeDepth || ++files_ > kMaxIncludedFiles || bytes_ > kMaxConfBytes) {
      return ErrorAt(line.where, "includes are too deep or too large; does a file include itself?");
    }
    // A relative name counts from the including file in Slurm 22.05, and later from slurm.conf.
    const std::string file = absl::StrReplaceAll(name, {{"%c", cluster_name}});
    fs::path path = from.parent_path() / file;
    if (!overlay->Exists(path)) path = top_folder_ / file;
    if (!our_file.empty() && overlay->Resolve(path) == overlay->Resolve(our_file)) {
      return on_our_file(line);
    }
    const absl::Status status = Walk(path, depth + 1);
    if (status.ok() || absl::IsInvalidArgument(status)) return status;
    return ErrorAt(line.where, status.message());
  }

  fs::path top_folder_;
  int files_ = 0;
  size_t bytes_ = 0;
};

bool IsDefault(const Statement& statement) {
  return statement.key != "nodeset" && absl::EqualsIgnoreCase(statement.value, "DEFAULT");
}

void TakeDefaults(const Statement& line, Statement& defaults) {
  for (const auto& [name, value] : line.attributes) defaults.attributes[name] = value;
  defaults.where = line.where;
}

}  // namespace

bool Statement::IsDefinition() const { return TakesAttributes(key); }

std::string Statement::Attribute(const std::string& name) const {
  const auto found = attributes.find(name);
  return found == attributes.end() ? "" : found->second;
}

absl::Status Statement::Error(absl::string_view problem) const { return ErrorAt(where, problem); }

const Statement* SiteConf::Last(absl::string_view key) const {
  const auto found = std::find_if(statements.rbegin(), statements.rend(),
                                  [&](const Statement& statement) { return statement.key == key; });
  return found == statements.rend() ? nullptr : &*found;
}

std::string SiteConf::Value(absl::string_view key, absl::string_view otherwise) const {
  const Statement* statement = Last(key);
  return statement != nullptr ? statement->value : std::string(otherwise);
}

std::vector<Statement> SiteConf::Definitions(absl::string_view key) const {
  std::vector<Statement> definitions;
  Statement defaults;
  for (const Statement& statement : statements) {
    if (statement.key != key) continue;
    if (IsDefault(statement)) {
      TakeDefaults(statement, defaults);
    } else {
      definitions.push_back(statement);
      definitions.back().attributes.insert(defaults.attributes.begin(), defaults.attributes.end());
    }
  }
  return definitions;
}

Statement SiteConf::Defaults(absl::string_view key) const {
  Statement defaults;
  for (size_t i = 0; i < include_at.value_or(statements.size()); ++i) {
    if (statements[i].key == key && IsDefault(statements[i])) TakeDefaults(statements[i], defaults);
  }
  return defaults;
}

absl::StatusOr<SiteConf> ReadSiteConf(const std::string& path, const std::string& our_file,
                                      const Overlay& overlay) {
  SiteConf site{.path = path};
  IncludeWalker walker;
  walker.overlay = &overlay;
  walker.our_file = our_file;
  walker.on_line = [&](const ConfLine& line) {
    size_t next = site.statements.size();
    RETURN_IF_ERROR(AppendStatements(line, site.statements));
    for (; next < site.statements.size(); ++next) {
      const Statement& added = site.statements[next];
      if (added.key == "clustername") walker.cluster_name = absl::AsciiStrToLower(added.value);
    }
    return absl::OkStatus();
  };
  walker.on_our_file = [&](const ConfLine& line) {
    if (site.include_at) return ErrorAt(line.where, our_file + " is included a second time");
    site.include_at = site.statements.size();
    return absl::OkStatus();
  };
  const absl::Status status = walker.Walk(path);
  if (!status.ok()) return absl::InvalidArgumentError(status.message());
  return site;
}

absl::StatusOr<std::vector<Statement>> ParseStatements(const std::string& name,
                                                       absl::string_view content) {
  std::vector<Statement> statements;
  for (const ConfLine& line : SplitLines(name, content)) {
    RETURN_IF_ERROR(AppendStatements(line, statements));
  }
  return statements;
}

absl::StatusOr<std::string> ReadFlattened(const std::string& path, const Overlay& overlay) {
  std::string text;
  IncludeWalker walker;
  walker.overlay = &overlay;
  walker.on_line = [&](const ConfLine& line) {
    absl::StrAppend(&text, Escaped(line.text), "\n");
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(walker.Walk(path));
  return text;
}

std::string LineOf(const Statement& statement) {
  const auto pair = [](const std::string& key, const std::string& value) {
    const char* quote = value.empty() || value.find_first_of(kBlanks) != value.npos ? "\"" : "";
    return absl::StrCat(key, "=", quote, Escaped(value), quote);
  };
  std::string line = pair(statement.key, statement.value);
  for (const auto& [key, value] : statement.attributes)
    absl::StrAppend(&line, " ", pair(key, value));
  return line;
}

std::vector<std::string> SplitList(absl::string_view list) {
  std::vector<std::string> items(1);
  bool in_brackets = false;
  for (const char letter : list) {
    if (letter == '[' || letter == ']') in_brackets = letter == '[';
    if (letter == ',' && !in_brackets) {
      items.emplace_back();
    } else if (!absl::ascii_isspace(letter)) {
      items.back() += letter;
    }
  }
  std::erase(items, "");
  return items;
}

}  // namespace mgmt::slurm
