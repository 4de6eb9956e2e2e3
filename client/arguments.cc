#include "client/arguments.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"

namespace mgmt::client {
namespace {

// What the user gave for each option, and the words that are neither options nor their values.
struct Given {
  std::vector<Words> values;
  Words others;
};

std::string NameInErrors(const Option& option) {
  if (IsPositional(option)) return option.value_name.empty() ? option.names : option.value_name;
  const Words names = NamesOf(option);
  return names.front().starts_with("--") ? names.front() : names.back();
}

// Positional arguments are kept from CLI11, which would take "[ -f x ]" for a list.
absl::StatusOr<Given> SortWords(const Options& options, const Words& words) {
  const auto mark = std::ranges::find(words, "--");
  Words reversed;
  for (auto word = words.begin(); word != mark; ++word) {
    // For "--name=" CLI11 would take the next word as the value.
    const bool empty_value = word->starts_with("--") && word->find('=') == word->size() - 1;
    reversed.push_back(word->substr(0, word->size() - empty_value));
    if (empty_value) reversed.emplace_back();
  }
  std::ranges::reverse(reversed);
  CLI::App app;
  app.set_help_flag();
  app.allow_extras();
  std::vector<const CLI::Option*> added;
  for (const Option& option : options) {
    const std::string names = absl::StrJoin(SpellingsOf(option), ",");
    added.push_back(IsPositional(option) ? nullptr
                    : IsFlag(option)     ? app.add_flag(names)
                                         : app.add_option(names)->take_all());
  }
  Given given{std::vector<Words>(options.size()), {}};
  try {
    app.parse(std::move(reversed));
    for (size_t i = 0; i < options.size(); ++i) {
      if (added[i] == nullptr || added[i]->empty()) continue;
      if (!IsFlag(options[i])) {
        given.values[i] = added[i]->results();
        continue;
      }
      const bool on = added[i]->as<bool>();
      *std::get<bool*>(options[i].target) = on;
      if (on) given.values[i] = {""};
    }
  } catch (const CLI::ParseError& error) {
    return absl::InvalidArgumentError(error.what());
  }
  given.others = app.remaining();
  given.others.insert(given.others.end(), mark, words.end());
  return given;
}

absl::Status UnknownOption(const Options& options, const std::string& word) {
  const std::string name = word.substr(0, word.find('='));
  Words known;
  for (const Option& option : options) {
    if (IsPositional(option)) continue;
    for (std::string& spelling : NamesOf(option)) known.push_back(std::move(spelling));
  }
  return absl::InvalidArgumentError(
      absl::StrCat("there is no option ", OneLine(name, 80), DidYouMean(name, known)));
}

absl::Status PlacePositionals(const Options& options, Given& given) {
  bool only_positionals = false;
  size_t next = 0;
  for (const std::string& word : given.others) {
    if (!only_positionals && word.size() > 1 && word.front() == '-') {
      if (word != "--") return UnknownOption(options, word);
      only_positionals = true;
      continue;
    }
    while (next < options.size() && !IsPositional(options[next])) ++next;
    if (next == options.size()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the argument \"", OneLine(word, 80), "\" was not expected"));
    }
    given.values[next].push_back(word);
    if (!IsList(options[next])) ++next;
  }
  return absl::OkStatus();
}

absl::Status StoreValue(const Option& option, const std::string& value) {
  if (!option.choices.empty() && std::ranges::count(option.choices, value) == 0) {
    return absl::InvalidArgumentError(absl::StrCat("\"", OneLine(value, 80), "\" is not one of ",
                                                   absl::StrJoin(option.choices, ", "),
                                                   DidYouMean(value, option.choices)));
  }
  if (option.check) RETURN_IF_ERROR(option.check(value));
  if (std::string* const* text = std::get_if<std::string*>(&option.target)) {
    **text = value;
  } else if (IsList(option)) {
    std::get<Words*>(option.target)->push_back(value);
  } else if (int number = 0;
             !absl::SimpleAtoi(value, &number) || number < option.least || number > option.most) {
    return absl::InvalidArgumentError(
        absl::StrCat("expected a number from ", option.least, " to ", option.most));
  } else if (int* const* plain = std::get_if<int*>(&option.target)) {
    **plain = number;
  } else {
    *std::get<std::optional<int>*>(option.target) = number;
  }
  return absl::OkStatus();
}

absl::Status StoreValues(const Option& option, Words values) {
  if (IsFlag(option) || values.empty()) return absl::OkStatus();
  if (IsList(option)) {
    std::get<Words*>(option.target)->clear();
    if (!IsPositional(option)) values = absl::StrSplit(absl::StrJoin(values, ","), ',');
  } else if (values.size() > 1) {
    return absl::InvalidArgumentError("may be given only once");
  }
  for (const std::string& value : values) RETURN_IF_ERROR(StoreValue(option, value));
  return absl::OkStatus();
}

absl::Status CheckPresence(const Options& options, const Given& given) {
  for (const Option& option : options) {
    Words rivals;
    Words present;
    for (size_t i = 0; i < options.size(); ++i) {
      const bool rival = !option.one_of.empty() && options[i].one_of == option.one_of;
      if (!rival && &options[i] != &option) continue;
      rivals.push_back(NameInErrors(options[i]));
      if (!given.values[i].empty()) present.push_back(rivals.back());
    }
    if (present.size() > 1) {
      return absl::InvalidArgumentError(absl::StrJoin(present, " and ") + " do not go together");
    }
    if (present.empty() && option.required) {
      return absl::InvalidArgumentError(absl::StrJoin(rivals, " or ") + " is required");
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::string DidYouMean(absl::string_view word, const Words& known) {
  const std::string nearest = NearestSpelling(word, known);
  return nearest.empty() ? "" : "\nDid you mean " + nearest + "?";
}

absl::Status ParseArguments(const Options& options, const Words& words) {
  ASSIGN_OR_RETURN(Given given, SortWords(options, words));
  RETURN_IF_ERROR(PlacePositionals(options, given));
  for (size_t i = 0; i < options.size(); ++i) {
    RETURN_IF_ERROR(Annotate(StoreValues(options[i], given.values[i]), NameInErrors(options[i])));
  }
  return CheckPresence(options, given);
}

}  // namespace mgmt::client
