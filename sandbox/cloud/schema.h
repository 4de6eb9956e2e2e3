// Checks request bodies against Oracle's models.
//
// A schema is JSON that looks like the body. An object lists its fields, where a name that ends in
// '*' is required and the name "*" stands for any name. An array holds its elements' schema. A
// string names a type:
//   string (not empty)   text (may be empty)   name (1 to 255 characters)   bool   number   any
//   3..9 (a whole number in that range)        =A|B (one of these words)
//   freeform-tags   defined-tags               not-emulated (valid in OCI, answered with 501)
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "absl/status/statusor.h"

namespace mgmt::emulator {

using Json = nlohmann::json;

// Refuses malformed text, and nesting deeper than any model's.
absl::StatusOr<Json> ParseBody(const std::string& text);

// Also removes null fields, which count as absent. `where` is the value's path, for messages.
absl::Status Conform(Json& value, const Json& schema, const std::string& where = "");

// On one line. Bytes that are not UTF-8 are replaced.
std::string Serialize(const Json& value);

// The field, or an empty object.
const Json& Section(const Json& object, const char* name);

// Those of the named fields that `from` has.
Json PickFields(const Json& from, std::initializer_list<const char*> names);

// Copies those of the named fields that `from` has.
void CopyFields(const Json& from, std::initializer_list<const char*> names, Json& to);

}  // namespace mgmt::emulator
