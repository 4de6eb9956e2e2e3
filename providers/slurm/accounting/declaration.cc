#include "providers/slurm/accounting/declaration.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace mgmt::slurm::accounting {
namespace {

using google::protobuf::Message;

// It is part of the names of tables.
constexpr size_t kLongestClusterName = 40;

// A list comes with commas.
std::string FieldText(const Message& message, const std::string& key) {
  const auto* field = message.GetDescriptor()->FindFieldByName(key);
  const auto* reflection = message.GetReflection();
  if (!field->is_repeated()) return reflection->GetString(message, field);
  std::string text;
  for (int i = 0; i < reflection->FieldSize(message, field); ++i) {
    absl::StrAppend(&text, i == 0 ? "" : ",", reflection->GetRepeatedString(message, field, i));
  }
  return text;
}

// The name in a title, and what follows each of `words`, or the same between colons.
std::vector<std::string> SplitTitle(const std::string& title,
                                    const std::vector<std::string>& words) {
  const std::vector<std::string> given = absl::StrSplit(title, ' ', absl::SkipEmpty());
  std::vector<std::string> parts = absl::StrSplit(title, ':');
  if (given.size() > 1) {
    parts = {given[0]};
    size_t at = 1;
    for (const std::string& word : words) {
      const bool has = at + 1 < given.size() && given[at] == word;
      parts.push_back(has ? given[at + 1] : "");
      if (has) at += 2;
    }
    if (at != given.size()) parts = {title};
  }
  if (parts.size() > words.size() + 1) parts = {title};
  parts.resize(words.size() + 1);
  return parts;
}

class Declarer {
 public:
  Declarer(Declaration& declaration, absl::Time now) : out_(declaration), now_(now) {}

  template <typename Spec>
  void ReadList(const char* list, const google::protobuf::RepeatedPtrField<Spec>& specs) {
    for (int i = 0; i < specs.size(); ++i) {
      origin_ = {list, i};
      problems_before_ = out_.problems.size();
      Read(specs[i]);
    }
  }

  // Gives a shared property's value to all entries that share it.
  void Spread() {
    std::map<std::pair<std::string, Id>, std::string> shared;
    for (const bool collecting : {true, false}) {
      for (auto& [id, values] : out_.entries) {
        for (const Property& property : PropertiesOf(id.kind)) {
          if (property.scope == Property::Scope::kEntry) continue;
          const std::pair owner(property.key, OwnerOf(id, property.scope));
          if (!collecting && shared.contains(owner)) values[property.key] = shared[owner];
          if (!collecting || !values.contains(property.key)) continue;
          const std::string& first = shared.emplace(owner, values[property.key]).first->second;
          if (first == values[property.key]) continue;
          origin_ = out_.origins.at(id);
          Refuse(property.key, absl::StrCat("another entry of ", id.name, " gives '", first, "'"));
        }
      }
    }
  }

 private:
  void Refuse(const std::string& key, const std::string& cause) {
    out_.problems.push_back({origin_, key, cause});
  }
  bool flawed() const { return out_.problems.size() > problems_before_; }

  // A part of an id, from its own key or else from the title.
  std::string Part(const std::string& key, const std::string& own, const std::string& from_title,
                   bool required = true) {
    const std::string& part = own.empty() ? from_title : own;
    if (part.empty() && required) {
      Refuse(key, "is missing, both here and in the title");
    } else if (!part.empty() && !IsName(part)) {
      Refuse(own.empty() ? "" : key, absl::StrCat("'", OneLine(part, 80), "' is not ", kNameRule));
    }
    return absl::AsciiStrToLower(part);
  }

  std::string ClusterPart(const std::string& key, const std::string& own,
                          const std::string& from_title) {
    const std::string name = Part(key, own, from_title, false);
    if (name.size() > kLongestClusterName || name.find_first_of(".@") != std::string::npos) {
      Refuse(own.empty() ? "" : key, "a cluster's name has at most 40 letters, and no '.' or '@'");
    }
    return name.empty() ? out_.local : name;
  }

  // Null for an entry that is absent or has no sound id.
  Values* Add(const Id& id, const Message& spec) {
    const std::string ensure = FieldText(spec, "ensure");
    if (!ensure.empty() && ensure != "present" && ensure != "absent") {
      Refuse("ensure", "must be present or absent");
    }
    if (flawed()) return nullptr;
    if (!out_.origins.emplace(id, origin_).second) {
      Refuse("", absl::StrCat(NounOf(id.kind), " ", TitleOf(id, out_.local), " is declared twice"));
      return nullptr;
    }
    if (ensure == "absent") {
      out_.absent.insert(id);
      return nullptr;
    }
    Values& values = out_.entries[id];
    for (const Property& property : PropertiesOf(id.kind)) {
      const std::string text = FieldText(spec, property.key);
      if (text.empty()) continue;
      if (text == "absent") {
        if (property.unset) values[property.key] = *property.unset;
      } else if (const auto value = Normalize(property, text); !value.ok()) {
        Refuse(property.key, std::string(value.status().message()));
      } else if (property.unset || !value->empty()) {
        values[property.key] = *value;
      }
    }
    return &values;
  }

  void Read(const v1::AccountingCluster& spec) {
    if (spec.key().empty()) Refuse("", "a cluster needs a name");
    Add(ClusterId(ClusterPart("", "", spec.key())), spec);
  }

