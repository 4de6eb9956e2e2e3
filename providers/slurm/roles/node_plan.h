// What the section `slurm` asks of a node, beyond the files that its assignment brings.
#pragma once

#include <functional>
#include <string>

#include "mgmt/v1/cluster_file.pb.h"
#include "mgmt/v1/host.pb.h"
#include "mgmt/v1/settings.pb.h"

namespace mgmt::slurm {

// Where the controller's steps note slurmctld's version, if the section names none.
inline constexpr char kRunningVersionFile[] = "/var/lib/mgmt-slurm/running-version";

// What nodes must have in common with the controller. Each may give an empty text.
struct ControllerLookups {
  // A key's value in slurm.conf.
  std::function<std::string(const std::string& key)> conf;
  std::function<std::string(const std::string& user)> uid;
  std::function<std::string(const std::string& group)> gid;
  std::function<std::string()> version;
};

// Without the revision. `site` is the one that Slurm runs with.
v1::HostPlan NodePlan(const v1::Site& site, const v1::SlurmSettings& settings, bool login,
                      const ControllerLookups& controller);

// The same with this host as the controller. It reads small files, and only if it needs them.
v1::HostPlan NodePlan(const v1::Site& site, const v1::SlurmSettings& settings, bool login);

}  // namespace mgmt::slurm
