// Decides which topology Slurm gets from us, if any.
//
// Slurm reads its topology file only from the folder of slurm.conf, which the daemon may not be
// able to write. So the file is in the managed folder, and is ours where a link there points to it.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "providers/slurm/commands.h"
#include "providers/slurm/conf_file.h"
#include "providers/slurm/managed_dir.h"
#include "providers/slurm/topology/render.h"

namespace mgmt::slurm {

inline constexpr Version kPlacesDynamicNodes{24, 11};
// From this version, Slurm reads topology.yaml and moves nodes while it runs.
inline constexpr Version kMovesNodes{25, 11};

struct TopologyPlan {
  // The end of mgmt.conf. It changes exactly when the file needs a reconfigure.
  std::string lines;
  // Empty for none.
  std::string file;
  std::map<std::string, Place> places;
  std::string note;
};

// The name of the file that this version gets.
std::string TopologyFileName(Version version);

// mgmt.conf without its TopologyPlan::lines, and those.
std::pair<std::string, std::string> SplitAtTopology(const std::string& include);

class TopologyPlanner {
 public:
  // The arguments outlive it.
  TopologyPlanner(const SlurmModel& model, const SiteConf& site, const ManagedDir& folder,
                  Version version, Overlay overlay = {});

  // May make the link, and asks Slurm for its nodes. `ours` is the rest of mgmt.conf.
  absl::StatusOr<TopologyPlan> Plan(const Commands& commands,
                                    const std::vector<Statement>& ours) const;

  // Whether nodes get the site's topology plugin and files. They never get ours.
  bool SharesWithNodes() const;

 private:
  bool IsLinked() const;
  // The site's own setting or file, which wins. Empty when there is none.
  std::string SitesOwn() const;
  // Why Slurm cannot have our topology. Empty when it can.
  std::string Obstacle() const;
  TopologyPlan Render(const Population& population) const;

  const SlurmModel& model_;
  const SiteConf& site_;
  const Version version_;
  const Overlay overlay_;
  const std::string link_;
  const std::string target_;
  // What the site's partitions ask for with Topology=.
  std::set<std::string> named_;
};

}  // namespace mgmt::slurm
