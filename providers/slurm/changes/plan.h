// What a ConfigureSlurm asks for, set against what Slurm has. Making it changes no file of Slurm's.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "mgmt/v1/cluster_file.pb.h"
#include "providers/slurm/changes/key_rules.h"
#include "providers/slurm/changes/state.h"
#include "providers/slurm/commands.h"
#include "providers/slurm/managed_dir.h"
#include "providers/slurm/roles/controller_steps.h"
#include "providers/slurm/slurm_provider.h"
#include "providers/slurm/topology/plan.h"

namespace mgmt::slurm::changes {

// The provider's own, which outlive whatever holds this.
struct Tools {
  const Options& options;
  const ManagedDir& folder;
  const Commands& commands;
};

struct Plan {
  Version version;
  Taken record;
  // The declaration, and the one that Slurm runs with.
  v1::Site site;
  v1::Site running;

  // slurmctld runs on `taken`, or on `on_disk` after a crash or someone's reconfigure.
  State taken;
  State on_disk;
  State wanted;
  // The slurm.conf that the site is to keep. It has no lines where that is ours.
  SiteConf sites_own;
  // For the record: see SlurmRecord.
  Files originals;
  // There has never been a slurm.conf.
  bool is_first = false;
  // The permanent nodes of the model.
  std::set<std::string> placed;
  // When it is an error, `wanted` has the topology of `taken`.
  absl::StatusOr<TopologyPlan> topology = TopologyPlan{};

  // What `wanted` says otherwise than either of the other two: keys of slurm.conf, and the names of
  // files that slurmctld reads or hands out.
  std::set<std::string> changed_keys;
  std::set<std::string> changed_files;
  // The same for the lines apart from the queues', which may hide a change.
  std::set<std::string> changed_base_keys;
  std::vector<KeyRule> rules;
  bool only_topology_changes = false;
  // The paths of our files that someone has edited.
  std::vector<std::string> edited;

  ControllerSteps steps;
  // Whether they have yet to succeed.
  bool steps_are_new = false;

  SlurmAction action = SlurmAction::kNone;
  // No record tells which nodes slurmctld knows, and `action` assumes those of `taken`.
  bool assumes_nodes = false;
  // What CheckRunningSlurm found.
  bool slurm_answers = false;
  bool has_nodes_up = false;
  std::vector<std::string> dynamic_nodes;
  std::vector<std::string> notes;

  // Whether the section `slurm` is there, or was until now.
  bool HasSection() const {
    return site.slurm().ByteSizeLong() + running.slurm().ByteSizeLong() > 0;
  }
  // Whether the agent has any of `wanted.files` to write.
  bool WritesFiles() const;
};

// With `files_only`, it has only the record and `taken`.
absl::StatusOr<Plan> MakePlan(const Tools& tools, const ConfigureSlurm& request, Version version);

// The steps that go with `state`, for a Slurm that runs with `running`.
absl::StatusOr<ControllerSteps> StepsOf(const Tools& tools, const v1::Site& site,
                                        const v1::Site& running, const State& state);
// Empty for none.
std::string DigestOf(const ControllerSteps& steps);

// As `scontrol show config` has it. Empty when slurmctld does not answer.
std::string RunningSetting(const Commands& commands, const std::string& name);

// Whether the declaration asks for another release of Slurm than before.
bool Upgrades(const v1::Site& site, const v1::Site& running);

}  // namespace mgmt::slurm::changes
