// The part of differences.h that takes away.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "providers/slurm/accounting/differences.h"

namespace mgmt::slurm::accounting {
namespace {

constexpr char kHasJobs[] = "it has jobs that are running or pending";

bool IsRoot(const Id& id) {
  return id.name == "root" &&
         (id.kind == Kind::kAccount || (id.kind == Kind::kUser && id.under == "root"));
}

class Pruner {
 public:
  Pruner(const Declaration& declared, const Live& live, const Uses& uses, absl::Time now,
         const std::function<bool(const Removal&)>& allowed)
      : declared_(declared),
        live_(live),
        uses_(uses),
        now_(now),
        allowed_(allowed),
        after_(live.entries) {
    for (const auto& [id, values] : declared.entries) {
      for (const auto& [key, value] : values) after_[id][key] = value;
      after_.try_emplace(id);
    }
    for (const auto& [user, account] : uses.associations) {
      for (const Id& above : AncestorsOf(after_, {Kind::kUser, declared.local, user, account})) {
        busy_accounts_.insert(above);
      }
    }
    shared_ = std::ranges::any_of(after_, [&](const auto& entry) {
      return entry.first.kind == Kind::kCluster && entry.first.name != declared.local;
    });
  }

  Removals Plan() && {
    if (declared_.prune) {
      for (const auto& [id, values] : declared_.entries) ResetUndeclared(id, values);
    }
    for (const auto& [id, values] : live_.entries) {
      if (!IsAskedFor(id)) continue;
      if (const std::string reason = Protection(id); !reason.empty()) {
        Keep(id, reason);
      } else if (allowed_(RemovalOf(id))) {
        going_.insert(id);
      }
    }
    // What stays for another's sake may in turn need something.
    for (size_t count = 0; count != going_.size();) {
      count = going_.size();
      for (const auto& [id, values] : after_) {
        if (going_.contains(id)) continue;
        for (const Id& needed : NeedsOf(id)) {
          if (going_.erase(needed) > 0) Keep(needed, Named(id) + " needs it");
        }
      }
      std::erase_if(going_, [&](const Id& id) {
        for (const Id& other : uses_.lineages.BystandersOf(id, live_.entries)) {
          if (going_.contains(other)) continue;
          Keep(id, "this version of Slurm would delete " + Named(other) + " with it");
          return true;
        }
        return false;
      });
    }
    for (const Id& id : going_) out_.possible.push_back(RemovalOf(id));
    return std::move(out_);
  }

 private:
  std::string Named(const Id& id) const {
    return NounOf(id.kind) + " " + TitleOf(id, declared_.local);
  }

  Removal RemovalOf(const Id& id) const {
    return {.id = id, .change = {"remove", NounOf(id.kind), TitleOf(id, declared_.local)}};
  }

  void Keep(const Id& id, const std::string& reason) {
    out_.notes.push_back(absl::StrCat(Named(id), " is not removed: ", reason));
  }

  // Whether no other cluster can have a say in it.
  bool IsOurs(const Id& id) const {
    switch (id.kind) {
      case Kind::kCluster:
        return id.name == declared_.local;
      case Kind::kFederation:
        return id.name == ValueOf(live_.entries, ClusterId(declared_.local), "federation") ||
               !shared_;
      case Kind::kReservation:
        return true;
      default:
        return id.cluster.empty() ? !shared_ : id.cluster == declared_.local;
    }
  }

  // A user's new association starts with what it shares with their others.
  Values PresentValues(const Id& id) const {
    if (live_.entries.contains(id)) return live_.entries.at(id);
    Values values;
    for (auto at = live_.entries.lower_bound({id.kind, id.cluster, id.name});
         id.kind == Kind::kUser && at != live_.entries.end() && at->first.kind == id.kind &&
         at->first.name == id.name;
         ++at) {
      for (const auto& [key, value] : at->second) {
        const Property::Scope scope = PropertyOf(id.kind, key).scope;
        if (OwnerOf(at->first, scope) == OwnerOf(id, scope)) values[key] = value;
      }
    }
    return values;
  }

  void ResetUndeclared(const Id& id, const Values& values) {
    if (id.name == "root") return;
    if (id.kind == Kind::kReservation && IsOver(declared_.schedules.at(id), true, now_)) return;
    for (const auto& [key, value] : PresentValues(id)) {
      const auto& properties = PropertiesOf(id.kind);
      const auto property = std::ranges::find(properties, key, &Property::key);
      if (property == properties.end() || !property->unset || values.contains(key) ||
          value == kInherited || (key == "licenses" && values.contains("tres")) ||
          !IsOurs(OwnerOf(id, property->scope))) {
        continue;
      }
      Removal removal{
          id, {{key, *property->unset}}, {"remove", "property", key + " of " + Named(id)}};
      if (!allowed_(removal)) continue;
      // Without it, a job might no longer be allowed its QOS or its reservation.
      if ((key == "qos" || key == "parent_name" || id.kind == Kind::kReservation) && HasJobs(id)) {
        out_.notes.push_back(absl::StrCat(removal.change.name, " is not removed: ", kHasJobs));
        continue;
      }
      after_[id][key] = *property->unset;
      out_.possible.push_back(std::move(removal));
    }
  }

