// What the parser, help, man pages and completion all need to know about the commands.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "client/command.h"

namespace mgmt::client {

using Words = std::vector<std::string>;

Subcommands AllCommands();

// What the options that every command has have said.
struct CommonValues {
  std::string socket;
  std::string credentials;
  std::string format;
  bool help = false;
  bool version = false;
};

class CommandTree {
 public:
  struct Path {
    const Subcommand* command;
    // The words that are not part of its name.
    Words rest;
  };

  explicit CommandTree(Subcommands commands);

  // Those that are not hidden, in the order of their definition.
  std::vector<const Subcommand*> ChildrenOf(const Subcommand& group) const;

  // The innermost command or group that the words name. The root has an empty name.
  Path Resolve(const Words& words) const;

 private:
  const Subcommand* Find(const std::string& name) const;

  Subcommands commands_;
};

// Such as "mgmt nodes list", and "list".
std::string FullName(const Subcommand& command);
std::string LastName(const Subcommand& command);

// Empty for a command that prints no data.
std::vector<Format> FormatsOf(const Subcommand& command);
const char* FormatName(Format format);

// Its own options, and then the common ones, which write to `common`.
Options OptionsOf(const Subcommand& command, CommonValues* common);

inline bool IsPositional(const Option& option) { return !option.names.starts_with('-'); }
inline bool IsFlag(const Option& option) { return std::holds_alternative<bool*>(option.target); }
inline bool IsList(const Option& option) { return std::holds_alternative<Words*>(option.target); }

// The names that are shown.
Words NamesOf(const Option& option);
// All names that work. One that turns a flag off keeps its !.
Words SpellingsOf(const Option& option);
// The option that a word such as --cluster or --cluster=a gives, or null.
const Option* FindOption(const Options& options, absl::string_view word);

}  // namespace mgmt::client
