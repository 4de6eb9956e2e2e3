#include "daemon/config/slurm/values.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/hostlist.h"
#include "base/text.h"
#include "daemon/config/checks.h"

namespace mgmt::config {
namespace {

using slurm::ValueRule;

constexpr size_t kLongestSlurmValue = 64 << 10;
constexpr size_t kLongestMatchedValue = 2000;

// A text is written in quotes and with escapes. In a word, those letters are a mistake.
std::string LetterFault(const std::string& value, bool is_text) {
  for (const char letter : value) {
    if (letter == '\n' || letter == '\r') return "has a line break, which would add a directive";
    if (absl::ascii_iscntrl(letter)) return "has a tab or another control character";
    if (letter == '"') return "has a quote, which Slurm's files cannot hold within a value";
    if (is_text) continue;
    if (letter == ' ') return "has a space, after which Slurm would read another key";
    if (letter == '#') return "has a #, which starts a comment in Slurm's files";
    if (letter == '\\') return "has a backslash, which Slurm would not read as one";
    if (!absl::ascii_isascii(letter)) return "has a letter that is not ASCII";
  }
  return "";
}

// Slurm only looks for the name of an option that takes no value.
std::string FalseFault(const std::string& word) {
  for (const absl::string_view item : absl::StrSplit(word, ',')) {
    if (absl::EndsWithIgnoreCase(item, "=false")) {
      return "has an option that is false, which Slurm would turn on; leave it out";
    }
  }
  return absl::EqualsIgnoreCase(word, "false") ? "would be a name to Slurm; write UNSET" : "";
}

std::string NumberFault(std::string value, uint64_t most) {
  absl::AsciiStrToLower(&value);
  if (most >= UINT16_MAX && (value == "infinite" || value == "unlimited")) return "";
  absl::string_view digits = value;
  const uint64_t factor = most > UINT16_MAX && absl::ConsumeSuffix(&digits, "k") ? 1024 : 1;
  uint64_t number = 0;
  if (!std::ranges::all_of(digits, absl::ascii_isdigit) || !absl::SimpleAtoi(digits, &number) ||
      number > most / factor) {
    return most > UINT32_MAX ? "is not a whole number without a unit; memory is in MB"
                             : absl::StrCat("is not a whole number from 0 to ", most);
  }
  const bool is_octal = digits[0] == '0' && number > 7;
  return is_octal ? "has a leading zero, so Slurm would read it as octal" : "";
}

// Slurm also finds some plugins without their kind, as in cons_tres for select/cons_tres.
std::string ChoiceFault(const std::string& value, const char* allowed) {
  const std::vector<std::string> choices = absl::StrSplit(allowed, ' ');
  for (const std::string& choice : choices) {
    const absl::string_view bare = absl::ClippedSubstr(choice, choice.find('/') + 1);
    if (absl::EqualsIgnoreCase(value, choice) || absl::EqualsIgnoreCase(value, bare)) return "";
  }
  const std::string nearest = value.size() > 2 ? NearestSpelling(value, choices) : "";
  if (!nearest.empty()) return absl::StrCat("is not known to Slurm; did you mean ", nearest, "?");
  return "is not one of " + absl::StrJoin(choices, ", ");
}

std::string HostlistFault(const std::string& value, size_t& hosts) {
  if (value.empty()) return "";
  const auto names = ExpandHostlist(value);
  if (!names.ok()) return absl::StrCat("is not a hostlist: ", names.status().message());
  hosts += names->size();
  const bool plain = std::ranges::all_of(value, [](char letter) {
    return absl::ascii_isalnum(letter) || absl::StrContains("_.:,[]-", letter);
  });
  return plain && !names->empty() ? "" : "is not a hostlist such as gpu-[1-4],login";
}

}  // namespace

std::string InlineSecretFault(const slurm::ConfPair& pair) {
  if (pair.name == "StoragePass") {
    return "a secret is never written here; name its file with slurmdbd_storage_pass_file";
  }
  // For slurmdbd, this key is the path of munge's socket.
  const bool is_socket = pair.name == "AccountingStoragePass" &&
                         (pair.value.starts_with('/') || pair.value.starts_with("socket="));
  if (is_socket || !pair.name.ends_with("Pass")) return "";
  return "a secret is never written here, and every user can read slurm.conf; keep it in a "
         "slurm.conf of your own";
}

std::string SlurmValueFault(const ValueRule& rule, const std::string& value, size_t& hosts) {
  if (value.size() > kLongestSlurmValue) return "is longer than 64 KiB";
  std::string fault = LetterFault(value, rule.kind == ValueRule::kText);
  if (fault.empty() && rule.kind != ValueRule::kText && absl::StrContains(value, "%{")) {
    fault = "has %{...}, which only Puppet fills in";
  }
  if (fault.empty() && rule.kind == ValueRule::kWord) fault = FalseFault(value);
  if (fault.empty() && rule.kind == ValueRule::kListOf) {
    for (const absl::string_view part : absl::StrSplit(value, ',', absl::SkipEmpty())) {
      const std::string item(part);
      fault = ChoiceFault(item, rule.allowed);
      if (!fault.empty()) return absl::StrCat(Quote(item), " ", fault);
    }
  }
  if (fault.empty() && rule.kind == ValueRule::kNumber) fault = NumberFault(value, rule.most);
  if (fault.empty() && rule.kind == ValueRule::kHosts) fault = HostlistFault(value, hosts);
  if (fault.empty() && rule.kind == ValueRule::kOneOf) fault = ChoiceFault(value, rule.allowed);
  if (fault.empty() && rule.kind == ValueRule::kPattern &&
      !Fits(absl::AsciiStrToLower(value), {rule.allowed, "", kLongestMatchedValue})) {
    fault = absl::StrCat("is not ", rule.description);
  }
  return fault.empty() ? "" : absl::StrCat(Quote(value), " ", fault);
}

}  // namespace mgmt::config
