// The part of sync.h that turns what Slurm has into a section.

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "providers/slurm/accounting/live.h"
#include "providers/slurm/accounting/sync.h"

namespace mgmt::slurm::accounting {
namespace {

// Leaves out what a file cannot say, such as a QOS list of the form +high. That stays unmanaged.
template <typename Spec>
Spec& Describe(const Id& id, const std::string& title, const Values& values, Spec* spec) {
  spec->set_key(title);
  for (const Property& property : PropertiesOf(id.kind)) {
    const auto value = values.find(property.key);
    if (value == values.end() || !Normalize(property, value->second).ok()) continue;
    if (value->second == kInherited) continue;
    if (property.type == kText && value->second == id.name) continue;
    const auto* field = Spec::descriptor()->FindFieldByName(property.key);
    if (!field->is_repeated()) {
      Spec::GetReflection()->SetString(spec, field, value->second);
      continue;
    }
    for (const std::string& item : ItemsOf(value->second)) {
      Spec::GetReflection()->AddString(spec, field, item);
    }
  }
  return *spec;
}

void DescribeReservation(const Id& id, Values values, v1::AccountingSpec& section) {
  int64_t start = 0;
  int64_t end = 0;
  if (!absl::SimpleAtoi(values["start_time"], &start) ||
      !absl::SimpleAtoi(values["end_time"], &end)) {
    return;
  }
  // Slurm reports what it chose beside what was asked for.
  if (values.contains("all_nodes")) values["nodes"] = "ALL";
  const bool named = values.contains("all_nodes") || values.contains("named_nodes");
  if (!named) values.erase("nodes");
  if (named || values.contains("some_cores") || values["node_cnt"] == "0") values.erase("node_cnt");
  if (!values.contains("some_cores")) values.erase("core_cnt");
  values.erase("tres");
  v1::AccountingReservation& spec = Describe(id, id.name, values, section.add_reservations());
  if (ItemsOf(values["flags"]).contains("TIME_FLOAT")) {
    const int64_t ahead = std::max<int64_t>(0, start - absl::ToUnixSeconds(absl::Now()));
    spec.set_start_time(absl::StrCat("now+", (ahead + 30) / 60, "minutes"));
    spec.set_duration(FormatSpan(end - start));
    return;
  }
  const auto format = [](int64_t time) {
    return absl::FormatTime("%Y-%m-%dT%H:%M:%S", absl::FromUnixSeconds(time),
                            absl::LocalTimeZone());
  };
  spec.set_start_time(format(start));
  spec.set_end_time(format(end));
}

// Whether every database has it just so.
bool IsBuiltIn(const Id& id, Values values) {
  values.erase("description");
  values.erase("organization");
  if (id == QosId("normal")) return values.empty();
  if (id.name != "root") return false;
  if (id.kind == Kind::kAccount) return values == Values{{"qos", "normal"}};
  return id.under == "root" && id.partition.empty() &&
         values == Values{{"admin_level", "Administrator"}, {"default_account", "root"}};
}

}  // namespace

absl::StatusOr<v1::AccountingSpec> Import(const Commands& commands) {
  ASSIGN_OR_RETURN(const LocalCluster local, ReadLocalCluster(commands));
  ASSIGN_OR_RETURN(Entries entries, ReadReservations(commands));
  if (local.has_slurmdbd) {
    ASSIGN_OR_RETURN(Live live,
                     ReadDatabase(commands, {local.name}, [](const std::string&) { return true; }));
    entries.merge(live.entries);
  }
  const std::string federation = ValueOf(entries, ClusterId(local.name), "federation");
  v1::AccountingSpec section;
  for (const auto& [id, values] : entries) {
    if ((!id.cluster.empty() && id.cluster != local.name) || IsBuiltIn(id, values)) continue;
    if (!IsName(id.name) || (!id.under.empty() && !IsName(id.under))) continue;
    const std::string title = TitleOf(id, local.name);
    switch (id.kind) {
      case Kind::kFederation:
        if (id.name == federation) section.add_federations()->set_key(id.name);
        break;
      case Kind::kCluster:
        if (id.name == local.name) {
          // Draining is a passing state.
          Describe(id, title, values, section.add_clusters()).clear_fed_state();
        } else if (!federation.empty() && ValueOf(entries, id, "federation") == federation) {
          Describe(id, title, {{"federation", federation}}, section.add_clusters());
        }
        break;
      case Kind::kQos:
        Describe(id, title, values, section.add_qoses());
        break;
      case Kind::kAccount:
        Describe(id, title, values, section.add_accounts());
        break;
      case Kind::kUser:
        if (id.name != "root" && IsOwnAssociation(id, local.name)) break;
        Describe(id, title, values, section.add_users());
        break;
      case Kind::kLicense:
      case Kind::kShare:
        Describe(id, title, values, section.add_licenses());
        break;
      case Kind::kReservation:
        DescribeReservation(id, values, section);
        break;
    }
  }
  return section;
}

}  // namespace mgmt::slurm::accounting