  void Read(const v1::AccountingFederation& spec) {
    const Id id{Kind::kFederation, "", Part("", "", spec.key())};
    if (Add(id, spec) == nullptr) return;
    for (const std::string& name : ItemsOf(absl::StrJoin(spec.clusters(), ","))) {
      const Id member = ClusterId(ClusterPart("clusters", name, ""));
      if (flawed()) return;
      out_.origins.emplace(member, origin_);
      const std::string& other = out_.entries[member].emplace("federation", id.name).first->second;
      if (other != id.name) Refuse("clusters", name + " has another federation, and can be in one");
    }
  }

  void Read(const v1::AccountingQos& spec) { Add(QosId(Part("", "", spec.key())), spec); }

  void Read(const v1::AccountingAccount& spec) {
    const std::vector<std::string> title = SplitTitle(spec.key(), {"on"});
    const std::string name = Part("account", spec.account(), title[0]);
    Add(AccountId(ClusterPart("cluster", spec.cluster(), title[1]), name), spec);
  }

  void Read(const v1::AccountingUser& spec) {
    const std::vector<std::string> title = SplitTitle(spec.key(), {"under", "on", "partition"});
    const std::string partition = spec.partition() == "absent" ? "" : spec.partition();
    Add({Kind::kUser, ClusterPart("cluster", spec.cluster(), title[2]),
         Part("user", spec.user(), title[0]), Part("account", spec.account(), title[1], !flawed()),
         Part("partition", partition, title[3], false)},
        spec);
  }

  void Read(const v1::AccountingLicense& spec) {
    const std::vector<std::string> title = SplitTitle(spec.key(), {"for"});
    const std::pair<std::string, std::string> at =
        absl::StrSplit(title[0], absl::MaxSplits('@', 1));
    Id id{Kind::kLicense, "", Part("resource_name", spec.resource_name(), at.first),
          Part("server", spec.server(), at.second)};
    if (!spec.type().empty() && !absl::EqualsIgnoreCase(spec.type(), "license")) {
      Refuse("type", "must be License");
    }
    const bool names_cluster = !spec.cluster().empty() || !title[1].empty();
    const bool has_count = !spec.count().empty();
    if (has_count || (!names_cluster && spec.percent_allowed().empty())) {
      const Values* values = Add(id, spec);
      if (values != nullptr && !flawed() && !values->contains("count")) {
        Refuse("count", "is missing");
      }
    }
    if (!names_cluster && spec.percent_allowed().empty()) return;
    id.kind = Kind::kShare;
    id.cluster = ClusterPart("cluster", spec.cluster(), title[1]);
    const Values* values = Add(id, spec);
    if (values != nullptr && !flawed() && !values->contains("percent_allowed")) {
      Refuse("percent_allowed", "is missing");
    }
  }

  void Read(const v1::AccountingReservation& spec) {
    Part("", "", spec.key());
    const Id id{Kind::kReservation, "", spec.key()};
    if (Add(id, spec) == nullptr) return;
    out_.schedules[id] =
        ReadSchedule(spec, ItemsOf(ValueOf(out_.entries, id, "flags")), now_,
                     [&](const std::string& key, const std::string& cause) { Refuse(key, cause); });
  }

  void Read(const v1::UserSpec& spec) {
    std::string first;
    for (const std::string& account : spec.accounts()) {
      const Id id{Kind::kUser, out_.local, Part("name", spec.name(), ""),
                  Part("accounts", account, "")};
      if (flawed()) return;
      if (out_.absent.contains(id)) {
        return Refuse("accounts",
                      "`accounting` says that " + TitleOf(id, out_.local) + " is absent");
      }
      if (first.empty()) first = id.under;
      out_.people.insert(spec.name());
      out_.origins.emplace(id, origin_);
      const std::string& other = out_.entries[id].emplace("default_account", first).first->second;
      if (other != first) {
        return Refuse("accounts", "the first is the default, but `accounting` gives " + other);
      }
    }
  }

  Declaration& out_;
  const absl::Time now_;
  // Of the entry that is being read.
  Origin origin_;
  size_t problems_before_ = 0;
};

}  // namespace

bool Declaration::NeedsDatabase() const {
  return purge_qos || std::ranges::any_of(origins, [](const auto& entry) {
           return entry.first.kind != Kind::kReservation;
         });
}

Declaration Declare(const v1::Site& site, const std::string& local, absl::Time now) {
  const v1::AccountingSpec& spec = site.accounting();
  Declaration declaration{.local = local, .prune = spec.prune(), .purge_qos = spec.purge_qos()};
  Declarer declarer(declaration, now);
  declarer.ReadList("clusters", spec.clusters());
  declarer.ReadList("federations", spec.federations());
  declarer.ReadList("qoses", spec.qoses());
  declarer.ReadList("accounts", spec.accounts());
  declarer.ReadList("users", spec.users());
  declarer.ReadList("licenses", spec.licenses());
  declarer.ReadList("reservations", spec.reservations());
  declarer.ReadList("", site.users());
  declarer.Spread();
  for (const v1::AccountingCluster& cluster : spec.clusters()) {
    const Id id = ClusterId(absl::AsciiStrToLower(cluster.key()));
    const Id federation{Kind::kFederation, "", ValueOf(declaration.entries, id, "federation")};
    if (federation.name.empty() || declaration.absent.contains(federation)) continue;
    declaration.entries.try_emplace(federation);
    declaration.origins.emplace(federation, declaration.origins.at(id));
  }
  return declaration;
}

}  // namespace mgmt::slurm::accounting
