// Where a permanent node is not what a new one would be.
#pragma once

#include <string>
#include <vector>

#include "daemon/site/host_states.h"
#include "reconcilers/view.h"

namespace mgmt::rollout {

struct Drift {
  // A key of the cluster file.
  std::string field;
  std::string declared;
  std::string actual;
  // Otherwise only a replacement ends it.
  bool swappable = false;
  auto operator<=>(const Drift&) const = default;
};

// Nothing for a machine that is ending. The set-up is known only while the
// machine's agent is among `hosts`.
std::vector<Drift> DriftOf(const v1::Machine& machine, const v1::Offer& declared,
                           const HostStates::ByMachine& hosts, const View& view);

}  // namespace mgmt::rollout