  bool IsAskedFor(const Id& id) {
    if (declared_.absent.contains(id)) return true;
    if (declared_.entries.contains(id)) {
      // Its declared time was cut short.
      int64_t end = 0;
      return id.kind == Kind::kReservation && IsOver(declared_.schedules.at(id), true, now_) &&
             absl::SimpleAtoi(live_.entries.at(id).at("end_time"), &end) &&
             absl::FromUnixSeconds(end) > now_ + absl::Minutes(1);
    }
    if (!declared_.prune && !(declared_.purge_qos && id.kind == Kind::kQos)) return false;
    if (id.kind == Kind::kCluster || IsRoot(id) || id == QosId("normal")) return false;
    if (IsOwnAssociation(id, declared_.local)) return false;
    if (IsOurs(id)) return true;
    if (id.kind == Kind::kQos || id.kind == Kind::kLicense) {
      Keep(id, "other clusters share this slurmdbd; give it `ensure: absent` to remove it");
    }
    return false;
  }

  // Of a reservation, a user, or an account and all below it.
  bool HasJobs(const Id& id) const {
    if (id.kind == Kind::kReservation) {
      return uses_.reservations.contains(absl::AsciiStrToLower(id.name));
    }
    if (id.kind == Kind::kAccount) return busy_accounts_.contains(id);
    return std::ranges::any_of(uses_.associations, [&](const auto& job) {
      // squeue cannot name a user whom the host no longer knows.
      return job.second == id.under && (job.first == id.name || !live_.users.contains(job.first));
    });
  }

  // Why it may not go. Empty when it may.
  std::string Protection(const Id& id) const {
    if (id.kind == Kind::kCluster) return "a cluster's job history would go with it";
    if (IsRoot(id) || id == QosId("normal")) return "Slurm needs it";
    if (IsOwnAssociation(id, declared_.local)) return "the health checks need it";
    if (!id.cluster.empty() && id.cluster != declared_.local) return "it is another cluster's";
    for (const std::string& part : {id.name, id.under, id.partition}) {
      if (!part.empty() && !IsName(part)) return "its name is not safe to give to Slurm";
    }
    switch (id.kind) {
      case Kind::kAccount:
      case Kind::kUser:
      case Kind::kReservation:
        return HasJobs(id) ? kHasJobs : "";
      case Kind::kQos:
        return uses_.qos.contains(id.name) ? "a job or a partition uses it" : "";
      case Kind::kLicense:
      case Kind::kShare:
        return uses_.licenses.contains(id.name + "@" + id.under) ? kHasJobs : "";
      default:
        return "";
    }
  }

  std::vector<Id> NeedsOf(const Id& id) const {
    std::vector<Id> needs;
    const auto add_qos = [&](const char* key) {
      for (const std::string& name : ItemsOf(ValueOf(after_, id, key))) {
        needs.push_back(QosId(std::string(absl::StripPrefix(name, "+"))));
      }
    };
    if (id.kind == Kind::kAccount || id.kind == Kind::kUser) {
      needs = AncestorsOf(after_, id);
      add_qos("qos");
      add_qos("default_qos");
    } else if (id.kind == Kind::kCluster) {
      needs.push_back({Kind::kFederation, "", ValueOf(after_, id, "federation")});
    } else if (id.kind == Kind::kShare && id.cluster != declared_.local) {
      needs.push_back({Kind::kLicense, "", id.name, id.under});
    } else if (id.kind == Kind::kReservation) {
      for (const std::string& name : ItemsOf(ValueOf(after_, id, "accounts"))) {
        needs.push_back(AccountId(declared_.local, absl::AsciiStrToLower(name)));
      }
      for (const std::string& item : ItemsOf(ValueOf(after_, id, "licenses"))) {
        const std::pair<std::string, std::string> at =
            absl::StrSplit(absl::AsciiStrToLower(NameOfItem(item)), '@');
        needs.push_back({Kind::kLicense, "", at.first, at.second});
        needs.push_back({Kind::kShare, declared_.local, at.first, at.second});
      }
    }
    return needs;
  }

  const Declaration& declared_;
  const Live& live_;
  const Uses& uses_;
  const absl::Time now_;
  const std::function<bool(const Removal&)>& allowed_;
  // The live entries once the declaration and the resets are carried out.
  Entries after_;
  std::set<Id> busy_accounts_;
  bool shared_ = false;
  std::set<Id> going_;
  Removals out_;
};

}  // namespace

Removals RemovalsFor(const Declaration& declared, const Live& live, const Uses& uses,
                     absl::Time now, const std::function<bool(const Removal&)>& allowed) {
  return Pruner(declared, live, uses, now, allowed).Plan();
}

}  // namespace mgmt::slurm::accounting
