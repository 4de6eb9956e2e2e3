// What a scale set does by itself, and what the cloud's console can do to it.
#include "absl/strings/str_cat.h"
#include "tests/simulation/cloud_model.h"

namespace mgmt::simulation {

ScaleSetWorld::Set& ScaleSetWorld::Add(v1::Form form, const v1::Offer& offer) {
  const std::string id = absl::StrCat("set", sets_.size() + 1);
  return sets_[id] = {.id = id, .form = form, .offer = offer, .created_at = timeline_.now()};
}

std::vector<std::string> ScaleSetWorld::LiveMembers(const Set& set) const {
  std::vector<std::string> ids;
  for (const Member& member : set.members) {
    if (cloud_.records().at(member.id).instance.live()) ids.push_back(member.id);
  }
  return ids;
}

absl::Duration ScaleSetWorld::Lag() {
  return cloud_.Bites(cloud_.faults.lag_members, "lagging member list") ? timeline_.Seconds(5, 90)
                                                                        : absl::ZeroDuration();
}

void ScaleSetWorld::Change(Set& set, bool launches) {
  set.phase = v1::ScaleSetState::CHANGING;
  ++set.change;
  ++set.version;
  set.to_launch = launches ? set.size - static_cast<int>(LiveMembers(set).size()) : 0;
  absl::Duration delay = timeline_.Seconds(0.5, 5);
  if (cloud_.Bites(cloud_.faults.slow_scaling, "slow scaling")) delay = timeline_.Seconds(30, 300);
  if (cloud_.Bites(cloud_.faults.hang_set, "hung set")) {
    // A new one may never launch anything. Any other gets its members, and hangs after that.
    if (set.is_new && timeline_.Chance(50)) return;
    set.hangs_until = timeline_.now() + timeline_.Seconds(600, 5400);
  }
  ContinueAfter(set, delay);
}

void ScaleSetWorld::ContinueAfter(Set& set, absl::Duration delay) {
  timeline_.After(delay, [this, &set, change = set.change] {
    if (set.change == change && set.live()) Scale(set);
  });
}

void ScaleSetWorld::Scale(Set& set) {
  if (set.is_new && cloud_.Bites(cloud_.faults.fail_set, "set that ends by itself"))
    return End(set);
  const std::vector<std::string> members = LiveMembers(set);
  for (int i = 0; i < std::ssize(members) - set.size; ++i) cloud_.End(members[i]);
  if (set.to_launch > 0) return Launch(set);
  const bool starting = std::ranges::any_of(members, [&](const std::string& id) {
    return cloud_.records().at(id).instance.state == Instance::State::kProvisioning;
  });
  if (starting) return ContinueAfter(set, absl::Seconds(2));
  if (timeline_.now() < set.hangs_until) {
    return ContinueAfter(set, set.hangs_until - timeline_.now());
  }
  set.phase = v1::ScaleSetState::STEADY;
  set.is_new = false;
  ++set.version;
  journal_.Log(absl::StrCat("cloud: ", set.id, " is steady at ", members.size(), "/", set.size));
  LeaveGap(set);
}

void ScaleSetWorld::Launch(Set& set) {
  const Template& source = templates_.at(set.template_id);
  --set.to_launch;
  if (const std::optional<Failure> refusal = cloud_.Refuse(source.offer)) {
    set.failure = refusal;
    set.failed_at = timeline_.now();
    set.to_launch = 0;
    if (!LiveMembers(set).empty()) journal_.Met("partial failure");
    if (set.is_new && set.form == v1::CLUSTER_NETWORK) return End(set);
  } else {
    const std::string id = cloud_.Make(source.tags, source.offer, set.group).instance.id;
    set.members.push_back({id, timeline_.now() + Lag()});
  }
  ContinueAfter(set, timeline_.Seconds(0, 2));
}

void ScaleSetWorld::LeaveGap(Set& set) {
  const auto has_gap = [this, &set] {
    return set.phase == v1::ScaleSetState::STEADY && std::ssize(LiveMembers(set)) < set.size;
  };
  if (gap == Gap::kStays || !has_gap()) return;
  timeline_.After(timeline_.Seconds(5, 240), [this, &set, has_gap] {
    if (!has_gap()) return;
    if (gap == Gap::kIsRefilled) {
      journal_.Met("refill by the cloud");
      return Change(set, true);
    }
    set.size = static_cast<int>(LiveMembers(set).size());
    ++set.version;
  });
}

void ScaleSetWorld::NoteEnd(const std::string& instance) {
  for (auto& [id, set] : sets_) {
    const auto member = std::ranges::find(set.members, instance, &Member::id);
    if (member == set.members.end()) continue;
    member->listed_until = timeline_.now() + Lag();
    if (const std::optional<Failure>& failure = cloud_.records().at(instance).late_failure) {
      set.failure = failure;
      set.failed_at = timeline_.now();
    }
    LeaveGap(set);
  }
}

void ScaleSetWorld::End(Set& set) {
  journal_.Log("cloud: " + set.id + " ends");
  set.phase = v1::ScaleSetState::ENDING;
  ++set.version;
  for (const std::string& id : LiveMembers(set)) cloud_.End(id);
  AwaitEnd(set);
}

void ScaleSetWorld::AwaitEnd(Set& set) {
  timeline_.After(absl::Seconds(5), [this, &set] {
    for (const Member& member : set.members) {
      if (cloud_.records().at(member.id).ended_at > timeline_.now()) return AwaitEnd(set);
    }
    set.phase = v1::ScaleSetState::ENDED;
    set.ended_at = timeline_.now();
  });
}

const ScaleSetWorld::Set& ScaleSetWorld::Plant(v1::Form form, const v1::Offer& offer,
                                               const std::vector<std::string>& members) {
  Set& set = Add(form, offer);
  set.template_id = "template-of-" + set.id;
  templates_[set.template_id] = {.offer = offer};
  for (const std::string& id : members) Attach(set.id, id);
  return set;
}

void ScaleSetWorld::Resize(const std::string& id, int size) {
  journal_.Log(absl::StrCat("cloud: ", id, " is resized to ", size));
  // Asking for the size that it has launches nothing.
  Change(sets_.at(id), std::exchange(sets_.at(id).size, size) != size);
}

void ScaleSetWorld::Attach(const std::string& id, const std::string& instance) {
  Set& set = sets_.at(id);
  set.members.push_back({instance, timeline_.now()});
  ++set.size;
  ++set.version;
}

void ScaleSetWorld::Detach(const std::string& id, const std::string& instance) {
  Set& set = sets_.at(id);
  journal_.Log(absl::StrCat("cloud: ", instance, " is detached from ", id));
  std::erase_if(set.members, [&](const Member& member) { return member.id == instance; });
  --set.size;
  ++set.version;
}

}  // namespace mgmt::simulation
