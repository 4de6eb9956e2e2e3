// The part of properties.h that deals with values.

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/hostlist.h"
#include "base/status.h"
#include "base/text.h"
#include "providers/slurm/accounting/properties.h"

namespace mgmt::slurm::accounting {
namespace {

using Normal = absl::StatusOr<std::string>;

// slurmdbd ignores larger numbers, and takes the next one for `parent`.
constexpr int64_t kLargestCount = 2147483646;
constexpr size_t kLongestText = 255;
constexpr size_t kLongestValue = 1000;

absl::Status IsNot(absl::string_view text, absl::string_view what) {
  return absl::InvalidArgumentError(absl::StrCat("'", OneLine(text, 80), "' is not ", what));
}

bool MadeOf(absl::string_view text, absl::string_view signs) {
  return !text.empty() && std::ranges::all_of(text, [&](char letter) {
    return absl::ascii_isalnum(letter) || absl::StrContains(signs, letter);
  });
}

std::optional<int64_t> WholeNumber(absl::string_view text) {
  int64_t number = 0;
  if (!std::ranges::all_of(text, absl::ascii_isdigit) || !absl::SimpleAtoi(text, &number) ||
      number > kLargestCount) {
    return std::nullopt;
  }
  return number;
}

// Slurm lowers the case and turns quotes into '`'. It would hand a backslash to SQL.
Normal NormalText(absl::string_view text) {
  std::string normal = absl::AsciiStrToLower(text);
  for (char& letter : normal) {
    if (absl::ascii_iscntrl(letter)) letter = ' ';
    if (letter == '"' || letter == '\'') letter = '`';
    if (letter == '\\') letter = '/';
  }
  absl::StripAsciiWhitespace(&normal);
  if (normal.size() > kLongestText) return IsNot(text, "a text of at most 255 bytes");
  return normal;
}

Normal NormalChoice(const Property& property, absl::string_view text) {
  for (const std::string& choice : property.choices) {
    if (absl::EqualsIgnoreCase(choice, text)) return choice;
  }
  const std::string nearest = NearestSpelling(text, property.choices);
  return IsNot(text, nearest.empty() ? "one of " + absl::StrJoin(property.choices, ", ")
                                     : "known; did you mean '" + nearest + "'?");
}

Normal NormalFlag(const Property& property, absl::string_view text) {
  const std::string flag = absl::AsciiStrToUpper(text);
  if (flag == "LICENSE_ONLY") return "ANY_NODES";
  if (flag == "STATIC") return "STATIC_ALLOC";
  if (flag == "NO_HOLD_JOBS_AFTER_END") return "NO_HOLD_JOBS_AFTER";
  if (flag == "PURGE_COMP") return "PURGE_COMP=00:05:00";
  absl::string_view span = flag;
  if (!absl::ConsumePrefix(&span, "PURGE_COMP=")) return NormalChoice(property, flag);
  const std::optional<int64_t> seconds = ParseSpan(span);
  if (!seconds) return IsNot(span, "a time such as 00:05:00");
  return "PURGE_COMP=" + FormatSpan(*seconds);
}

// Empty for name=-1. Memory and burst buffers count in megabytes.
Normal NormalTres(absl::string_view item) {
  constexpr char kRule[] = "a resource with its amount, such as cpu=4, mem=8G or gres/gpu=2";
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(absl::AsciiStrToLower(item), absl::MaxSplits('=', 1));
  const std::string& name = parts.first;
  absl::string_view amount = parts.second;
  if (!MadeOf(name, "_.-/:@") || amount.empty()) return IsNot(item, kRule);
  if (!absl::StrContains(name, '/')) {
    const Property plain{.choices = {"billing", "cpu", "energy", "mem", "node", "pages", "vmem"}};
    RETURN_IF_ERROR(NormalChoice(plain, name).status());
  }
  if (amount == "-1") return "";
  const bool megabytes = name == "mem" || name.starts_with("bb/");
  double scale = 1;
  if (const size_t unit = absl::string_view("kmgtp").find(amount.back());
      unit != absl::string_view::npos) {
    scale = std::pow(1024.0, static_cast<double>(unit) + (megabytes ? -1 : 1));
    amount.remove_suffix(1);
  }
  double number = 0;
  if (amount.find_first_not_of("0123456789.") != absl::string_view::npos ||
      !absl::SimpleAtod(amount, &number) || number * scale > 9e15 ||
      number * scale != std::floor(number * scale)) {
    return IsNot(item, kRule);
  }
  const auto count = static_cast<int64_t>(number * scale);
  if (!megabytes || count == 0) return absl::StrCat(name, "=", count);
  return count % 1024 == 0 ? absl::StrCat(name, "=", count / 1024, "G")
                           : absl::StrCat(name, "=", count, "M");
}

Normal NormalLicense(absl::string_view item) {
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(item, absl::MaxSplits(absl::ByAnyChar("=:"), 1));
  const std::optional<int64_t> count = parts.second.empty() ? 1 : WholeNumber(parts.second);
  if (!IsName(parts.first) || !count) return IsNot(item, "a licence with its count");
  return absl::StrCat(parts.first, "=", *count);
}

Normal NormalItem(const Property& property, absl::string_view item) {
  switch (property.type) {
    case kTokens:
      if (!IsName(absl::StripPrefix(item, "-"))) return IsNot(item, kNameRule);
      return std::string(item);
    case kTres:
      return NormalTres(item);
    case kLicenses:
      return NormalLicense(item);
    case kChoices:
      return NormalChoice(property, item);
    case kReservationFlags:
      return NormalFlag(property, item);
    default:
      if (!IsName(item)) return IsNot(item, kNameRule);
      return absl::AsciiStrToLower(item);
  }
}

Normal NormalList(const Property& property, absl::string_view text) {
  std::set<std::string> items;
  std::set<std::string> names;
  for (const std::string& given : ItemsOf(text)) {
    ASSIGN_OR_RETURN(const std::string item, NormalItem(property, given));
    if (item.empty() || !items.insert(item).second) continue;
    if (!names.insert(NameOfItem(item)).second) {
      return absl::InvalidArgumentError(NameOfItem(item) + " has two values");
    }
  }
  std::string list = absl::StrJoin(items, ",");
  if (list.size() > kLongestValue) return IsNot(text, "a list of at most 1000 bytes");
  return list;
}

Normal NormalTime(const Property& property, absl::string_view text) {
  std::optional<int64_t> seconds = property.type == kSeconds ? WholeNumber(text) : std::nullopt;
  if (!seconds) seconds = ParseSpan(text);
  if (!seconds) return IsNot(text, "a time such as 30, 12:00:00 or 2-00:00:00");
  if (property.type == kSeconds) return absl::StrCat(*seconds);
  return FormatSpan(property.type == kMinutes ? (*seconds + 59) / 60 * 60 : *seconds);
}

Normal NormalFactor(absl::string_view text) {
  double number = 0;
  if (!absl::SimpleAtod(text, &number) || !(number >= 0 && number <= 1e6)) {
    return IsNot(text, "a number from 0 to 1000000");
  }
  std::string normal = absl::StrFormat("%.6f", std::abs(number));
  normal.erase(normal.find_last_not_of('0') + 1);
  return std::string(absl::StripSuffix(normal, "."));
}

Normal NormalHostlist(absl::string_view text) {
  if (absl::EqualsIgnoreCase(text, "ALL")) return "ALL";
  if (!MadeOf(text, "_.-[],")) return IsNot(text, "a list of nodes such as gpu-[1-4], or ALL");
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ExpandHostlist(text));
  const std::set<std::string> distinct(names.begin(), names.end());
  return FoldHostlist({distinct.begin(), distinct.end()});
}

bool MeansNoLimit(Property::Type type, absl::string_view text) {
  const bool is_limit = type == kCount || type == kShares || type == kFactor || type == kMinutes ||
                        type == kSeconds || type == kSpan;
  return is_limit && (text == "-1" || absl::EqualsIgnoreCase(text, "unlimited") ||
                      absl::EqualsIgnoreCase(text, "infinite"));
}

}  // namespace

