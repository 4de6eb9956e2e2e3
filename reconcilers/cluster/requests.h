// What callers can ask of single nodes, and the adoption of running ones.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "mgmt/v1/api.pb.h"
#include "reconcilers/context.h"

namespace mgmt {

// FAILED_PRECONDITION, naming them, for nodes with jobs under REFUSE, and for login nodes short of
// FORCE. It goes by the last reading of Slurm; what lands after that is waited for.
absl::Status CheckMayInterrupt(const std::vector<const v1::Machine*>& machines, v1::IfBusy if_busy,
                               const View& view);

// These take machines by name. Ending a permanent one lowers its cluster's size. Both may be
// repeated.
absl::Status EndMachines(const std::vector<std::string>& names, v1::IfBusy if_busy,
                         Context& context);
absl::Status RebootMachines(const std::vector<std::string>& names, bool soft, v1::IfBusy if_busy,
                            Context& context);

struct AdoptedHost {
  std::string instance_id;
  // As Slurm has it.
  std::string node;
  std::string address;
  // Empty without racks.
  std::string fabric;
  std::string image;
};

// Stores the cluster with its `adoption`, and the hosts as machines that have joined and are named
// by MemberName. The loop then tags their instances. It may be repeated.
absl::Status AdoptCluster(v1::PermanentCluster cluster, const std::vector<AdoptedHost>& hosts,
                          Context& context);

// Hands an adopted cluster back: the loop takes our tags and templates off, and forgets it.
absl::Status ReleaseCluster(const std::string& name, Context& context);

}  // namespace mgmt
