// Keeps an A record for each node in the declared zone. Only records that it stored are removed.
#pragma once

#include "reconcilers/context.h"

namespace mgmt {

inline const Key kDnsKey{Kind::kDns, "dns"};

// Whether the machine should be found by its name.
inline bool HasDnsName(const v1::Machine& machine) {
  return !machine.spec().node().empty() && !machine.status().address().empty() &&
         !machine.status().has_terminating_at() && !IsRefused(machine);
}

void ReconcileDns(Context& context);

// Forgets the machine's records, and leaves them in the zone.
void DisownDnsRecords(const v1::Machine& machine, Context& context);

}  // namespace mgmt
