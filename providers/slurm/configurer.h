// Brings mgmt.conf, and then the running Slurm, in line with a model.
#pragma once

#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "providers/slurm/commands.h"
#include "providers/slurm/conf_file.h"
#include "providers/slurm/managed_dir.h"
#include "providers/slurm/slurm_provider.h"
#include "providers/slurm/topology/plan.h"

namespace mgmt::slurm {

class Configurer {
 public:
  // The arguments outlive it.
  Configurer(const Options& options, const ManagedDir& folder, const Commands& commands)
      : options_(options), folder_(folder), commands_(commands) {}

  // Blocks. One call that changes things at a time, beside any number of read-only ones.
  // INVALID_ARGUMENT and FAILED_PRECONDITION are refusals, after which Slurm runs as before.
  absl::StatusOr<SlurmConfigured> Configure(const ConfigureSlurm& request);

 private:
  // One version of mgmt.conf, and of the topology file that goes with it.
  struct Include {
    std::string text;
    std::vector<Statement> statements;
    std::string topology;
  };
  struct Plan {
    Version version;
    SiteConf site;
    Taken record;
    Include taken;
    Include on_disk;
    Include wanted;
    // The site's file with `wanted` in it.
    SiteConf merged;
    // The permanent nodes of the model.
    std::set<std::string> placed;
    // When it is an error, `wanted` has the topology of `taken`.
    absl::StatusOr<TopologyPlan> topology = TopologyPlan{};
    bool only_topology_changes = false;
    SlurmAction action = SlurmAction::kNone;
    bool slurm_answers = false;
  };
  // A configuration that slurmctld did not take. Each new try would interrupt Slurm twice.
  struct Rejection {
    std::string conf;
    absl::Status error;
    absl::Time until;
  };

  absl::StatusOr<Version> InstalledVersion(bool ask_again);
  absl::StatusOr<Plan> MakePlan(const ConfigureSlurm& request, Version version) const;
  absl::Status AddTopology(const ConfigureSlurm& request, Plan& plan) const;
  absl::StatusOr<v1::NodeFiles> FilesForNodes(const ConfigureSlurm& request,
                                              const Plan& plan) const;
  static SlurmAction ChooseAction(const Plan& plan);
  absl::Status CheckCandidate(const Plan& plan);
  absl::Status CheckRunningSlurm(Plan& plan) const;
  absl::Status Apply(Plan& plan);
  absl::Status RollBack(const Plan& plan, const absl::Status& cause);
  absl::Status PlaceNodes(const Plan& plan) const;
  absl::Status Install(const Plan& plan, const Include& include, SlurmAction action) const;
  absl::Status AwaitNodes(const Include& include) const;
  void SpareWarmNodes(const SlurmModel& model, const Plan& plan) const;

  const Options& options_;
  const ManagedDir& folder_;
  const Commands& commands_;

  std::mutex mutex_;
  // Guarded by mutex_.
  std::optional<Version> version_;
  std::optional<Rejection> rejection_;
};

}  // namespace mgmt::slurm
