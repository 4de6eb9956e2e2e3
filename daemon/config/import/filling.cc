#include "daemon/config/import/filling.h"

#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/status.h"
#include "proto/sources.h"

namespace mgmt::config {

std::vector<std::string> ItemsOfPair(const slurm::ConfPair& pair) {
  if (pair.value.empty()) return {"\"\""};
  std::vector<std::string> items = slurm::SplitList(pair.value);
  const bool is_list = pair.key->rule.kind != slurm::ValueRule::kText && !pair.key->may_repeat() &&
                       absl::StrJoin(items, ",") == pair.value;
  return is_list ? items : std::vector{pair.value};
}

bool FillField(google::protobuf::Message& message, const slurm::SpecField* field,
               const std::vector<std::string>& items) {
  const google::protobuf::Reflection& fields = *message.GetReflection();
  const std::string text = absl::StrJoin(items, ",");
  if (field->is_repeated()) {
    fields.ClearField(&message, field);
    for (const std::string& item : items) fields.AddString(&message, field, item);
  } else if (field->cpp_type() == slurm::SpecField::CPPTYPE_BOOL) {
    bool flag = false;
    if (!absl::SimpleAtob(text, &flag)) return false;
    fields.SetBool(&message, field, flag);
  } else if (field->cpp_type() == slurm::SpecField::CPPTYPE_INT32) {
    int32_t number = 0;
    if (!absl::SimpleAtoi(text, &number) || absl::StrCat(number) != text) return false;
    fields.SetInt32(&message, field, number);
  } else {
    fields.SetString(&message, field, text);
  }
  return true;
}

bool AddOverride(v1::SlurmSpec& spec, const slurm::FileKind& kind, const std::string& key,
                 const std::vector<std::string>& items) {
  const slurm::SpecField* field = slurm::Parameter(kind.overrides);
  if (field == nullptr) return false;
  auto& setting = static_cast<v1::Setting&>(*spec.GetReflection()->AddMessage(&spec, field));
  setting.set_key(key);
  setting.mutable_value()->Add(items.begin(), items.end());
  return true;
}

bool IsUtf8(const std::string& text) {
  const nlohmann::json json = text;
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::ignore) ==
         json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

absl::StatusOr<std::string> KeepSecret(const std::string& folder, const std::string& parameter,
                                       const std::string& secret, v1::SlurmSpec& spec) {
  RETURN_IF_ERROR(Annotate(MakeDirectories(folder, 0700), "mgmtd has no place for a secret"));
  const std::string stem = absl::StrCat(
      folder, "/", absl::StripSuffix(absl::StripSuffix(parameter, "_file"), "_source"));
  for (int number = 1;; ++number) {
    const std::string path = number == 1 ? stem : absl::StrCat(stem, "-", number);
    const absl::StatusOr<std::string> found = ReadSecret(path);
    if (absl::IsNotFound(found.status())) {
      RETURN_IF_ERROR(WriteFile(path, secret, 0600));
    } else if (!found.ok()) {
      return found.status();
    } else if (*found != secret) {
      continue;
    }
    FillField(spec, slurm::Parameter(parameter), {path});
    return absl::StrCat("the secret for ", parameter, " is now in ", path, "; back that file up");
  }
}

}  // namespace mgmt::config
