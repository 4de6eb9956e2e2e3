// One version of everything that Slurm reads.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "providers/slurm/changes/files.h"
#include "providers/slurm/conf_file.h"
#include "providers/slurm/managed_dir.h"
#include "providers/slurm/overlay.h"

namespace mgmt::slurm::changes {

struct State {
  // Those beside slurm.conf that are ours in any state of the plan, and which are so in this one.
  Files files;
  std::set<std::string> ours;
  // The texts of mgmt.conf and of the managed topology file.
  std::string include;
  std::string topology;

  // The rest follows from those and the disk.
  Overlay overlay;
  // slurm.conf, with the lines of the section `slurm` that mgmt.conf holds.
  SiteConf base;
  // The other lines of mgmt.conf, which come from the queues.
  std::vector<Statement> generated;
  // All of them together.
  SiteConf merged;
  // Why the lines are incomplete.
  absl::Status damage;

  void FillOverlay();
  // Takes the lines of mgmt.conf that follow the declared ones.
  void SetGenerated(std::vector<Statement> statements, const ManagedDir& folder);
  // Fills in the rest.
  void Read(const std::string& slurm_conf, const ManagedDir& folder);
};

// mgmt.conf from these lines and a text of RenderInclude, and that text from such a mgmt.conf.
std::string WithDeclared(const std::vector<Statement>& declared, const std::string& generated);
std::string WithoutDeclared(const std::string& include);

}  // namespace mgmt::slurm::changes
