// The node's slurmd and its configuration.
#pragma once

#include <map>
#include <string>

#include "absl/status/status.h"
#include "agent/background.h"
#include "agent/slurm_programs.h"
#include "mgmt/v1/agent.pb.h"

namespace mgmt::agent {

class Slurmd {
 public:
  Slurmd(const std::string& dir, const std::string& owner)
      : conf_dir_(dir + "/slurm"), process_(dir, "slurmd", owner) {}

  // Makes the configuration folder hold exactly these files, given by name.
  absl::Status Configure(const std::map<std::string, std::string>& files);

  // Returns once slurmd listens. One that runs is restarted only for a generation above all earlier
  // ones. Otherwise it is told to reread its files if they have changed.
  absl::Status Ensure(const v1::NodeAssignment& assignment, bool booted_on_request);

  // The same, in place of any that runs. Its jobs go on. An on-demand node claims a boot with -b
  // for each new generation, except the first on a host that has booted since Slurm asked for it.
  absl::Status Start(const v1::NodeAssignment& assignment, bool booted_on_request);

  // For the next start.
  void Use(SlurmPrograms programs) { programs_ = std::move(programs); }

  bool Running() const { return process_.Running(); }
  const std::string& conf_dir() const { return conf_dir_; }

 private:
  absl::Status AwaitListening() const;

  const std::string conf_dir_;
  Background process_;
  SlurmPrograms programs_;
  // Of the files on disk.
  std::string digest_;
};

}  // namespace mgmt::agent
