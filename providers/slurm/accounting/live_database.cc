// The part of live.h that asks slurmdbd.

#include <algorithm>
#include <future>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "providers/slurm/accounting/live.h"

namespace mgmt::slurm::accounting {
namespace {

constexpr absl::Duration kFirstPatience = absl::Seconds(10);
// For a large listing, once slurmdbd has answered a small one.
constexpr absl::Duration kLongPatience = absl::Minutes(5);
constexpr size_t kColumnWidth = 1024;

using Row = std::vector<std::string>;

// One `sacctmgr list`. On 22.05 each of its two or three calls to slurmdbd waits 88 ms for TCP's
// delayed acknowledgements, so all listings run at once.
class Listing {
 public:
  // A row has `names`, and then the properties. A text may hold any byte, so a listing with one
  // has columns of a fixed width in place of separators.
  Listing(const Commands& commands, std::vector<std::string> words, std::vector<std::string> names,
          std::vector<const Property*> properties = {})
      : commands_(commands), names_(names.size()), properties_(std::move(properties)) {
    for (const Property* property : properties_) {
      names.push_back(property->column == "Parent" ? "ParentName" : property->column);
      fixed_ |= property->type == kText;
    }
    if (fixed_) {
      for (std::string& name : names) absl::StrAppend(&name, "%-", kColumnWidth);
    }
    command_ = {.argv = {"sacctmgr", fixed_ ? "-n" : "-nP", "list"}, .timeout = kFirstPatience};
    command_.argv.insert(command_.argv.end(), words.begin(), words.end());
    command_.argv.push_back("format=" + absl::StrJoin(names, ","));
    output_ = std::async(std::launch::async, [this] { return commands_.RunRaw(command_); });
  }

  absl::StatusOr<std::vector<Row>> Rows(bool patient = true) {
    absl::StatusOr<Output> output = output_.get();
    if (patient && absl::IsDeadlineExceeded(output.status())) {
      command_.timeout = kLongPatience;
      output = commands_.RunRaw(command_);
    }
    if (!output.ok() || output->exit_code != 0) {
      return absl::UnavailableError(
          "slurmdbd does not answer: " +
          OneLine(output.ok() ? output->err : std::string(output.status().message()), 300));
    }
    if (fixed_) return Cut(output->out);
    std::vector<Row> rows;
    for (const absl::string_view line : absl::StrSplit(output->out, '\n', absl::SkipEmpty())) {
      Row row = absl::StrSplit(line, '|');
      // Any other row has a name that no declaration can have.
      if (row.size() == names_ + properties_.size()) rows.push_back(std::move(row));
    }
    return rows;
  }

  Values ValuesOf(const Row& row) const {
    Values values;
    for (size_t i = 0; i < properties_.size(); ++i) {
      if (row[names_ + i].empty()) continue;
      std::string value = NormalizeListed(*properties_[i], row[names_ + i]);
      if (value != properties_[i]->unset.value_or("")) values[properties_[i]->key] = value;
    }
    return values;
  }

 private:
  absl::StatusOr<std::vector<Row>> Cut(absl::string_view text) const {
    const size_t columns = names_ + properties_.size();
    const size_t length = columns * (kColumnWidth + 1) + 1;
    std::vector<Row> rows;
    for (; !text.empty(); text.remove_prefix(length)) {
      if (text.size() < length || text[length - 1] != '\n') {
        return absl::UnavailableError("sacctmgr listed " + command_.argv[3] +
                                      " in an unknown form");
      }
      Row& row = rows.emplace_back();
      for (size_t i = 0; i < columns; ++i) {
        const absl::string_view cell = text.substr(i * (kColumnWidth + 1), kColumnWidth);
        row.emplace_back(cell.substr(0, cell.find_last_not_of(' ') + 1));
      }
    }
    return rows;
  }

