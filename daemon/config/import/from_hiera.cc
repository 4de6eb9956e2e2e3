// ImportHiera of import.h.
#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "daemon/config/import/filling.h"
#include "daemon/config/import/import.h"
#include "daemon/config/import/module_defaults.h"
#include "daemon/config/reader.h"
#include "daemon/config/slurm/values.h"

namespace mgmt::config {
namespace {

constexpr char kPasswordParameter[] = "slurmdbd_storage_pass_file";

Yaml::Entry WithValue(Yaml::Entry entry, Yaml value) {
  entry.value = std::make_shared<const Yaml>(std::move(value));
  return entry;
}

// The module leaves out a setting that is false.
Yaml::Entry AsTheTemplateReads(const Yaml::Entry& setting) {
  Yaml value = *setting.value;
  if (absl::EqualsIgnoreCase(value.text, "false")) value.text = slurm::kUnset;
  return WithValue(setting, std::move(value));
}

class HieraImporter {
 public:
  // Ruby writes the tag for base64 with one mark.
  HieraImporter(const std::string& file_name, absl::string_view content, std::string secrets_dir)
      : name_(OneLine(file_name, 200)),
        content_(absl::StrReplaceAll(content, {{": !binary", ": !!binary"}})),
        secrets_dir_(std::move(secrets_dir)) {}

  absl::StatusOr<Imported> Run() && {
    ASSIGN_OR_RETURN(const Yaml::Entry root, Parse());
    for (const Yaml::Entry& entry : root.value->entries) Sort(entry);
    if (named_.empty()) {
      return absl::InvalidArgumentError(name_ + " has no parameter that starts with slurm::");
    }
    v1::SlurmSpec& spec = *imported_.file.mutable_slurm();
    Problems problems(name_);
    const Yaml::Entry section = WithValue({}, slurm_);
    const Yaml::Entry accounting = WithValue({}, accounting_);
    ReadTree(Place(section, problems), spec);
    if (!accounting_.entries.empty()) {
      ReadTree(Place(accounting, problems), *imported_.file.mutable_accounting());
    }
    RETURN_IF_ERROR(problems.ToStatus());
    AddModuleDefaults(named_, spec);
    if ((spec.slurmdbd() || spec.database()) && !named_.contains("slurmdbd_storage_pass")) {
      secrets_.emplace(kPasswordParameter, "slurmdbd");
    }
    for (const auto& [parameter, secret] : secrets_) {
      ASSIGN_OR_RETURN(const std::string note, KeepSecret(secrets_dir_, parameter, secret, spec));
      imported_.notes.push_back(note);
    }
    NoteDifferences(spec);
    return std::move(imported_);
  }

 private:
  absl::StatusOr<Yaml::Entry> Parse() const {
    absl::StatusOr<Yaml::Entry> root = ParseYaml(name_, content_);
    if (root.ok()) return root;
    // The rest would quote a line, which may have a secret.
    const absl::string_view message = root.status().message();
    const size_t quote = message.find(" at \"");
    if (quote == message.npos) return root;
    return absl::InvalidArgumentError(
        absl::StrCat(message.substr(0, quote), "; check for tabs, open quotes and indentation"));
  }

  void LeaveOut(const Yaml::Entry& entry, const std::string& label, absl::string_view why) {
    imported_.losses.push_back(
        OneLine(absl::StrCat(name_, ":", entry.line, ": ", label, " is left out: ", why)));
  }

  // Without what only Puppet can resolve.
  std::optional<Yaml::Entry> Resolved(const Yaml::Entry& entry, const std::string& label) {
    Yaml value = *entry.value;
    const std::string text = value.text;
    constexpr char kPercent[] = "%{literal('%')}";
    const char* why = nullptr;
    if (absl::StrContains(absl::StrReplaceAll(entry.key + text, {{kPercent, ""}}), "%{")) {
      why = "only Puppet can fill in %{...}; write the value out";
    } else if (text.starts_with("puppet:/")) {
      why = "copy the file from Puppet's server to the controller, and give its path";
    } else if (absl::StripLeadingAsciiWhitespace(text).substr(0, 4) == "ENC[") {
      why = "it is encrypted; import what `eyaml decrypt` prints";
    }
    if (why != nullptr) {
      LeaveOut(entry, label, why);
      return std::nullopt;
    }
    value.text = absl::StrReplaceAll(text, {{kPercent, "%"}});
    if (label.ends_with("_source") && text.starts_with("file:///")) value.text = text.substr(7);
    value.entries.clear();
    for (const Yaml::Entry& inner : entry.value->entries) {
      const auto kept = Resolved(inner, inner.key.empty() ? label : label + "." + inner.key);
      if (kept) value.entries.push_back(*kept);
    }
    return WithValue(entry, std::move(value));
  }

  void TakeSecret(const Yaml::Entry& entry, const std::string& parameter) {
    const std::vector<absl::string_view> lines = absl::StrSplit(content_, '\n');
    std::string secret = entry.value->text;
    const bool is_base64 = std::cmp_less_equal(entry.line, lines.size()) &&
                           absl::StrContains(lines[entry.line - 1], ": !!binary");
    if (entry.value->kind == Yaml::Kind::kNull) return;
    if (secret.empty() || (is_base64 && !absl::Base64Unescape(entry.value->text, &secret))) {
      LeaveOut(entry, entry.key, "it is not a secret that can be read");
    } else {
      secrets_[parameter] = secret;
    }
  }

