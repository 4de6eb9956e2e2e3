#include "daemon/nodes/fields.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/time.h"

namespace mgmt {
namespace {

constexpr char kDefaultColumns[] =
    "hostname,healthcheck_recommendation,status,compute_status,cluster_name,memory_cluster_id,ocid,"
    "serial,ip_address,shape,alternate_hostname";

absl::string_view TimeValue(std::optional<absl::Time> time, std::string& scratch) {
  if (!time || *time == absl::UnixEpoch()) return "";
  return scratch = absl::FormatTime("%Y-%m-%d %H:%M:%S", *time, absl::UTCTimeZone());
}

absl::string_view NumberValue(int64_t number, std::string& scratch) {
  return scratch = absl::StrCat(number);
}

absl::string_view SerialValue(const NodeSubject& node, std::string&) {
  const std::string& serial = node.status().facts().serial();
  if (serial.empty() && node.spec().offer().shape().starts_with("VM.")) return "Not Specified";
  return serial;
}

absl::string_view LastReachableValue(const NodeSubject& node, std::string& scratch) {
  if (node.agent() == nullptr) return "";
  return TimeValue(node.IsConnected() ? node.now() : node.agent()->since, scratch);
}

absl::string_view UpTimeValue(const NodeSubject& node, std::string& scratch) {
  if (node.slurm() == nullptr) return "";
  int64_t start = node.slurm()->slurmd_started_at;
  if (start == 0) start = node.status().slurmd_started_at().seconds();
  if (start == 0) return "";
  return NumberValue(std::max<int64_t>(0, absl::ToUnixSeconds(node.now()) - start), scratch);
}

absl::string_view AttentionValue(const NodeSubject& node, std::string&) {
  const std::optional<Trouble> trouble = node.FindTrouble();
  return trouble ? trouble->cause : "";
}

absl::string_view NullValue(const NodeSubject&, std::string&) { return ""; }

// A reader that gives `text`, and one that gives a member of what may be null.
#define MGMT_READ(text)                                                                     \
  [](const NodeSubject& node, [[maybe_unused]] std::string& scratch) -> absl::string_view { \
    return text;                                                                            \
  }
#define MGMT_READ_IF(pointer, member) \
  MGMT_READ((pointer) ? absl::string_view((pointer)->member) : "")

std::vector<NodeField> MakeNodeFields() {
  constexpr auto kText = v1::NodeTable::TEXT;
  constexpr auto kInteger = v1::NodeTable::INTEGER;
  constexpr auto kBoolean = v1::NodeTable::BOOLEAN;
  return {
      {"ip_address", MGMT_READ(node.status().address())},
      {"hostname", MGMT_READ(node.spec().node())},
      {"serial", SerialValue},
      {"controller_status", MGMT_READ(node.ControllerStatus())},
      {"started_time", MGMT_READ(TimeValue(ToTime(node.machine().meta().created_at()), scratch))},
      {"status", MGMT_READ(node.Status())},
      {"availability_domain", MGMT_READ(node.spec().offer().zone())},
      {"alternate_hostname", MGMT_READ(node.spec().alternate_name()), kText, "None"},
      {"first_time_reachable", MGMT_READ(TimeValue(ToTime(node.status().enrolled_at()), scratch))},
      {"cluster_name", MGMT_READ(node.ClusterName())},
      {"compartment_id", MGMT_READ(node.spec().offer().project())},
      {"tenancy_id", MGMT_READ(node.tenancy())},
      {"compute_status", MGMT_READ(node.ComputeStatus())},
      {"controller_name", MGMT_READ(node.view().controller().spec().controller_id())},
      {"fss_mount", NullValue},
      {"gpu_memory_fabric",
       MGMT_READ(node.spec().offer().fabric().empty() ? node.status().facts().fabric()
                                                      : node.spec().offer().fabric()),
       kText, "None"},
      {"hpc_island", MGMT_READ(node.status().facts().island()), kText, "None"},
      {"image_id", MGMT_READ(node.spec().offer().image())},
      {"instance_type", MGMT_READ(node.spec().instance_type())},
      {"last_time_reachable", LastReachableValue},
      {"oci_name", MGMT_READ_IF(node.instance(), display_name)},
      {"ocid", MGMT_READ(node.status().instance_id())},
      {"rack_id", MGMT_READ(node.status().facts().rack()), kText, "None"},
      {"rack_index",
       MGMT_READ(node.status().facts().has_rack_index()
                     ? NumberValue(node.status().facts().rack_index(), scratch)
                     : ""),
       kInteger},
      {"rail_id", MGMT_READ(node.status().facts().rail()), kText, "None"},
      {"network_block_id", MGMT_READ(node.status().facts().network_block()), kText, "None"},
      {"memory_cluster_id", MGMT_READ_IF(node.memory_cluster(), status().id()), kText, "None"},
      {"role", MGMT_READ(node.spec().login() ? "login" : "compute")},
      {"shape", MGMT_READ(node.spec().offer().shape())},
      {"terminated_time", MGMT_READ(TimeValue(node.ended_at(), scratch))},
      {"update_count", MGMT_READ(NumberValue(node.machine().meta().revision(), scratch)), kInteger},
      {"slurm_state", MGMT_READ(node.SlurmState())},
      {"slurm_partition", MGMT_READ(node.Partitions())},
      {"slurm_reservation", NullValue},
      {"slurm_up_time", UpTimeValue, kInteger},
      {"oci_host_id", MGMT_READ(node.status().facts().host_id())},
      {"active_healthcheck_status", NullValue},
      {"active_healthcheck_logs", NullValue},
      {"active_healthcheck_recommendation", NullValue},
      {"active_healthcheck_last_time", NullValue},
      {"active_healthcheck_associated_node", NullValue},
      {"passive_healthcheck_status", NullValue},
      {"passive_healthcheck_logs", NullValue},
      {"passive_healthcheck_recommendation", NullValue},
      {"passive_healthcheck_last_time", NullValue},
      {"passive_healthcheck_associated_node", NullValue},
      {"multi_node_healthcheck_status", NullValue},
      {"multi_node_healthcheck_logs", NullValue},
      {"multi_node_healthcheck_recommendation", NullValue},
      {"multi_node_healthcheck_last_time", NullValue},
      {"multi_node_healthcheck_associated_node", NullValue},
      {"healthcheck_recommendation", NullValue},

      {"agent_connected", MGMT_READ(node.IsConnected() ? "true" : "false"), kBoolean},
      {"protected", MGMT_READ(node.IsProtected() ? "true" : "false"), kBoolean},
      {"message", MGMT_READ(node.Message())},
      {"usable", MGMT_READ(node.IsUsable() ? "true" : "false"), kBoolean},
      {"attention", AttentionValue},
      {"slurm_reason", MGMT_READ_IF(node.slurm(), reason)},
      {"gpus", MGMT_READ(NumberValue(node.Gpus(), scratch)), kInteger},
      {"lifetime", MGMT_READ(node.spec().adopted()         ? "adopted"
                             : IsPermanent(node.machine()) ? "permanent"
                                                           : "on-demand")},
      {"memory_cluster_name", MGMT_READ_IF(node.memory_cluster(), spec().display_name())},
  };
}

#undef MGMT_READ_IF
#undef MGMT_READ

// The columns that a first word such as ALL stands for, or nothing if it is no such word.
std::optional<std::vector<const NodeField*>> ColumnSet(absl::string_view word) {
  const std::string upper = absl::AsciiStrToUpper(word);
  const bool all = upper == "ALL" || upper == "SIMPLE";
  if (!all && upper != "EVERY" && upper != "DEFAULT" && upper != "HC") return std::nullopt;
  std::vector<const NodeField*> columns;
  if (upper == "DEFAULT" || upper == "HC") columns = *ParseColumns(kDefaultColumns);
  for (const NodeField& field : NodeFields()) {
    const bool health = upper == "HC" && absl::StrContains(field.name, "_healthcheck_");
    if (upper == "EVERY" || health || (all && columns.size() < kOciHpcFields)) {
      columns.push_back(&field);
    }
  }
  return columns;
}

}  // namespace

const std::vector<NodeField>& NodeFields() {
  static const auto* const kFields = new std::vector<NodeField>(MakeNodeFields());
  return *kFields;
}

std::string SpellingHint(absl::string_view word, const std::vector<std::string>& known) {
  const std::string nearest = NearestSpelling(word, known);
  return nearest.empty() ? "" : "; did you mean " + OneLine(nearest, 200) + "?";
}

absl::StatusOr<const NodeField*> FindNodeField(absl::string_view name) {
  for (const NodeField& field : NodeFields()) {
    if (name == field.name) return &field;
  }
  // A field's first word stands for it too, as cluster does for cluster_name.
  std::vector<std::string> spellings;
  for (const NodeField& field : NodeFields()) spellings.push_back(field.name);
  for (const NodeField& field : NodeFields()) {
    spellings.emplace_back(field.name, std::strcspn(field.name, "_"));
  }
  const size_t nearest =
      std::ranges::find(spellings, NearestSpelling(name, spellings)) - spellings.begin();
  const std::string hint =
      nearest == spellings.size()
          ? ""
          : absl::StrCat("; did you mean ", NodeFields()[nearest % NodeFields().size()].name, "?");
  return absl::InvalidArgumentError(absl::StrCat("nodes have no field \"", OneLine(name, 80), "\"",
                                                 hint, "\nSee `mgmt nodes list --columns LIST`."));
}

absl::StatusOr<std::vector<const NodeField*>> ParseColumns(absl::string_view text) {
  std::vector<const NodeField*> columns;
  bool first = true;
  bool adding = true;
  for (absl::string_view word : absl::StrSplit(text.empty() ? kDefaultColumns : text, ',')) {
    word = absl::StripAsciiWhitespace(word);
    if (auto set = std::exchange(first, false) ? ColumnSet(word) : std::nullopt) {
      columns = *std::move(set);
      continue;
    }
    if (absl::ConsumePrefix(&word, "+")) adding = true;
    if (absl::ConsumePrefix(&word, "-")) adding = false;
    ASSIGN_OR_RETURN(const NodeField* field, FindNodeField(word));
    if (!adding) std::erase(columns, field);
    if (adding && std::ranges::count(columns, field) == 0) columns.push_back(field);
  }
  if (!columns.empty()) return columns;
  return absl::InvalidArgumentError(
      "no column is left; begin with DEFAULT or ALL to take some away");
}

bool FieldCondition::HoldsFor(const NodeSubject& node) const {
  std::string scratch;
  const absl::string_view actual = field->read(node, scratch);
  return actual == value || (actual.empty() && value == field->if_missing);
}

absl::StatusOr<std::vector<FieldCondition>> ParseConditions(absl::string_view text) {
  std::vector<FieldCondition> conditions;
  if (text.empty()) return conditions;
  for (const absl::string_view pair : absl::StrSplit(text, ',')) {
    const size_t equals = pair.find('=');
    if (equals == pair.npos) {
      return absl::InvalidArgumentError(
          absl::StrCat("expected key=value, not \"", OneLine(pair, 80), "\""));
    }
    if (conditions.size() == NodeFields().size()) {
      return absl::InvalidArgumentError("there are more conditions than nodes have fields");
    }
    ASSIGN_OR_RETURN(const NodeField* field,
                     FindNodeField(absl::StripAsciiWhitespace(pair.substr(0, equals))));
    std::string value(absl::StripAsciiWhitespace(pair.substr(equals + 1)));
    if (field->type == v1::NodeTable::BOOLEAN) {
      absl::AsciiStrToLower(&value);
      if (value != "true" && value != "false") {
        return absl::InvalidArgumentError(absl::StrCat(field->name, " is true or false"));
      }
    }
    conditions.push_back({field, std::move(value)});
  }
  return conditions;
}

}  // namespace mgmt