  const Commands& commands_;
  const size_t names_;
  const std::vector<const Property*> properties_;
  bool fixed_ = false;
  Command command_;
  std::future<absl::StatusOr<Output>> output_;
};

// With `tres`, those that name resources. They get a listing of their own, since a QOS list and
// they each cost sacctmgr one more call.
std::vector<const Property*> Columns(Kind kind, const Wanted& wanted, bool tres = false) {
  std::vector<const Property*> columns;
  for (const Property& property : PropertiesOf(kind)) {
    if (property.scope == Property::Scope::kEntry && (property.type == kTres) == tres &&
        (wanted(property.key) || property.key == "parent_name")) {
      columns.push_back(&property);
    }
  }
  return columns;
}

std::string Lower(const std::string& name) { return absl::AsciiStrToLower(name); }

// For a listing whose rows start with the name, and for a licence the server.
absl::Status TakeEntries(Listing& listing, Kind kind, Live& live) {
  ASSIGN_OR_RETURN(std::vector<Row> rows, listing.Rows());
  for (Row& row : rows) {
    if (kind == Kind::kCluster) {
      // slurmctld itself turns DRAIN into DRAINED.
      row[3] = absl::StrReplaceAll(row[3], {{"DRAINED", "DRAIN"}, {"+", "_"}});
      if (row[3] == "NA") row[3].clear();
    }
    live.entries[{kind, "", Lower(row[0]), kind == Kind::kLicense ? Lower(row[1]) : ""}] =
        listing.ValuesOf(row);
  }
  return absl::OkStatus();
}

// Of a row that starts with the cluster, account, user and partition.
Id AssociationId(const Row& row) {
  if (row[2].empty()) return AccountId(Lower(row[0]), Lower(row[1]));
  return {Kind::kUser, Lower(row[0]), Lower(row[2]), Lower(row[1]), Lower(row[3])};
}

absl::Status TakeAssociations(Listing& associations, Listing& accounts, Live& live) {
  ASSIGN_OR_RETURN(const std::vector<Row> account_rows, accounts.Rows());
  std::map<std::string, Values> records;
  for (const Row& row : account_rows) records[Lower(row[0])] = accounts.ValuesOf(row);
  ASSIGN_OR_RETURN(const std::vector<Row> rows, associations.Rows());
  for (const Row& row : rows) {
    Values values = associations.ValuesOf(row);
    const Id id = AssociationId(row);
    if (id.kind == Kind::kAccount) {
      values.insert(records[id.name].begin(), records[id.name].end());
    } else {
      values.erase("parent_name");
      live.users.insert(id.name);
    }
    live.entries[id] = std::move(values);
  }
  return absl::OkStatus();
}

absl::Status TakeTres(Listing& listing, Kind kind, Live& live) {
  ASSIGN_OR_RETURN(const std::vector<Row> rows, listing.Rows());
  for (const Row& row : rows) {
    const auto entry =
        live.entries.find(kind == Kind::kQos ? QosId(Lower(row[0])) : AssociationId(row));
    if (entry != live.entries.end()) entry->second.merge(listing.ValuesOf(row));
  }
  return absl::OkStatus();
}

absl::Status TakeUsers(Listing& listing, const std::string& cluster, Live& live) {
  ASSIGN_OR_RETURN(const std::vector<Row> rows, listing.Rows());
  for (const Row& row : rows) {
    const std::string name = Lower(row[0]);
    live.users.insert(name);
    const Values shared = listing.ValuesOf(row);
    const std::set<std::string> coordinates = ItemsOf(Lower(row[1]));
    for (auto at = live.entries.lower_bound({Kind::kUser, cluster, name});
         at != live.entries.end() &&
         OwnerOf(at->first, Property::Scope::kCluster) == Id{Kind::kUser, cluster, name};
         ++at) {
      at->second.insert(shared.begin(), shared.end());
      if (!coordinates.contains(at->first.under)) continue;
      const std::vector<Id> above = AncestorsOf(live.entries, at->first);
      at->second["coordinator"] =
          above.size() > 1 && coordinates.contains(above[1].name) ? kInherited : "true";
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Live> ReadDatabase(const Commands& commands, const std::set<std::string>& clusters,
                                  const Wanted& wanted) {
  const Wanted all = [](const std::string&) { return true; };
  const Row association = {"Cluster", "Account", "User", "Partition"};
  Listing associations(commands, {"assoc", "WOPLimits", "WithRawQOSLevel"}, association,
                       Columns(Kind::kAccount, wanted));
  Listing qos(commands, {"qos"}, {"Name"}, Columns(Kind::kQos, wanted));
  std::map<Kind, Listing> limits;
  if (const auto columns = Columns(Kind::kAccount, wanted, /*tres=*/true); !columns.empty()) {
    limits.try_emplace(Kind::kAccount, commands, Row{"assoc", "WOPLimits", "WOPInfo"}, association,
                       columns);
  }
  if (const auto columns = Columns(Kind::kQos, wanted, /*tres=*/true); !columns.empty()) {
    limits.try_emplace(Kind::kQos, commands, Row{"qos"}, Row{"Name"}, columns);
  }
  Listing tres(commands, {"tres"}, {"Type", "Name"});
  Listing members(commands, {"cluster"}, {"Cluster"}, Columns(Kind::kCluster, all));
  Listing federations(commands, {"federation"}, {"Federation"});
  Listing accounts(
      commands, {"account"}, {"Account"},
      {&PropertyOf(Kind::kAccount, "description"), &PropertyOf(Kind::kAccount, "organization")});
  Listing licenses(commands, {"resource"}, {"Name", "Server"}, Columns(Kind::kLicense, all));
  Listing shares(commands, {"resource", "WithClusters"}, {"Name", "Server", "Cluster", "Allowed"});
  std::map<std::string, Listing> users;
  for (const std::string& cluster : clusters) {
    users.try_emplace(cluster, commands,
                      wanted("coordinator") ? Row{"user", "WithCoord", "cluster=" + cluster}
                                            : Row{"user", "cluster=" + cluster},
                      Row{"User", "Coordinators"},
                      std::vector{&PropertyOf(Kind::kUser, "default_account"),
                                  &PropertyOf(Kind::kUser, "admin_level")});
  }

  Live live;
  ASSIGN_OR_RETURN(const std::vector<Row> tres_rows, tres.Rows(/*patient=*/false));
  for (const Row& row : tres_rows) {
    live.tres.insert(Lower(row[1].empty() ? row[0] : row[0] + "/" + row[1]));
  }
  if (!live.tres.contains("cpu")) return absl::UnavailableError("slurmdbd lists nothing");
  RETURN_IF_ERROR(TakeEntries(members, Kind::kCluster, live));
  RETURN_IF_ERROR(TakeEntries(federations, Kind::kFederation, live));
  RETURN_IF_ERROR(TakeEntries(licenses, Kind::kLicense, live));
  RETURN_IF_ERROR(TakeAssociations(associations, accounts, live));
  RETURN_IF_ERROR(TakeEntries(qos, Kind::kQos, live));
  for (auto& [kind, listing] : limits) RETURN_IF_ERROR(TakeTres(listing, kind, live));
  for (auto& [cluster, listing] : users) {
    if (!live.entries.contains(ClusterId(cluster))) continue;
    RETURN_IF_ERROR(TakeUsers(listing, cluster, live));
  }
  ASSIGN_OR_RETURN(const std::vector<Row> share_rows, shares.Rows());
  for (const Row& row : share_rows) {
    if (row[2].empty()) continue;
    live.entries[{Kind::kShare, Lower(row[2]), Lower(row[0]), Lower(row[1])}] = {
        {"percent_allowed", row[3].substr(0, row[3].find('%'))}};
  }
  return live;
}

absl::StatusOr<Lineages> ReadLineages(const Commands& commands) {
  ASSIGN_OR_RETURN(const Version version, commands.ReadVersion());
  Lineages lineages(/*takes_partitions=*/version < Version{24, 5, 4});
  if (version < Version{23, 11}) return lineages;
  Listing listing(commands, {"assoc"}, {"Cluster", "Account", "User", "Partition", "Lineage"});
  ASSIGN_OR_RETURN(const std::vector<Row> rows, listing.Rows());
  for (const Row& row : rows) lineages.Add(AssociationId(row), Lower(row[4]));
  return lineages;
}

}  // namespace mgmt::slurm::accounting
