// Protects nodes that have just joined from the registration that follows a restart or reconfigure.
//
// slurmctld sets a node DOWN and ends its jobs when its boot time is later than its last response.
// `slurmd -b` reports its own start as the boot time, in whole seconds that can round up. So until
// its first ping, a node that registered in the second of its start can look rebooted.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "providers/slurm/commands.h"

namespace mgmt::slurm {

class FreshNodes {
 public:
  // Gives a later time of last response to our nodes in service that may need one. That takes a
  // second or two, during which they show as not responding, and is done once for each start of
  // their slurmd. Slurm has itself pinged one that is older than `slurmd_timeout`.
  absl::Status Refresh(const Commands& commands, absl::Duration slurmd_timeout,
                       const std::function<bool(const std::string&)>& is_ours);

 private:
  // When the slurmd of each refreshed node started.
  std::map<std::string, absl::Time> refreshed_;
};

}  // namespace mgmt::slurm
