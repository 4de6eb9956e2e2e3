#include <limits>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "daemon/config/users/people.h"

namespace mgmt::config {
namespace {

// Debian and systemd keep the ids from 60000 to 65535 for themselves.
bool IsOrdinaryId(int64_t id) {
  return id >= kLowestId && id < std::numeric_limits<int32_t>::max() && (id < 60000 || id > 65535);
}

// The uids, or the gids.
class IdSpace {
 public:
  using Entries = google::protobuf::RepeatedPtrField<v1::IdLedger::Entry>;

  // `in_use` are the names that were declared until now.
  IdSpace(std::string noun, const char* key, Entries& ledger, const NameService& local,
          std::set<std::string> in_use)
      : noun_(std::move(noun)),
        key_(key),
        ledger_(ledger),
        local_(local),
        in_use_(std::move(in_use)) {
    for (const v1::IdLedger::Entry& entry : ledger) Index(entry);
  }

  // Zero for a name that has none.
  int IdOf(const std::string& name) const {
    const auto found = ids_.find(name);
    return found == ids_.end() ? 0 : found->second;
  }

  bool IsFree(int id) const {
    return IsOrdinaryId(id) && !names_.contains(id) && local_.name_of(id).empty();
  }

  void Give(const std::string& name, int id) {
    v1::IdLedger::Entry& entry = *ledger_.Add();
    entry.set_name(name);
    entry.set_id(id);
    Index(entry);
  }

  // Gives the name the id that it has on the controller, or else the one that is asked for, if any.
  // True if that is the controller's.
  bool Settle(const Place& place, const std::string& name, int asked) {
    // A name that comes back may ask for another, as the way out of a clash with some image.
    const bool renumbered = asked != 0 && asked != IdOf(name) && !in_use_.contains(name);
    const int known = renumbered ? 0 : IdOf(name);
    const std::optional<int64_t> local = known == 0 ? local_.id_of(name) : std::nullopt;
    if (local && !IsOrdinaryId(*local)) {
      place.Refuse("name", absl::StrCat(name, " is a system ", noun_, " of the controller, with ",
                                        key_, " ", *local));
      return false;
    }
    const int had = local ? static_cast<int>(*local) : known;
    if (had != 0 && asked != 0 && asked != had) {
      place.Refuse(key_, absl::StrCat(noun_, " ", name, " has the ", key_, " ", had,
                                      local ? " on the controller" : "",
                                      ", which cannot change, since files belong to that number"));
      return false;
    }
    const int id = local ? had : asked;
    if (known != 0 || id == 0) return false;
    if (const std::string obstacle = ObstacleTo(name, id, local.has_value()); !obstacle.empty()) {
      place.Refuse(key_, absl::StrCat(id, local ? " (as on the controller) " : " ", obstacle));
      return false;
    }
    Give(name, id);
    return local.has_value();
  }

 private:
  void Index(const v1::IdLedger::Entry& entry) {
    ids_[entry.name()] = entry.id();
    names_[entry.id()] = entry.name();
  }

  std::string ObstacleTo(const std::string& name, int id, bool own_on_controller) const {
    if (!IsOrdinaryId(id)) return "is kept for the system; use 1000 to 59999, or from 65536";
    if (const auto holder = names_.find(id); holder != names_.end() && holder->second != name) {
      return absl::StrCat("was given to ", noun_, " ", holder->second,
                          ", and an id never goes to anyone else");
    }
    const std::string holder = own_on_controller ? "" : local_.name_of(id);
    return holder.empty() ? "" : absl::StrCat("belongs to the controller's ", noun_, " ", holder);
  }

  const std::string noun_;
  const char* const key_;
  Entries& ledger_;
  const NameService& local_;
  const std::set<std::string> in_use_;
  std::map<std::string, int> ids_;
  std::map<int, std::string> names_;
};

}  // namespace

void AssignIds(const SiteCheck& check, const ControllerNames& names) {
  v1::Site& site = check.site;
  v1::IdLedger ledger = site.has_ids() ? site.ids() : check.before.ids();
  std::set<std::string> in_use;
  for (const v1::UserSpec& user : check.before.users()) in_use.insert(user.name());
  IdSpace uids("user", "uid", *ledger.mutable_users(), names.users, in_use);
  for (const v1::GroupSpec& group : check.before.groups()) in_use.insert(group.name());
  IdSpace gids("group", "gid", *ledger.mutable_groups(), names.groups, in_use);

  // Ids that are fixed come first, so that none of them is handed to an earlier entry.
  for (int i = 0; i < site.groups_size(); ++i) {
    gids.Settle(check.At("groups").Item(i), site.groups(i).name(), site.groups(i).gid());
  }
  for (int i = 0; i < site.users_size(); ++i) {
    const v1::UserSpec& user = site.users(i);
    const Place place = check.At("users").Item(i);
    if (uids.Settle(place, user.name(), user.uid())) {
      check.notes.push_back(absl::StrCat(
          "the controller has a user ", user.name(), " already, whose uid ", uids.IdOf(user.name()),
          " is taken over; a host that has the user keeps its own home, shell and primary group"));
    }
    if (user.group().empty()) gids.Settle(place, user.name(), user.gid());
  }
  for (const v1::UserSpec& user : site.users()) {
    const int uid = uids.IdOf(user.name());
    if (user.group().empty() && gids.IdOf(user.name()) == 0 && gids.IsFree(uid)) {
      gids.Give(user.name(), uid);
    }
  }

  // A fresh id is free as both, so that a user's own group can have the same.
  const int first = site.access().first_id();
  int next = first >= kLowestId && first <= kHighestFirstId ? first : kDefaultFirstId;
  const auto ensure = [&](IdSpace& space, const std::string& name) {
    if (space.IdOf(name) != 0) return space.IdOf(name);
    while (!uids.IsFree(next) || !gids.IsFree(next)) ++next;
    space.Give(name, next);
    return next++;
  };
  for (v1::UserSpec& user : *site.mutable_users()) {
    user.set_uid(ensure(uids, user.name()));
    if (!user.group().empty()) continue;
    if (gids.IdOf(user.name()) == 0 && gids.IsFree(user.uid())) gids.Give(user.name(), user.uid());
    const int gid = ensure(gids, user.name());
    user.set_gid(gid == user.uid() ? 0 : gid);
  }
  for (v1::GroupSpec& group : *site.mutable_groups()) group.set_gid(ensure(gids, group.name()));
  if (ledger.ByteSizeLong() > 0) *site.mutable_ids() = std::move(ledger);
}

}  // namespace mgmt::config