  Yaml::Entry WithoutSecrets(const Yaml::Entry& overrides, const slurm::FileKind& kind) {
    Yaml kept = *overrides.value;
    if (kept.kind != Yaml::Kind::kMap) return overrides;
    kept.entries.clear();
    for (const Yaml::Entry& given : overrides.value->entries) {
      const Yaml::Entry setting = AsTheTemplateReads(given);
      const slurm::SlurmKey* key = slurm::FindKey(kind.table, setting.key);
      const std::string& text = setting.value->text;
      const bool is_set = key != nullptr && !text.empty() && text != slurm::kUnset;
      const std::string fault = is_set ? InlineSecretFault({key, key->name, text}) : "";
      if (fault.empty()) {
        kept.entries.push_back(setting);
      } else if (kind.table == slurm::KeyTable::kDbd) {
        TakeSecret(setting, kPasswordParameter);
      } else {
        LeaveOut(setting, setting.key, fault);
      }
    }
    return WithValue(overrides, std::move(kept));
  }

  void AddParameter(Yaml::Entry entry) {
    for (const slurm::FileKind& kind : slurm::FileKinds()) {
      if (entry.key == kind.overrides) entry = WithoutSecrets(entry, kind);
    }
    const google::protobuf::Descriptor* type = slurm::Parameter(entry.key)->message_type();
    if (type != nullptr && type->FindFieldByName("order") != nullptr) {
      // The module puts lines of one order by their names.
      Yaml sorted = *entry.value;
      std::ranges::stable_sort(sorted.entries, {}, &Yaml::Entry::key);
      entry = WithValue(entry, std::move(sorted));
    }
    slurm_.entries.push_back(std::move(entry));
  }

  void Sort(const Yaml::Entry& given) {
    absl::string_view name = given.key;
    if (!absl::ConsumePrefix(&name, "slurm::")) {
      imported_.notes.push_back(OneLine(absl::StrCat(name_, ":", given.line, ": ", name,
                                                     " is left out: it is another module's")));
      return;
    }
    if (absl::StrContains(name, "::")) {
      return LeaveOut(given, given.key, "it is no parameter of the class slurm");
    }
    const std::string parameter(name);
    const auto* left_out = slurm::FindLeftOut(v1::SlurmSpec::descriptor(), parameter);
    named_.insert(parameter);
    if (left_out == nullptr && slurm::Parameter(parameter) == nullptr) {
      std::vector<std::string> known;
      for (int i = 0; i < v1::SlurmSpec::descriptor()->field_count(); ++i) {
        known.push_back(v1::SlurmSpec::descriptor()->field(i)->name());
      }
      const std::string nearest = NearestSpelling(parameter, known);
      return LeaveOut(
          given, given.key,
          nearest.empty() ? "unknown key" : "unknown key; did you mean " + nearest + "?");
    }
    if (left_out != nullptr && left_out->fate == slurm::LeftOutParameter::kMeaningless) {
      return LeaveOut(given, given.key, left_out->instead);
    }
    if (parameter == "slurm_conf_override") {
      for (const auto& each : given.value->entries) named_.insert(absl::AsciiStrToLower(each.key));
    }
    std::optional<Yaml::Entry> entry = Resolved(given, given.key);
    if (!entry) return;
    entry->key = parameter;
    if (left_out == nullptr) {
      AddParameter(*entry);
    } else if (left_out->fate == slurm::LeftOutParameter::kAccounting) {
      accounting_.entries.push_back(*entry);
    } else if (!secrets_.contains(left_out->instead)) {
      TakeSecret(*entry, left_out->instead);
    }
  }

  void NoteDifferences(const v1::SlurmSpec& spec) {
    if (!spec.manage_slurm_conf()) {
      imported_.notes.emplace_back(
          "with manage_slurm_conf: false Puppet wrote none of Slurm's files, but mgmtd adds what "
          "is declared to your slurm.conf");
    }
    for (const char* source : {"slurm_conf_source", "cgroup_conf_source", "oci_conf_source"}) {
      if (!named_.contains(source)) continue;
      imported_.notes.push_back(absl::StrCat("Puppet took that file's settings from ", source,
                                             " alone, but here parameters win over it"));
    }
    if (!spec.has_slurmctld()) {
      imported_.notes.emplace_back(
          "the file gives no roles; add slurmctld, slurmdbd, database or slurmrestd to have those "
          "services managed on the controller");
    }
  }

  const std::string name_;
  const std::string content_;
  const std::string secrets_dir_;
  Yaml slurm_{Yaml::Kind::kMap};
  Yaml accounting_{Yaml::Kind::kMap};
  std::set<std::string> named_;
  // By the parameter that is to name its file.
  std::map<std::string, std::string> secrets_;
  Imported imported_;
};

}  // namespace

absl::StatusOr<Imported> ImportHiera(const std::string& file_name, absl::string_view content,
                                     const std::string& secrets_dir) {
  return HieraImporter(file_name, content, secrets_dir).Run();
}

}  // namespace mgmt::config
