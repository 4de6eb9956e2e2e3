// The parts of Tend. Each edits the copy that ReconcileMachine stores.
#pragma once

#include "reconcilers/health/care.h"
#include "reconcilers/health/hosts.h"

namespace mgmt {

template <typename List, typename Predicate>
void EraseIf(List& list, Predicate predicate) {
  list.erase(std::remove_if(list.begin(), list.end(), predicate), list.end());
}

// Copies what the agent has found, and finds what it cannot say: that it is gone.
void TakeFindings(v1::Machine& machine, HostEdit& host, Context& context);

// Leaves the faults that active checks have found to the gate, which runs those checks again.
void ReopenProof(v1::Machine& machine);

// Opens, climbs and closes the machine's Repair.
void TendRepair(v1::Machine& machine, HostEdit& host, Context& context);

// Tells the jobs on a node with a fatal fault, and does to them what `on_fatal` says.
void TellJobsOfFault(v1::Machine& machine, Context& context);

void TendAdmission(v1::Machine& machine, Context& context);
// BeginAdmission for a node whose agent has only just run every check, or is about to.
void AwaitAdmission(v1::Machine& machine, const std::string& after, const Context& context);

// Whether the node has this drain of ours, or one that only a person will lift.
bool IsClosedBy(const SlurmNode& node, const std::string& closure);
// Whether its agent has run every check since the Care's `round` was set.
bool HasDoneRound(const v1::Machine& machine, const View& view);
// Whether only active checks stand between the node and users' jobs.
bool IsAtTests(const v1::Machine& machine);
// Whether its admission still needs that kind of check.
bool LacksSingle(const v1::Machine& machine, const View& view);
bool LacksPair(const v1::Machine& machine, const View& view);

}  // namespace mgmt
