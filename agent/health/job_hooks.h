// Keeps what the prolog and the epilog of the agent's slurmd need.
#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "agent/health/hook_scripts.h"
#include "agent/health/imex.h"
#include "mgmt/v1/agent.pb.h"

namespace mgmt::agent::health {

// Thread-safe.
class JobHooks {
 public:
  // `host` has the settings that do not come from the daemon.
  JobHooks(const std::string& dir, std::string run_dir, ImexSettings host);

  // Returns whether AddTo would now give something else.
  bool TakeOrder(const v1::HealthOrder& order);
  void TakeHosts(const v1::HostTable& hosts);

  // The node's slurm.conf. Where the hooks cannot be had, jobs go without them.
  std::string AddTo(const std::string& conf, const v1::NodeAssignment& assignment,
                    const SlurmPrograms& programs);

 private:
  void WriteImexSettings();

  std::mutex mutex_;
  // All guarded by mutex_.
  HookPlan plan_;
  ImexSettings host_;
  bool has_prolog_ = false;
  std::string node_;
  // Only those in racks. Unset until the daemon's first word.
  std::optional<v1::HostTable> hosts_;
};

}  // namespace mgmt::agent::health
