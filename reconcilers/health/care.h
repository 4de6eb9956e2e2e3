// Taking a node out of service and letting it in again, for repairs, maintenance and rollouts.
//
// Whoever wants a node says so in its machine's Care, in a way that ClosureOf knows. The node is
// then kept drained. Once done with it, the taker calls BeginAdmission in the same write.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reconcilers/context.h"

namespace mgmt {

inline const v1::Care& CareOf(const v1::Machine& machine) { return machine.status().care(); }
inline v1::Care& MutableCare(v1::Machine& machine) {
  return *machine.mutable_status()->mutable_care();
}

// The last stage of a machine's reconciler: follows its agent's reports, and takes it through
// repair, maintenance, renewal and admission.
void Tend(v1::Machine& machine, Context& context);

// Whether anything but an end or a plain reboot keeps the node from users' jobs.
bool IsOutOfService(const v1::Machine& machine);

// The reason of the drain that the node must have, without kSlurmTextPrefix. A node at the gate has
// none while a reservation keeps users' jobs off it.
std::optional<std::string> ClosureOf(const v1::Machine& machine, const View& view);

inline bool HasCurrentReport(const AgentState& agent) {
  return agent.connected && agent.health && agent.health_at >= agent.since;
}

// Whether a drain of ours on its node has served its purpose.
bool MayOpen(const v1::Machine& machine, const View& view);

// For a node that has a closure: whether Slurm has just said that no job is on it and that none can
// land there. Otherwise the key runs again when that may have changed.
bool IsClosedAndIdle(const v1::Machine& machine, Context& context);

// Whether it is held for diagnosis, or drained by someone else. Automation then leaves it alone.
bool IsHeld(const v1::Machine& machine, const View& view);

// Keeps the node from users' jobs until it has passed its gate, with checks that begin after this.
// `after` ends the sentence "it was admitted after", as in "its repair".
void BeginAdmission(v1::Machine& machine, const std::string& after, Context& context);

// Those that count: not dismissed, the worst first. They point into the machine.
std::vector<const v1::Finding*> FaultsOf(const v1::Machine& machine);

// Whether its repair or admission will get no further without a person, or a free host.
bool IsStuck(const v1::Machine& machine, const View& view);

// One line for people on why it is out of service and what it waits for. Empty if it is not.
std::string DescribeCare(const v1::Machine& machine, const View& view);

}  // namespace mgmt
