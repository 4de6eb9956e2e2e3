// Turning oci-hpc's lines of Slurm's files off and on again. The marks in the files are the only
// record, so both ways can be repeated.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "mgmt/v1/adopt.pb.h"

namespace mgmt::client {

struct ConfEdit {
  std::string text;
  std::vector<std::string> turned_off;
  // Such as "AllowGroups=hpc of partition compute": settings that our partitions do not have.
  std::vector<std::string> lost;
};

// Comments out what our include file defines or replaces, and includes that file.
ConfEdit HandOver(absl::string_view slurm_conf, const v1::AdoptionPlan& plan, bool keep_health);

// Gives what HandOver was given, with any later edits.
std::string HandBack(absl::string_view conf);

// Writes slurm.conf and gres.conf, and links our files beside them: configless Slurm sends nodes
// only includes that have no folder in their names.
absl::Status WriteHandOver(const v1::AdoptionPlan& plan, const std::string& slurm_conf);
// Takes that back. `slurm_conf` is the text from before.
absl::Status RevertHandOver(const v1::AdoptionPlan& plan, const std::string& slurm_conf);
// Puts a link to the daemon's topology.yaml in the place of the stack's, if there is one.
absl::Status HandTopologyOver(const v1::AdoptionPlan& plan);
// Undoes the hand-over of all files, and keeps later edits.
absl::Status WriteHandBack(const v1::AdoptionPlan& plan);

}  // namespace mgmt::client
