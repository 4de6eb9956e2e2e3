// Which keys of Slurm's files the parameters of the section `slurm` stand for.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "google/protobuf/message.h"
#include "mgmt/v1/slurm.pb.h"
#include "providers/slurm/site/keys.h"

namespace mgmt::slurm {

using SpecField = google::protobuf::FieldDescriptor;

// The field of SlurmSpec, or null.
const SpecField* Parameter(const std::string& name);

// A parameter that is one setting. It may be that of two files.
struct BoundParameter {
  const SpecField* field;
  KeyTable table;
  const SlurmKey* key;
  // Whether that setting is all that it means, so that an import may choose it.
  bool plain;
};
const std::vector<BoundParameter>& BoundParameters();

// A file of Key=Value lines, with the names of its parameters. Empty where it has none.
struct FileKind {
  const char* name;
  KeyTable table;
  const char* overrides;
  std::vector<std::string> sources;
};
// slurm.conf is the first.
const std::vector<FileKind>& FileKinds();

using SettingList = google::protobuf::RepeatedPtrField<v1::Setting>;
const SettingList& OverridesIn(const v1::SlurmSpec& spec, const FileKind& kind);

// A keyed list whose entries are lines.
struct LineKind {
  const char* parameter;
  const char* file;
  KeyTable table;
  // The field that the entry's key is the default for, if any.
  const char* named_by;
  // The default for `order`.
  int order;
};
std::span<const LineKind> LineKinds();

// The attribute that a field of such an entry is, or null.
const SlurmKey* AttributeOf(KeyTable table, const SpecField* field);

// What a field that is no message holds, with yes and no for a bool. Empty when it is not set.
std::vector<std::string> TextsOf(const google::protobuf::Message& message, const SpecField* field);
// Empty also when there is no such field.
std::string TextOf(const google::protobuf::Message& message, const std::string& field);

// Each has the parameters NAME_lua_source and NAME_lua_content, and the file NAME.lua.
inline constexpr const char* kLuaPlugins[] = {"job_submit", "cli_filter", "scrun"};

// A parameter of the Puppet module that has no field.
struct LeftOutParameter {
  enum Fate { kMeaningless, kAccounting, kSecret };
  const char* name;
  Fate fate;
  // The reason. For a secret, the parameter that names its file.
  const char* instead = "";

  std::string Refusal() const;
};
std::span<const LeftOutParameter> LeftOutParameters();
// For a key of a message of this type. Null for any other key.
const LeftOutParameter* FindLeftOut(const google::protobuf::Descriptor* type,
                                    absl::string_view name);

}  // namespace mgmt::slurm
