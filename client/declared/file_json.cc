#include "client/declared/file_json.h"

namespace mgmt::client {
namespace {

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
    }
  }
  return object;
}

}  // namespace

Json KeysOf(const google::protobuf::Message& message) {
  return OnlySetFields(message, ToJson(message));
}

}  // namespace mgmt::client
