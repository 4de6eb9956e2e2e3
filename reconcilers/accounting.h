// Keeps the accounting database as the cluster file has it. Only an apply removes anything there.
#pragma once

#include "reconcilers/context.h"

namespace mgmt {

SyncAccounting AccountingOf(const Resources& resources);

// For an event.
std::string SummaryOf(const std::vector<AccountingSynced::Change>& changes);

// Has the database looked at again. Gives the generation that will say so.
int64_t RenewAccounting(Context& context);

// Whether accounting waits for a change of Slurm, which may bring slurmdbd or a reservation's
// nodes, or be taken back together with that of accounting.
bool AwaitsSlurm(const v1::Controller& controller);

// A part of the controller's reconciler, which stores it.
void KeepAccountingCurrent(v1::Controller& controller, Context& context);

}  // namespace mgmt
