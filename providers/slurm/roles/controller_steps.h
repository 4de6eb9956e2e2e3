// What the section `slurm` asks of the controller, beyond Slurm's own files. All of it is pure.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "mgmt/v1/cluster_file.pb.h"
#include "mgmt/v1/host.pb.h"
#include "mgmt/v1/settings.pb.h"

namespace mgmt::slurm {

// What is to be once Slurm's files are written.
struct ControllerFacts {
  v1::SlurmSettings settings;
  // A key's value in slurm.conf with its includes, or empty.
  std::function<std::string(const std::string& key)> conf;
  // The text of slurmdbd.conf, secrets included, if it is ours.
  std::string slurmdbd_conf;
  // Such as 22.05.8, or empty if slurmctld does not answer. Only for refusing a version.
  std::string running_version;
  // ReadSecret. It is also asked for the present slurmdbd.conf and the kernel's boot id.
  std::function<absl::StatusOr<std::string>(const std::string& path)> read_secret;
};

// They hold secrets. All may be repeated, and need to be only when they differ from the last that
// succeeded. After a failure, slurmctld must be left as it runs.
struct ControllerSteps {
  // Before Slurm's files are checked and written. Once these have installed a new version, Slurm's
  // commands may not reach slurmctld until it has restarted.
  std::vector<v1::HostStep> before;
  // After the files are written, and before slurmctld is told: slurmdbd starts or restarts and
  // answers. To take slurmdbd.conf back, write the earlier file and run the earlier `after`.
  std::vector<v1::HostStep> after;
  // Once slurmctld runs with the new files: slurmrestd.
  std::vector<v1::HostStep> last;
  // Why slurmctld must restart and not just reconfigure. Empty if it need not.
  std::string restart_reason;
  // For `plan`.
  std::vector<std::string> notes;

  bool empty() const { return before.empty() && after.empty() && last.empty(); }
};

// `running` is the site that Slurm runs with now. Empty when `site` declares no role's parameter
// and `running` did not. INVALID_ARGUMENT for a change that would break the running cluster.
absl::StatusOr<ControllerSteps> StepsForController(const v1::Site& site, const v1::Site& running,
                                                   const ControllerFacts& facts);

}  // namespace mgmt::slurm
