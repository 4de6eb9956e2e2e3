// Whose event is brought forward next.
#pragma once

#include <vector>

#include "reconcilers/context.h"

namespace mgmt {

// A machine, with its Upkeep as it is to be stored.
struct Tended {
  const v1::Machine* machine;
  v1::Upkeep upkeep;
};

// For the machines of one cluster that have an Upkeep. At most `limit` are away for maintenance,
// and as many again are drained while their jobs end.
void GiveMaintenanceTurns(std::vector<Tended>& cluster, int limit, Context& context);

}  // namespace mgmt
