#include "client/declared/file_json.h"

#include "proto/keyed.h"

namespace mgmt::client {
namespace {

// Turns the items of a keyed list into a map.
Json ByKey(Json items, const google::protobuf::FieldDescriptor* list) {
  Json map = Json::object();
  // Appending spares the search for each key, and the file's checks have refused repeats.
  auto& entries = map.get_ref<Json::object_t&>();
  for (Json& item : items) {
    const std::string key = item.value("key", "");
    item.erase("key");
    if (SoleValueOf(list)) item = item.value("value", Json());
    const bool is_one_text = item.is_array() && item.size() == 1 && item[0].is_string();
    if (is_one_text && !item[0].get<std::string>().empty()) item = Json(item[0]);
    entries.emplace_back(key, std::move(item));
  }
  return map;
}

// `all` is ToJson(message).
Json OnlySetFields(const google::protobuf::Message& message, const Json& all) {
  const google::protobuf::Reflection& fields = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> set_fields;
  fields.ListFields(message, &set_fields);
  Json object = Json::object();
  for (const google::protobuf::FieldDescriptor* field : set_fields) {
    const Json& value = all.at(field->name());
    Json& kept = object[field->name()];
    if (field->message_type() == nullptr) {
      kept = value;
    } else if (!field->is_repeated()) {
      kept = OnlySetFields(fields.GetMessage(message, field), value);
    } else {
      for (int i = 0; i < fields.FieldSize(message, field); ++i) {
        kept.push_back(OnlySetFields(fields.GetRepeatedMessage(message, field, i), value.at(i)));
      }
      if (IsKeyed(field)) kept = ByKey(std::move(kept), field);
    }
  }
  return object;
}

}  // namespace

Json KeysOf(const google::protobuf::Message& message) {
  return OnlySetFields(message, ToJson(message));
}

}  // namespace mgmt::client
