#include "reconcilers/maintenance/turns.h"

#include <algorithm>
#include <map>
#include <string>
#include <tuple>

#include "reconcilers/maintenance/rules.h"

namespace mgmt {
namespace {

// Then a drained node goes to the back of the queue, so that a long job does not hold up the rest.
constexpr absl::Duration kLongestTurn = absl::Hours(6);

// The machines whose events move together. Each flag holds for all of them.
struct Party {
  std::vector<Tended*> members;
  bool ordered = true;
  bool eligible = true;
  bool may_drain = true;
  bool has_turn = true;
  bool idle = true;
  bool empty = true;
  // For any of them.
  bool moving = false;

  int size() const { return static_cast<int>(members.size()); }
  const v1::Upkeep& first() const { return members.front()->upkeep; }
};

bool IsAway(const Tended& each, const View& view) {
  const v1::Upkeep& upkeep = each.upkeep;
  return upkeep.has_moving_since() || upkeep.has_over_at() ||
         (upkeep.draining() && upkeep.event().state() == v1::MaintenanceEvent::UNDER_WAY) ||
         (upkeep.returning() && !IsHeld(*each.machine, view));
}

// The idle ones come first, and among equals those that are drained already.
std::vector<Party> PartiesOf(std::vector<Tended>& cluster, const View& view) {
  std::map<std::string, Party> by_group;
  for (Tended& each : cluster) {
    const v1::Upkeep& upkeep = each.upkeep;
    const v1::MaintenanceEvent& event = upkeep.event();
    if (!upkeep.has_event()) continue;
    Party& party = by_group[event.group_size() > 1 ? event.group() : event.id()];
    party.members.push_back(&each);
    party.ordered &= upkeep.ordered();
    party.eligible &= ObstacleToTurn(*each.machine, view).empty();
    party.may_drain &= PolicyFor(event, *each.machine, view).drain;
    party.has_turn &= upkeep.has_turn_since();
    party.idle &= !view.HasJob(each.machine->spec().node());
    party.empty &= upkeep.empty();
    party.moving |= upkeep.has_moving_since();
  }
  std::vector<Party> parties;
  for (auto& [group, party] : by_group) {
    // Moving a part of a group might take the hosts of the rest from under their jobs.
    if (party.size() < party.first().event().group_size()) party.ordered = party.eligible = false;
    parties.push_back(std::move(party));
  }
  std::ranges::stable_sort(parties, {}, [](const Party& party) {
    return std::tuple(!party.idle, !party.has_turn, ToTime(party.first().passed_over_at()),
                      ToTime(party.first().event().start()));
  });
  return parties;
}

void SetTurn(const Party& party, bool turn, bool may_move, const Context& context) {
  for (Tended* each : party.members) {
    v1::Upkeep& upkeep = each->upkeep;
    if (turn && !upkeep.has_turn_since()) *upkeep.mutable_turn_since() = context.stamp();
    if (!turn && upkeep.has_turn_since()) {
      upkeep.clear_turn_since();
      *upkeep.mutable_passed_over_at() = context.stamp();
    }
    upkeep.set_may_move(may_move);
  }
}

}  // namespace

void GiveMaintenanceTurns(std::vector<Tended>& cluster, int limit, Context& context) {
  const View& view = context.view;
  const auto is_away = [&](const Tended& each) { return IsAway(each, view); };
  int away = static_cast<int>(std::ranges::count_if(cluster, is_away));
  int emptying = 0;
  const std::vector<Party> parties = PartiesOf(cluster, view);
  const bool others_wait = std::ranges::any_of(parties, [&](const Party& party) {
    return party.eligible && party.may_drain && !party.has_turn && party.size() <= limit;
  });
  for (const Party& party : parties) {
    if (party.moving) continue;
    if (party.ordered || !party.eligible) {
      SetTurn(party, false, party.ordered && party.empty, context);
      continue;
    }
    context.Await(kSlurmNodes.key());
    // One that is still out of service after its last event has its place already.
    int places = 0;
    for (const Tended* each : party.members) places += is_away(*each) ? 0 : 1;
    const bool has_room = away + places <= limit;
    if (party.idle && has_room) {
      away += places;
      SetTurn(party, true, party.empty, context);
      continue;
    }
    const bool yields = party.has_turn && (others_wait || !has_room) &&
                        context.Reached(ToTime(party.first().turn_since()) + kLongestTurn);
    const bool drains = party.may_drain && emptying + party.size() <= limit &&
                        (party.has_turn ? !yields : has_room);
    if (drains) emptying += party.size();
    SetTurn(party, drains, false, context);
  }
}

}  // namespace mgmt
