// Lists that a file writes as maps: see cluster_file.proto.
#pragma once

#include "google/protobuf/descriptor.h"

namespace mgmt {

inline bool IsKeyed(const google::protobuf::FieldDescriptor* field) {
  const google::protobuf::Descriptor* type = field->message_type();
  return field->is_repeated() && type != nullptr && type->field_count() > 0 &&
         type->field(0)->name() == "key";
}

// The field that a keyed list's map has as its values, or null where those are maps.
inline const google::protobuf::FieldDescriptor* SoleValueOf(
    const google::protobuf::FieldDescriptor* keyed) {
  const google::protobuf::Descriptor* type = keyed->message_type();
  return type->field_count() == 2 && type->field(1)->name() == "value" ? type->field(1) : nullptr;
}

}  // namespace mgmt