absl::StatusOr<std::string> Normalize(const Property& property, absl::string_view text) {
  if (property.unset && MeansNoLimit(property.type, text)) return *property.unset;
  switch (property.type) {
    case kName:
      return NormalItem(property, text);
    case kPhrase:
      if (!MadeOf(text, "_.-,:&|()[]*") || text.size() > kLongestValue) {
        return IsNot(text, "made of letters, digits and _.-,:&|()[]*");
      }
      return std::string(text);
    case kText:
      return NormalText(text);
    case kShares:
      if (absl::EqualsIgnoreCase(text, "parent")) return "parent";
      [[fallthrough]];
    case kCount:
      if (const std::optional<int64_t> count = WholeNumber(text)) return absl::StrCat(*count);
      return IsNot(text, absl::StrCat("a whole number from 0 to ", kLargestCount));
    case kFactor:
      return NormalFactor(text);
    case kMinutes:
    case kSeconds:
    case kSpan:
      return NormalTime(property, text);
    case kHostlist:
      return NormalHostlist(text);
    case kChoice:
      return NormalChoice(property, text);
    default:
      return NormalList(property, text);
  }
}

std::string NormalizeListed(const Property& property, absl::string_view text) {
  if (text.empty()) return property.unset.value_or("");
  if (property.type != kChoices && property.type != kReservationFlags) {
    return Normalize(property, text).value_or(std::string(text));
  }
  // Slurm adds flags that cannot be set.
  std::set<std::string> known;
  for (const std::string& item : ItemsOf(text)) {
    if (const Normal flag = NormalItem(property, item); flag.ok()) known.insert(*flag);
  }
  return absl::StrJoin(known, ",");
}

