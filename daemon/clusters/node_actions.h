// What administrators do to single nodes. clusters.proto has the contracts.
#pragma once

#include "daemon/clusters/caller.h"

namespace mgmt::clusters {

using ChosenOrError = absl::StatusOr<v1::ChosenNodes>;

ChosenOrError EndChosen(const Caller& caller, const v1::InterruptNodesRequest& request);
ChosenOrError RebootChosen(const Caller& caller, const v1::InterruptNodesRequest& request);
ChosenOrError DrainChosen(const Caller& caller, const v1::DrainNodesRequest& request);
ChosenOrError ResumeChosen(const Caller& caller, const v1::DrainNodesRequest& request);

absl::StatusOr<v1::ReadConsolesResponse> CaptureConsoles(const Caller& caller,
                                                         const v1::NodeSelector& selector);

// dns_entry.cc
absl::StatusOr<v1::AddDnsEntryResponse> NameInDns(const Caller& caller,
                                                  const v1::AddDnsEntryRequest& request);

// strays.cc
absl::StatusOr<v1::EndStrayResponse> TerminateStray(const Caller& caller,
                                                    const v1::EndStrayRequest& request);

}  // namespace mgmt::clusters
