// A private Slurm whose provider has the agent's real engine of steps, and ways to declare things.
#pragma once

#include <atomic>
#include <string>

#include "agent/steps/engine.h"
#include "mgmt/v1/cluster_file.pb.h"
#include "tests/private_slurm/models.h"
#include "tests/private_slurm/private_slurm.h"

namespace mgmt::slurm {

// A node and a partition of the site's own, or of the section where slurm.conf is ours.
inline constexpr char kOwnLines[] =
    "NodeName=own NodeAddr=127.0.0.1 Port=$PORT CPUs=2\nPartitionName=own Nodes=own\n";

class DeclaredSlurm : public PrivateSlurm {
 public:
  // With `whole`, every model declares what the site's slurm.conf had at first.
  explicit DeclaredSlurm(bool whole, const std::string& site_lines = kOwnLines);
  ~DeclaredSlurm() { DestroyProvider(); }

  // `section` is a SlurmSpec in protobuf's text format. It may use $DIR.
  SlurmModel Model(const std::string& section) const;
  SlurmConfigured Plan(const std::string& section);
  // Also checks that the plan foretold it, and that nothing is left to do afterwards.
  SlurmConfigured Apply(const std::string& section);
  // The message, which must be that of the plan too. Slurm and its files must stay as they are.
  std::string Refusal(const std::string& section);

  // What `scontrol show` prints, also if it fails.
  std::string Show(const std::vector<std::string>& what) const;
  // How often slurmctld has read its files.
  size_t Loads() const;
  bool Has(const std::string& name) const { return std::filesystem::exists(dir / name); }
  // The names and contents of slurm.conf, mgmt.conf and their neighbours.
  std::string AllFiles() const;

  // A job that runs until Finishes is called.
  uint32_t StartJob(const std::string& partition);
  bool Finishes(uint32_t job);

  bool whole;
  SlurmModel queues = CloudModel(1);
  std::atomic<int> agent_calls = 0;

 private:
  std::string first_conf_;
  agent::steps::Engine engine_;
};

// The copy that a line of SlurmConfigured::hand_edits names.
std::string KeptCopy(const std::string& line);

}  // namespace mgmt::slurm
