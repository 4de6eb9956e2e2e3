#include "client/help.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace mgmt::client {
namespace {

constexpr size_t kHelpWidth = 100;
constexpr size_t kWidestHeading = 28;

using HelpEntries = std::vector<std::pair<std::string, std::string>>;

std::string ValueName(const Option& option) {
  if (!option.value_name.empty()) return option.value_name;
  return IsPositional(option) ? absl::AsciiStrToUpper(option.names) : "VALUE";
}

std::string InSynopsis(const Option& option) {
  if (IsPositional(option)) return OptionHeading(option);
  const Words names = NamesOf(option);
  return IsFlag(option) ? names.front() : names.back() + " " + ValueName(option);
}

void AppendEntries(absl::string_view title, const HelpEntries& entries, std::string& text) {
  if (entries.empty()) return;
  size_t indent = 0;
  for (const auto& [heading, help] : entries) {
    if (heading.size() <= kWidestHeading) indent = std::max(indent, heading.size());
  }
  indent += 3;
  absl::StrAppend(&text, "\n", title, ":\n");
  for (const auto& [heading, help] : entries) {
    std::string line = "  " + heading;
    if (line.size() >= indent) text += std::exchange(line, "") + "\n";
    for (const absl::string_view word : absl::StrSplit(help, ' ', absl::SkipEmpty())) {
      if (line.size() > indent && line.size() + word.size() >= kHelpWidth) {
        text += std::exchange(line, "") + "\n";
      }
      line.resize(std::max(line.size(), indent), ' ');
      absl::StrAppend(&line, " ", word);
    }
    text += line + "\n";
  }
}

}  // namespace

std::string Synopsis(const Subcommand& command) {
  if (!command.run) return "[OPTIONS] COMMAND";
  Words parts;
  Words positionals;
  for (const Option& option : command.options) {
    if (IsPositional(option)) {
      positionals.push_back(option.required ? InSynopsis(option) : "[" + InSynopsis(option) + "]");
    } else if (option.required && option.one_of.empty()) {
      parts.push_back(InSynopsis(option));
    } else if (option.required) {
      Words rivals;
      for (const Option& rival : command.options) {
        if (rival.one_of == option.one_of) rivals.push_back(InSynopsis(rival));
      }
      if (rivals.front() != InSynopsis(option)) continue;
      parts.push_back("(" + absl::StrJoin(rivals, " | ") + ")");
    }
  }
  parts.push_back("[OPTIONS]");
  parts.insert(parts.end(), positionals.begin(), positionals.end());
  return absl::StrJoin(parts, " ");
}

std::string OptionHeading(const Option& option) {
  if (IsPositional(option)) return ValueName(option) + (IsList(option) ? "..." : "");
  return absl::StrJoin(NamesOf(option), ", ") + (IsFlag(option) ? "" : " " + ValueName(option));
}

std::string OptionHelp(const Option& option) {
  if (option.choices.empty()) return option.help;
  return absl::StrCat(option.help, ". One of: ", absl::StrJoin(option.choices, ", "));
}

std::string HelpText(const CommandTree& tree, const Subcommand& command) {
  std::string text =
      absl::StrCat(command.help, "\n\nUsage: ", FullName(command), " ", Synopsis(command), "\n");
  HelpEntries commands;
  for (const Subcommand* child : tree.ChildrenOf(command)) {
    commands.emplace_back(LastName(*child), child->help);
  }
  AppendEntries("Commands", commands, text);
  HelpEntries arguments;
  HelpEntries options;
  CommonValues unused;
  for (const Option& option : OptionsOf(command, &unused)) {
    (IsPositional(option) ? arguments : options)
        .emplace_back(OptionHeading(option), OptionHelp(option));
  }
  AppendEntries("Arguments", arguments, text);
  AppendEntries("Options", options, text);
  if (!command.details.empty()) {
    absl::StrAppend(&text, "\n", absl::StripTrailingAsciiWhitespace(command.details), "\n");
  }
  return text;
}

}  // namespace mgmt::client
