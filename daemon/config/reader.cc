#include "daemon/config/reader.h"

#include <cmath>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/keyed.h"
#include "providers/slurm/site/parameters.h"

namespace mgmt::config {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

absl::Status Expected(absl::string_view wanted, const Yaml& found) {
  const std::string seen = found.kind == Yaml::Kind::kText   ? Quote(found.text)
                           : found.kind == Yaml::Kind::kList ? "a list"
                           : found.kind == Yaml::Kind::kMap  ? "keys and values"
                                                             : "an empty value";
  return absl::InvalidArgumentError(absl::StrCat("expected ", wanted, ", not ", seen));
}

absl::StatusOr<bool> ParseBool(const Yaml& value) {
  const std::string word = absl::AsciiStrToLower(absl::StripAsciiWhitespace(value.text));
  if (word == "true" || word == "yes" || word == "on" || word == "y") return true;
  if (word == "false" || word == "no" || word == "off" || word == "n") return false;
  return Expected("true or false", value);
}

// YAML 1.1 reads 010 as eight, and YAML 1.2 as ten.
absl::Status RefuseLeadingZero(absl::string_view number) {
  const absl::string_view digits = absl::StripPrefix(absl::StripPrefix(number, "-"), "+");
  if (digits.size() < 2 || digits[0] != '0' || digits[1] == '.') return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(Quote(number), " is ambiguous; write it in decimal, without a leading zero"));
}

absl::StatusOr<int32_t> ParseInt(const Yaml& value) {
  const absl::string_view text = absl::StripSuffix(absl::StripAsciiWhitespace(value.text), ".0");
  int32_t number = 0;
  if (!absl::SimpleAtoi(text, &number)) {
    return Expected("a whole number of at most 9 digits, with no separator or unit", value);
  }
  RETURN_IF_ERROR(RefuseLeadingZero(text));
  return number;
}

absl::StatusOr<double> ParseDouble(const Yaml& value) {
  double number = 0;
  if (!absl::SimpleAtod(value.text, &number) || !std::isfinite(number)) {
    return Expected("a number such as 10 or 2.5", value);
  }
  RETURN_IF_ERROR(RefuseLeadingZero(absl::StripAsciiWhitespace(value.text)));
  return number;
}

void ReadKeys(const Place& map, bool top_level, Message& message);

// Sets a field, or adds to a repeated one.
absl::Status ReadValue(const Place& place, const FieldDescriptor* field, Message& message) {
  const google::protobuf::Reflection& fields = *message.GetReflection();
  const Yaml& value = place.node();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE: {
      Message& inner = field->is_repeated() ? *fields.AddMessage(&message, field)
                                            : *fields.MutableMessage(&message, field);
      if (value.kind != Yaml::Kind::kMap) return Expected("keys and values", value);
      ReadKeys(place, false, inner);
      return absl::OkStatus();
    }
    case FieldDescriptor::CPPTYPE_STRING:
      if (field->is_repeated()) {
        fields.AddString(&message, field, value.text);
      } else {
        fields.SetString(&message, field, value.text);
      }
      return value.kind == Yaml::Kind::kText ? absl::OkStatus() : Expected("text", value);
    case FieldDescriptor::CPPTYPE_BOOL: {
      ASSIGN_OR_RETURN(const bool flag, ParseBool(value));
      fields.SetBool(&message, field, flag);
      return absl::OkStatus();
    }
    case FieldDescriptor::CPPTYPE_INT32: {
      ASSIGN_OR_RETURN(const int32_t number, ParseInt(value));
      if (field->is_repeated()) {
        fields.AddInt32(&message, field, number);
      } else {
        fields.SetInt32(&message, field, number);
      }
      return absl::OkStatus();
    }
    case FieldDescriptor::CPPTYPE_DOUBLE: {
      ASSIGN_OR_RETURN(const double number, ParseDouble(value));
      fields.SetDouble(&message, field, number);
      return absl::OkStatus();
    }
    default:
      return absl::UnimplementedError("this key's type cannot be read from a file");
  }
}

