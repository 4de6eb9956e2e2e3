#include "sandbox/cloud/schema.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "sandbox/cloud/refusal.h"

namespace mgmt::emulator {
namespace {

constexpr int kMaxBodyDepth = 32;
constexpr size_t kMaxFreeformTags = 10;
constexpr size_t kMaxDefinedTags = 64;
constexpr size_t kMaxTagBytes = 5 * 1024;

absl::Status Unparsable(absl::string_view where, absl::string_view expected) {
  return Refusal(400, "CannotParseRequest",
                 absl::StrCat(where.empty() ? "The body" : where, " must be ", expected));
}

size_t Characters(const std::string& utf8) {
  return std::ranges::count_if(utf8, [](char byte) { return (byte & 0xC0) != 0x80; });
}

absl::Status CheckTagKey(const std::string& key, const std::string& where) {
  const auto allowed = [](char c) { return absl::ascii_isgraph(c) && c != '.'; };
  if (!key.empty() && key.size() <= 100 && std::ranges::all_of(key, allowed)) return {};
  return InvalidParameter("Invalid key '", key, "' in ", where,
                          ": use 1 to 100 printable ASCII characters, with no period or space");
}

absl::Status CheckTags(Json& tags, const std::string& where) {
  RETURN_IF_ERROR(Conform(tags, {{"*", "text"}}, where));
  for (const auto& [key, value] : tags.items()) {
    RETURN_IF_ERROR(CheckTagKey(key, where));
    if (Characters(value) > 256) {
      return InvalidParameter(where, ".", key, " is longer than 256 characters");
    }
  }
  return {};
}

absl::Status CheckTagCount(size_t count, size_t limit, const std::string& where) {
  return count <= limit ? absl::OkStatus()
                        : InvalidParameter(where, " has more than ", limit, " tags");
}

absl::Status CheckDefinedTags(Json& spaces, const std::string& where) {
  if (!spaces.is_object()) return Unparsable(where, "an object");
  size_t count = 0;
  for (const auto& [space, tags] : spaces.items()) {
    RETURN_IF_ERROR(CheckTagKey(space, where));
    RETURN_IF_ERROR(CheckTags(tags, absl::StrCat(where, ".", space)));
    count += tags.size();
  }
  return CheckTagCount(count, kMaxDefinedTags, where);
}

absl::Status ConformText(const std::string& text, const std::string& type,
                         const std::string& where) {
  if (type[0] == '=') {
    const std::set<std::string> words = absl::StrSplit(type.substr(1), '|');
    if (!words.contains(text)) return InvalidParameter(where, " must be one of ", type.substr(1));
  }
  if (text.empty() && type != "text") return InvalidParameter(where, " must not be empty");
  if (type == "name" && Characters(text) > 255) {
    return InvalidParameter(where, " is longer than 255 characters");
  }
  return {};
}

absl::Status ConformType(Json& value, const std::string& type, const std::string& where) {
  if (type == "any") return {};
  if (type == "not-emulated") {
    // Clients send an empty list or map for what they do not use.
    return value.empty() ? absl::OkStatus() : NotEmulated(where);
  }
  if (type == "defined-tags") return CheckDefinedTags(value, where);
  if (type == "freeform-tags") {
    RETURN_IF_ERROR(CheckTags(value, where));
    return CheckTagCount(value.size(), kMaxFreeformTags, where);
  }
  if (type == "bool") return value.is_boolean() ? absl::OkStatus() : Unparsable(where, "a boolean");
  if (type == "number") return value.is_number() ? absl::OkStatus() : Unparsable(where, "a number");
  if (absl::StrContains(type, "..")) {
    if (!value.is_number()) return Unparsable(where, "a number");
    const std::pair<std::string, std::string> range = absl::StrSplit(type, "..");
    const double number = value;
    if (number == std::floor(number) && number >= std::stod(range.first) &&
        number <= std::stod(range.second)) {
      return {};
    }
    return InvalidParameter(where, " must be a whole number from ", range.first, " to ",
                            range.second);
  }
  if (!value.is_string()) return Unparsable(where, "a string");
  return ConformText(value.get_ref<const std::string&>(), type, where);
}

absl::Status ConformObject(Json& object, const Json& schema, const std::string& where) {
  if (!object.is_object()) return Unparsable(where, "an object");
  const std::string prefix = where.empty() ? "" : where + ".";
  for (auto field = object.begin(); field != object.end();) {
    auto rule = schema.find(field.key());
    if (rule == schema.end()) rule = schema.find(field.key() + "*");
    if (rule == schema.end()) rule = schema.find("*");
    if (rule == schema.end()) return InvalidParameter("Unknown field ", prefix, field.key());
    if (field->is_null()) {
      field = object.erase(field);
    } else {
      RETURN_IF_ERROR(Conform(*field, *rule, prefix + field.key()));
      ++field;
    }
  }
  for (const auto& rule : schema.items()) {
    if (rule.key() == "*" || rule.key().back() != '*') continue;
    const std::string name = rule.key().substr(0, rule.key().size() - 1);
    if (!object.contains(name)) return MissingParameter(prefix + name);
  }
  if (schema.contains("freeformTags") && Serialize(Section(object, "freeformTags")).size() +
                                                 Serialize(Section(object, "definedTags")).size() >
                                             kMaxTagBytes) {
    return InvalidParameter("The tags are larger than 5 KB");
  }
  return {};
}

}  // namespace

absl::StatusOr<Json> ParseBody(const std::string& text) {
  bool too_deep = false;
  Json body = Json::parse(
      text,
      [&](int depth, Json::parse_event_t, Json&) {
        too_deep = too_deep || depth > kMaxBodyDepth;
        return !too_deep;
      },
      /*allow_exceptions=*/false);
  if (too_deep) return Unparsable("", absl::StrCat("at most ", kMaxBodyDepth, " levels deep"));
  if (body.is_discarded()) return Unparsable("", "JSON");
  return body;
}

absl::Status Conform(Json& value, const Json& schema, const std::string& where) {
  if (schema.is_object()) return ConformObject(value, schema, where);
  if (schema.is_string()) return ConformType(value, schema.get_ref<const std::string&>(), where);
  if (!value.is_array()) return Unparsable(where, "an array");
  for (size_t i = 0; i < value.size(); ++i) {
    RETURN_IF_ERROR(Conform(value[i], schema[0], absl::StrCat(where, "[", i, "]")));
  }
  return {};
}

std::string Serialize(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

const Json& Section(const Json& object, const char* name) {
  static const Json kEmpty = Json::object();
  const auto found = object.find(name);
  return found == object.end() ? kEmpty : *found;
}

Json PickFields(const Json& from, std::initializer_list<const char*> names) {
  Json picked = Json::object();
  CopyFields(from, names, picked);
  return picked;
}

void CopyFields(const Json& from, std::initializer_list<const char*> names, Json& to) {
  for (const char* name : names) {
    if (from.contains(name)) to[name] = from[name];
  }
}

}  // namespace mgmt::emulator
