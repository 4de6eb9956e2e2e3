// What it takes, and what it costs, to change each key of slurm.conf. From Slurm's manuals and from
// read_slurm_conf in its source.
#pragma once

#include <vector>

#include "providers/slurm/commands.h"
#include "providers/slurm/conf_file.h"

namespace mgmt::slurm::changes {

// From this version, a reconfigure starts new processes.
inline constexpr Version kReexecutes{23, 11};

struct KeyRule {
  enum class Restart { kNever, kUnlessReexecuted, kAlways };
  enum class Loses { kNothing, kRunningJobs, kAllJobs, kState };
  const char* name;
  Restart restart = Restart::kUnlessReexecuted;
  Loses loses = Loses::kNothing;
  // Whether the same goes for slurmd as `restart` says of slurmctld.
  bool binds_slurmd = false;
  // What Slurm assumes, where that is not "none".
  const char* otherwise = "";

  bool NeedsRestart(Version version) const;
};

// The rules of the keys whose values differ.
std::vector<KeyRule> RulesOfChanges(const SiteConf& from, const SiteConf& to, Version version);

// Whether a list such as SlurmctldParameters has the item.
bool HasItem(const SiteConf& conf, absl::string_view key, absl::string_view item);

}  // namespace mgmt::slurm::changes
