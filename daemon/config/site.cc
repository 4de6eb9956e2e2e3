#include "daemon/config/site.h"

#include <algorithm>

namespace mgmt::config {

void CopySection(const std::string& section, const google::protobuf::Message& from,
                 google::protobuf::Message& to) {
  const auto* source = from.GetDescriptor()->FindFieldByName(section);
  const auto* target = to.GetDescriptor()->FindFieldByName(section);
  const google::protobuf::Reflection& reader = *from.GetReflection();
  const google::protobuf::Reflection& writer = *to.GetReflection();
  writer.ClearField(&to, target);
  if (source->is_repeated()) {
    for (int i = 0; i < reader.FieldSize(from, source); ++i) {
      writer.AddMessage(&to, target)->CopyFrom(reader.GetRepeatedMessage(from, source, i));
    }
  } else if (reader.HasField(from, source)) {
    writer.MutableMessage(&to, target)->CopyFrom(reader.GetMessage(from, source));
  }
}

std::map<std::string, std::string> ContentsOf(const v1::Site& site) {
  std::map<std::string, v1::Site> parts;
  for (const char* section : kSiteSections) CopySection(section, site, parts[section]);
  v1::Site& ids = parts["ids"];
  if (site.ids().ByteSizeLong() > 0) *ids.mutable_ids() = site.ids();
  for (const v1::Site::Source& source : site.sources()) {
    *parts[source.section()].add_sources() = source;
  }
  std::map<std::string, std::string> contents;
  for (auto& [section, part] : parts) {
    auto& sources = *part.mutable_sources();
    std::sort(sources.begin(), sources.end(),
              [](const auto& a, const auto& b) { return a.path() < b.path(); });
    contents[section] = part.SerializeAsString();
  }
  return contents;
}

}  // namespace mgmt::config
