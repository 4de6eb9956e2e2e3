// mgmt completion. The scripts only pass the line to `mgmt complete-line`, so they never go stale.
#include <algorithm>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "client/command_tree.h"
#include "client/connection.h"
#include "client/output.h"
#include "mgmt/v1/nodes.grpc.pb.h"

namespace mgmt::client {
namespace {

// Bash replaces only what follows the last = or : of a word, which it gives as $2.
constexpr char kBashScript[] = R"(_mgmt() {
  local line=${COMP_LINE:0:COMP_POINT} reply
  local word=${line##*[[:space:]]}
  mapfile -t reply < <("${1/#\~/$HOME}" complete-line -- "$line" 2>/dev/null)
  COMPREPLY=("${reply[@]:1}")
  COMPREPLY=("${COMPREPLY[@]#"${word%"$2"}"}")
  if [[ ${reply[0]-} == files ]]; then compopt -o default; fi
  if [[ ${COMPREPLY[0]-} == *= ]]; then compopt -o nospace; fi
}
complete -F _mgmt mgmt
)";

constexpr char kZshScript[] = R"(#compdef mgmt
_mgmt() {
  local -a reply
  local line="${words[1,CURRENT-1]} $PREFIX"
  reply=("${(@f)$(${~words[1]} complete-line -- "$line" 2>/dev/null)}")
  if [[ $reply[1] == files ]]; then
    compset -P '--*='
    _files
    return
  fi
  shift reply
  compadd -Q -S '' -- ${(M)reply:#*=} || compadd -Q -- ${reply:#*=}
}
if [[ $funcstack[1] == _mgmt ]]; then _mgmt "$@"; else compdef _mgmt mgmt; fi
)";

// A shell must not hang on a daemon that does.
constexpr absl::Duration kCompletionTimeout = absl::Seconds(2);

struct Offers {
  bool files = false;
  // What comes before each of `words`.
  std::string head;
  Words words;
};

// What the words before the cursor have said.
struct Typed {
  // Set when the word at the cursor is this option's value.
  const Option* awaited = nullptr;
  size_t positionals = 0;
  bool only_positionals = false;
};

// Also fills the options that take one text, which is how the daemon gets named.
Typed ReadTyped(const Options& options, const Words& words) {
  Typed typed;
  for (const std::string& word : words) {
    const Option* option = std::exchange(typed.awaited, nullptr);
    size_t value_at = 0;
    if (option == nullptr && (typed.only_positionals || !word.starts_with('-'))) {
      ++typed.positionals;
    } else if (option == nullptr) {
      typed.only_positionals = word == "--";
      option = FindOption(options, word);
      value_at = word.find('=') + 1;
      if (option != nullptr && value_at == 0 && !IsFlag(*option)) std::swap(option, typed.awaited);
    }
    if (std::string* const* text = option ? std::get_if<std::string*>(&option->target) : nullptr) {
      **text = word.substr(value_at);
    }
  }
  return typed;
}

Words LiveNames(Completion kind, const std::string& prefix, const CommonValues& common) {
  using Request = v1::ListNamesRequest;
  Request request;
  request.set_kind(kind == Completion::kNodes            ? Request::NODES
                   : kind == Completion::kClusters       ? Request::CLUSTERS
                   : kind == Completion::kConfigurations ? Request::CONFIGURATIONS
                   : kind == Completion::kImages         ? Request::IMAGES
                                                         : Request::FIELDS);
  request.set_prefix(prefix);
  const auto response = Call(FindDaemon(common.socket, common.credentials),
                             &v1::Nodes::Stub::ListNames, request, kCompletionTimeout);
  return response.ok() ? Words(response->names().begin(), response->names().end()) : Words();
}

// The value begins at `start` in `word`.
Offers OfferValues(const Option& option, const std::string& word, size_t start,
                   const CommonValues& common) {
  const Completion kind = option.completion;
  if (kind == Completion::kFiles) return {.files = true};
  // Only the last element of a list is completed.
  start = std::max(start, word.rfind(',') + 1);
  if (kind == Completion::kFields) {
    start = std::min(word.find_first_not_of("+-", start), word.size());
  }
  Offers offers{.head = word.substr(0, start), .words = option.choices};
  if (kind == Completion::kNone) return offers;
  const bool is_key = kind == Completion::kFields && absl::StrContains(option.value_name, '=');
  for (const std::string& name : LiveNames(kind, word.substr(start), common)) {
    offers.words.push_back(is_key ? name + "=" : name);
  }
  return offers;
}

bool TakesWords(const Options& options) { return std::ranges::any_of(options, IsPositional); }

Offers OffersFor(const Words& before, const std::string& word) {
  const CommandTree tree(AllCommands());
  const CommandTree::Path path = tree.Resolve(before);
  CommonValues common;
  const Options options = OptionsOf(*path.command, &common);
  Typed typed = ReadTyped(options, path.rest);
  if (typed.awaited) return OfferValues(*typed.awaited, word, 0, common);
  Offers offers;
  if (!typed.only_positionals && word.starts_with('-')) {
    const Option* option = FindOption(options, word);
    const size_t start = word.find('=') + 1;
    if (option != nullptr && start > 0) return OfferValues(*option, word, start, common);
  } else if (!tree.ChildrenOf(*path.command).empty() && !TakesWords(options)) {
    for (const Subcommand* child : tree.ChildrenOf(*path.command)) {
      if (typed.positionals == 0) offers.words.push_back(LastName(*child));
    }
    return offers;
  } else {
    for (const Option& option : options) {
      if (!IsPositional(option) || (!IsList(option) && typed.positionals-- > 0)) continue;
      return OfferValues(option, word, 0, common);
    }
  }
  for (const Option& option : options) {
    for (const std::string& name : NamesOf(option)) {
      if (name.starts_with("--")) offers.words.push_back(name);
    }
  }
  return offers;
}

// The shell puts a word on the line as it is, so it must mean nothing to the shell.
bool IsPlainWord(const std::string& word) {
  return std::ranges::all_of(word, [](char letter) {
    return absl::ascii_isalnum(letter) || absl::StrContains("._-:=", letter);
  });
}

// Prints "files", or "words" and then what the line's last word may become, one a line.
absl::Status CompleteLine(const std::string& line) {
  Words words = absl::StrSplit(line, absl::ByAnyChar(" \t\n"));
  const std::string word = words.back();
  words.pop_back();
  std::erase(words, "");
  if (words.empty()) return absl::OkStatus();
  words.erase(words.begin());
  const Offers offers = OffersFor(words, word);
  PrintLine(offers.files ? "files" : "words");
  for (const std::string& offer : offers.words) {
    if (IsPlainWord(offer) && (offers.head + offer).starts_with(word))
      PrintLine(offers.head + offer);
  }
  return absl::OkStatus();
}

absl::Status PrintScript(const std::string& shell) {
  std::cout << (shell == "bash" ? kBashScript : kZshScript);
  return absl::OkStatus();
}

}  // namespace

Subcommands CompletionCommands() {
  const auto text = std::make_shared<std::string>();
  return {{.name = "completion",
           .help = "Print the script with which a shell completes commands and live names",
           .options = {{.names = "shell",
                        .help = "The shell",
                        .target = text.get(),
                        .required = true,
                        .choices = {"bash", "zsh"}}},
           .run = [text](const Invocation&) { return PrintScript(*text); },
           .details = "Examples:\n"
                      "  source <(mgmt completion bash)    # in ~/.bashrc\n"
                      "  source <(mgmt completion zsh)     # in ~/.zshrc, after compinit"},
          {.name = "complete-line",
           .options = {{.names = "line", .target = text.get(), .required = true}},
           .run = [text](const Invocation&) { return CompleteLine(*text); },
           .hidden = true}};
}

}  // namespace mgmt::client
