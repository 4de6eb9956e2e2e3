// An IMEX domain for each job, through which the GPUs of a rack share memory.
//
// A node runs one nvidia-imex, and all of a domain must list the same nodes. So a job with all GPUs
// of its nodes gets a domain of just those, and jobs that may share nodes all use the rack's.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "mgmt/v1/agent.pb.h"

namespace mgmt::agent::health {

struct HookJob {
  std::string id;
  // This one.
  std::string node;
  // Of a heterogeneous job.
  bool is_component = false;
};

// What the agent leaves for its hooks.
struct ImexSettings {
  std::string root_dir;
  std::string device_dir;
  std::string proc_dir;
  std::vector<std::string> service_command;
  int gpus = 0;
  bool makes_channel = true;
  // From the name of each node of this rack to its address.
  std::map<std::string, std::string> peers;
  // The rack's domain.
  std::vector<std::string> rack;
};

// Fills in `peers` and `rack`.
void FindRack(const v1::HostTable& hosts, const std::string& node, ImexSettings& settings);
std::string ImexSettingsText(const ImexSettings& settings);

// The lines of nodes_config.cfg for a job, from its `scontrol --details show job`. None where it
// needs no domain here.
std::vector<std::string> ImexDomainOf(const HookJob& job, const std::string& details,
                                      const ImexSettings& settings);

// These do nothing without settings in `run_dir`, and never restart a service that a job uses.
absl::Status JoinImexDomain(const std::string& run_dir, const HookJob& job);
absl::Status LeaveImexDomain(const std::string& run_dir, const HookJob& job);

}  // namespace mgmt::agent::health