absl::Status ReadField(const Place& place, const FieldDescriptor* field, Message& message);

// Each pair of a map is an item.
absl::Status ReadPairs(const Yaml& map, const FieldDescriptor* field, Message& message) {
  for (const Yaml::Entry& pair : map.entries) {
    if (pair.value->kind != Yaml::Kind::kText && pair.value->kind != Yaml::Kind::kNull) {
      return Annotate(Expected("text", *pair.value), OneLine(pair.key, 60));
    }
    // Puppet's words for an option of a setting that has no value.
    const std::string& text = pair.value->text;
    const bool is_bare = field->containing_type() == v1::Setting::descriptor() &&
                         (text == "none" || text == "undef");
    message.GetReflection()->AddString(&message, field, pair.key + "=" + (is_bare ? "" : text));
  }
  return absl::OkStatus();
}

absl::Status ReadKeyedItem(const Place& item, const FieldDescriptor* field, Message& element) {
  const Yaml& value = item.node();
  if (const FieldDescriptor* sole = SoleValueOf(field)) return ReadField(item, sole, element);
  if (value.kind == Yaml::Kind::kNull) return absl::OkStatus();
  if (value.kind != Yaml::Kind::kMap) return Expected("keys and values", value);
  ReadKeys(item, false, element);
  return absl::OkStatus();
}

absl::Status ReadKeyed(const Place& map, const FieldDescriptor* field, Message& message) {
  if (map.node().kind != Yaml::Kind::kMap) {
    return Expected("names, each with a colon and its values", map.node());
  }
  std::map<absl::string_view, int> first_lines;
  for (const Yaml::Entry& entry : map.node().entries) {
    const Place item = map.Within(entry);
    Message& element = *message.GetReflection()->AddMessage(&message, field);
    element.GetReflection()->SetString(&element, field->message_type()->field(0), entry.key);
    const auto [first, fresh] = first_lines.emplace(entry.key, entry.line);
    const absl::Status read =
        fresh ? ReadKeyedItem(item, field, element)
              : absl::InvalidArgumentError(absl::StrCat("repeats the key of line ", first->second));
    if (read.ok()) continue;
    item.RefuseValue(entry.key, read.message());
    map.Settle(entry.key);
  }
  return absl::OkStatus();
}

absl::Status ReadField(const Place& place, const FieldDescriptor* field, Message& message) {
  const Yaml& value = place.node();
  const bool takes_text =
      field->cpp_type() == FieldDescriptor::CPPTYPE_STRING && !field->is_repeated();
  if (value.kind == Yaml::Kind::kNull ||
      (value.kind == Yaml::Kind::kText && value.text.empty() && !takes_text)) {
    return absl::OkStatus();
  }
  if (IsKeyed(field)) return ReadKeyed(place, field, message);
  const bool one_text = value.kind == Yaml::Kind::kText && field->message_type() == nullptr;
  if (!field->is_repeated() || one_text) return ReadValue(place, field, message);
  if (value.kind == Yaml::Kind::kMap && field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
    return ReadPairs(value, field, message);
  }
  if (value.kind != Yaml::Kind::kList) {
    return Expected("a list, whose items start with \"- \"", value);
  }
  for (const Yaml::Entry& entry : value.entries) {
    const Place item = place.Within(entry);
    const absl::Status read = ReadValue(item, field, message);
    if (!read.ok()) item.RefuseValue(field->name(), read.message());
  }
  return absl::OkStatus();
}

std::string NearestKey(const std::string& key, const Message& message,
                       std::vector<std::string> known = {}) {
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const std::string& name = message.GetDescriptor()->field(i)->name();
    if (name != "key") known.push_back(name);
  }
  return NearestSpelling(key, known);
}

