#include "daemon/config/stored.h"

#include <map>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "google/protobuf/text_format.h"

namespace mgmt::config {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// Empty for a value that is known by what holds it.
std::string LabelFor(const FieldDescriptor* field, const Message& value,
                     const std::string& adjective) {
  if (field->name() == "dns") return adjective + "dns";
  const std::map<std::string, const char*> nouns = {{"queues", "queue"},
                                                    {"instance_types", "instance type"},
                                                    {"login", "login type"},
                                                    {"clusters", "cluster"}};
  const auto noun = nouns.find(field->name());
  if (noun == nouns.end()) return "";
  const std::string name = OneLine(
      value.GetReflection()->GetString(value, value.GetDescriptor()->FindFieldByName("name")), 70);
  return absl::StrCat(adjective, noun->second, name.empty() ? "" : " ", name);
}

Yaml::Entry EntryWithoutLine(const std::string& key, Yaml value) {
  return {.key = key, .line = 0, .value = std::make_shared<const Yaml>(std::move(value))};
}

Yaml MapOf(const Message& message, const std::string& adjective);

// A singular field for an index of -1, else an element of a repeated one.
Yaml ValueOf(const Message& message, const FieldDescriptor* field, int index,
             const std::string& adjective) {
  const google::protobuf::Reflection& fields = *message.GetReflection();
  if (field->message_type() == nullptr) {
    Yaml scalar{.kind = Yaml::Kind::kText};
    google::protobuf::TextFormat::PrintFieldValueToString(message, field, index, &scalar.text);
    return scalar;
  }
  const Message& inner = index < 0 ? fields.GetMessage(message, field)
                                   : fields.GetRepeatedMessage(message, field, index);
  Yaml map = MapOf(inner, adjective);
  map.label = LabelFor(field, inner, adjective);
  return map;
}

Yaml MapOf(const Message& message, const std::string& adjective) {
  Yaml map{.kind = Yaml::Kind::kMap};
  std::vector<const FieldDescriptor*> set_fields;
  message.GetReflection()->ListFields(message, &set_fields);
  for (const FieldDescriptor* field : set_fields) {
    Yaml value{.kind = Yaml::Kind::kList};
    if (field->is_repeated()) {
      for (int i = 0; i < message.GetReflection()->FieldSize(message, field); ++i) {
        value.entries.push_back(EntryWithoutLine("", ValueOf(message, field, i, adjective)));
      }
    } else {
      value = ValueOf(message, field, -1, adjective);
    }
    map.entries.push_back(EntryWithoutLine(field->name(), std::move(value)));
  }
  return map;
}

}  // namespace

v1::ClusterFile FileOf(const Stored& stored) {
  v1::ClusterFile file;
  std::map<std::string, google::protobuf::RepeatedPtrField<v1::InstanceTypeSpec>*> types_of = {
      {"", file.mutable_login()}};
  for (const v1::Queue* queue : stored.queues) {
    v1::QueueSpec& spec = *file.add_queues() = queue->spec();
    types_of[spec.name()] = spec.mutable_instance_types();
  }
  for (const v1::InstanceType* type : stored.types) {
    *types_of.at(type->queue())->Add() = type->spec();
  }
  for (const v1::PermanentCluster* cluster : stored.clusters) {
    if (cluster->intent() == v1::PermanentCluster::KEEP) *file.add_clusters() = cluster->spec();
  }
  *file.mutable_dns() = stored.dns;
  file.set_topology(TopologyOf(stored));
  return file;
}

Yaml TreeOf(const v1::ClusterFile& file, const std::string& adjective) {
  return MapOf(file, adjective);
}

}  // namespace mgmt::config
