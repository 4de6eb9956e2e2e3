// Gives the nodes of a permanent cluster new boot volumes, a few at a time.
#pragma once

#include <string>

#include "reconcilers/context.h"

namespace mgmt {

// Must also run whenever a machine of its cluster, the cluster or the controller is written.
void ReconcileRollout(const v1::Rollout& stored, Context& context);

// The part of Tend for a machine that has a Renewal, in any phase, login nodes included.
void TendRenewal(v1::Machine& machine, Context& context);

// For such a machine: the reason of its drain, which does not change meanwhile. It is empty once
// admission may go on.
std::string RenewalClosure(const v1::Machine& machine);
// What it waits for.
std::string DescribeRenewal(const v1::Machine& machine, const View& view);

// From the request for a swap until slurmd runs on the new volume. TendRenewal then stands in for
// BootPermanent.
inline bool IsBeingSwapped(const v1::Machine& machine) {
  const v1::Renewal::Step step = machine.status().care().renewal().step();
  return step == v1::Renewal::SWAPPING || step == v1::Renewal::BOOTING;
}

// A machine's `agent_key` from the end of a swap until the new agent enrols. No key matches it.
inline constexpr char kNoAgentKey[] = "none";

}  // namespace mgmt
