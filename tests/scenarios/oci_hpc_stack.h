// A sandbox in which oci-hpc 3.1 runs the cluster, and mgmtd has just been installed.
#pragma once

#include <string>

#include "tests/scenarios/scenario.h"

namespace mgmt::testing {

// The stack "old" has a cluster network of that name with three GPU nodes, the stand-alone node of
// "extra", a controller, two event rules, a timer, and two on-demand nodes that are down. Its nodes
// are dynamic and configless. Its health prolog leaves the file health-JOB.
class OciHpcStack {
 public:
  // False where there are no namespaces, and so no stack.
  bool Start();
  const Sandbox& box() const { return box_; }

  // The stack's queues.conf.
  static std::vector<QueueText> Queues();

  // `mgmt adopt`, with stand-ins for ssh, sudo and systemctl.
  Output Adopt(const Words& flags) const;
  // With the stack's own file. It must succeed.
  void AdoptAll() const;
  // Makes ssh fail for this address, or for none.
  void Cut(const std::string& address) const { box_.Write("unreachable", address); }

  // All that belongs to the stack: Slurm's files, tags, cloud resources, prologs and the timer.
  Json State() const;
  // Those that respond.
  Words NodesIn(const std::string& partition) const;
  Output OnNode(const std::string& node, const std::string& script) const;
  std::string AddressOf(const std::string& node) const;

 private:
  static SandboxOptions WithoutQueues();
  void WriteStandIns() const;
  void StartSlurm() const;
  Json LaunchDetails(const Keys& type, const std::string& cluster) const;
  void MakeResources() const;

  const Sandbox box_{WithoutQueues()};
};

}  // namespace mgmt::testing
