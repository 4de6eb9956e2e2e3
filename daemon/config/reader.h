// Reads YAML into any message: field names are the keys, and field types say what is allowed.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/config/place.h"
#include "google/protobuf/message.h"

namespace mgmt::config {

// Fills `message` and returns the tree for further checks. Fails for a file that is not one YAML
// map; unknown or repeated keys and wrong types go to `problems`. An empty value leaves its field
// unset, except that "" sets an optional string. Top-level keys that start with "x-" are skipped.
// Every item of a list gives one element, so that their indexes agree.
absl::StatusOr<Yaml::Entry> ReadMessage(const std::string& file_name, absl::string_view content,
                                        google::protobuf::Message& message, Problems& problems);

// The same for a map that is parsed already.
void ReadTree(const Place& map, google::protobuf::Message& message);

// Reads one value as a file's would be read. `key` may have a dot, as in bios.iommu. An empty
// `text` clears the field. The error for an unknown key considers `other_keys` for the nearest
// spelling.
absl::Status SetKey(google::protobuf::Message& message, const std::string& key,
                    const std::string& text, std::vector<std::string> other_keys = {});

}  // namespace mgmt::config