std::string UnknownKey(const std::string& nearest) {
  return nearest.empty() ? "unknown key" : "unknown key; did you mean " + nearest + "?";
}

void RefuseUnknownKey(const Place& map, const Yaml::Entry& entry, const Message& message) {
  if (const auto* left_out = slurm::FindLeftOut(message.GetDescriptor(), entry.key)) {
    return map.Refuse(entry.key, left_out->Refusal());
  }
  if (entry.key.starts_with("slurm::")) {
    // That the file then declares nothing is no news.
    map.Settle("queues");
    return map.Refuse(entry.key,
                      "is Hiera's; write it under `slurm:` without slurm::, or use `mgmt import`");
  }
  const std::string nearest = NearestKey(entry.key, message);
  map.Settle(nearest.empty() || map.Has(nearest) ? entry.key : nearest);
  map.Within(entry).RefuseValue(entry.key, UnknownKey(nearest));
}

void ReadKeys(const Place& map, bool top_level, Message& message) {
  std::map<absl::string_view, int> first_lines;
  for (const Yaml::Entry& entry : map.node().entries) {
    if (top_level && absl::StartsWith(entry.key, "x-")) continue;
    const Place place = map.Within(entry);
    const FieldDescriptor* field = message.GetDescriptor()->FindFieldByName(entry.key);
    if (const auto [first, fresh] = first_lines.emplace(entry.key, entry.line); !fresh) {
      place.RefuseValue(entry.key, absl::StrCat("repeats the key of line ", first->second));
    } else if (field == nullptr || field->name() == "key") {
      RefuseUnknownKey(map, entry, message);
    } else if (const absl::Status read = ReadField(place, field, message); !read.ok()) {
      place.RefuseValue(entry.key, read.message());
      map.Settle(entry.key);
    }
  }
}

}  // namespace

absl::StatusOr<Yaml::Entry> ReadMessage(const std::string& file_name, absl::string_view content,
                                        Message& message, Problems& problems) {
  ASSIGN_OR_RETURN(Yaml::Entry root, ParseYaml(file_name, content));
  const std::string where = absl::StrCat(file_name, ":", root.line);
  if (root.value->kind == Yaml::Kind::kNull) {
    return absl::InvalidArgumentError(where + ": the file is empty");
  }
  if (root.value->kind != Yaml::Kind::kMap) {
    return Annotate(Expected("keys and values", *root.value), where);
  }
  ReadKeys(Place(root, problems), true, message);
  return root;
}

void ReadTree(const Place& map, Message& message) { ReadKeys(map, false, message); }

absl::Status SetKey(Message& message, const std::string& key, const std::string& text,
                    std::vector<std::string> other_keys) {
  const size_t dot = key.find('.');
  const std::string head = key.substr(0, dot);
  const auto refuse = [&](absl::string_view cause) {
    return absl::InvalidArgumentError(absl::StrCat(OneLine(head, 60), ": ", cause));
  };
  const FieldDescriptor* field = message.GetDescriptor()->FindFieldByName(head);
  if (field == nullptr) return refuse(UnknownKey(NearestKey(head, message, std::move(other_keys))));
  const google::protobuf::Reflection& fields = *message.GetReflection();
  if (dot == std::string::npos && text.empty()) {
    fields.ClearField(&message, field);
    return absl::OkStatus();
  }
  if (field->is_repeated()) return refuse("is a list, which only a file can set");
  if (dot != std::string::npos) {
    if (field->message_type() == nullptr) return refuse("has no keys of its own");
    return Annotate(SetKey(*fields.MutableMessage(&message, field), key.substr(dot + 1), text),
                    head);
  }
  Problems unused("");
  const Yaml::Entry value{
      .value = std::make_shared<const Yaml>(Yaml{.kind = Yaml::Kind::kText, .text = text})};
  return Annotate(ReadValue(Place(value, unused), field, message), head);
}

}  // namespace mgmt::config
