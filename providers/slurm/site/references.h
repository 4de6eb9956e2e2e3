// Whether the names that the section `slurm` defines and uses agree with all others in Slurm.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "providers/slurm/site/section_lines.h"

namespace mgmt::slurm {

// Starts the owner of the nodeset of a permanent type.
inline constexpr char kOwnerOfType[] = "the permanent type ";

// What is defined outside the section, each with where, as in "queue gpu".
struct OtherNames {
  std::map<std::string, std::string> nodes;
  std::map<std::string, std::string> nodesets;
  std::map<std::string, std::string> partitions;
  // Names that permanent nodes will register under.
  std::map<std::string, std::string> reserved;
  // Without this, only clashes are found.
  bool complete = true;
  // Whether the site's own file lets any node register.
  bool site_has_dynamic_nodes = false;
  // Whether permanent nodes register, which the files beside slurm.conf may name.
  bool has_permanent_nodes = false;
};

std::vector<SpecFault> NameFaults(const SectionLines& section, OtherNames others);

// The first of those faults, given the site's own slurm.conf and the lines that mgmtd adds for the
// queues. Neither may hold the section's lines.
absl::Status CheckSlurmNames(const v1::Site& site, const SiteConf& own,
                             const std::vector<Statement>& of_queues);

// Whether mgmtd sets this setting of slurm.conf, or needs it left out, once there is a queue.
bool IsForQueuesAlone(const ConfPair& setting);

}  // namespace mgmt::slurm