std::string Argument(const Property& property, const std::string& wanted, const std::string& live) {
  switch (property.type) {
    case kTres: {
      // Slurm keeps the resources that are not named.
      std::set<std::string> items = ItemsOf(wanted);
      for (const std::string& old : ItemsOf(live)) {
        const std::string start = NameOfItem(old) + "=";
        if (!absl::StrContains("," + wanted, "," + start)) items.insert(start + "-1");
      }
      return absl::StrJoin(items, ",");
    }
    case kLicenses: {
      std::string list = wanted;
      std::ranges::replace(list, '=', ':');
      return list;
    }
    case kChoice:
      return wanted == "drain_remove" ? "drain+remove" : wanted;
    case kName:
      return wanted.empty() && property.key == "default_qos" ? "-1" : wanted;
    case kCount:
    case kFactor:
    case kMinutes:
    case kSpan:
    case kChoices:
      return wanted.empty() ? "-1" : wanted;
    default:
      return wanted;
  }
}

bool IsName(absl::string_view text) {
  return MadeOf(text, "_.@-") && text.size() <= 64 && !absl::StrContains(".@-", text[0]);
}

std::set<std::string> ItemsOf(absl::string_view list) {
  std::set<std::string> items;
  for (const absl::string_view item : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
    items.emplace(absl::StripAsciiWhitespace(item));
  }
  return items;
}

std::string NameOfItem(const std::string& item) { return item.substr(0, item.find('=')); }

std::optional<int64_t> ParseSpan(absl::string_view text) {
  const size_t dash = text.find('-');
  const bool has_days = dash != absl::string_view::npos;
  const std::optional<int64_t> days = has_days ? WholeNumber(text.substr(0, dash)) : 0;
  const std::vector<absl::string_view> parts =
      absl::StrSplit(has_days ? text.substr(dash + 1) : text, ':');
  if (!days || parts.size() > 3) return std::nullopt;
  int64_t seconds = *days * 86400;
  int64_t unit = has_days || parts.size() == 3 ? 3600 : 60;
  for (const absl::string_view part : parts) {
    const std::optional<int64_t> count = WholeNumber(part);
    if (!count) return std::nullopt;
    seconds += *count * unit;
    unit /= 60;
  }
  return seconds > kLargestCount ? std::nullopt : std::optional(seconds);
}

std::string FormatSpan(int64_t seconds) {
  return absl::StrFormat("%s%02d:%02d:%02d",
                         seconds < 86400 ? "" : absl::StrCat(seconds / 86400, "-"),
                         seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
}

}  // namespace mgmt::slurm::accounting
