// Makes sections of the cluster file from the files that a site has. Whatever is not carried over
// is named, and no note or error shows a secret.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "mgmt/v1/cluster_file.pb.h"
#include "providers/slurm/commands.h"

namespace mgmt::config {

struct Imported {
  v1::ClusterFile file;
  std::vector<std::string> notes;
  // What the site has now, and would not have with `file`.
  std::vector<std::string> losses;
};

struct ConfImport {
  std::string path;
  // The Slurm that reads it.
  slurm::Version version;
  // Where the includes that are mgmtd's own lead.
  std::string managed_dir;
  std::string secrets_dir;
  // What is declared already, beside this very file. It is kept, and wins.
  v1::Site declared;
  bool has_queues = false;
};

// slurm.conf with its includes, and the files beside it.
absl::StatusOr<Imported> ImportSlurmConf(const ConfImport& request);

// The slurm:: keys of one Hiera file, with the module's defaults that Slurm itself does not have.
absl::StatusOr<Imported> ImportHiera(const std::string& file_name, absl::string_view content,
                                     const std::string& secrets_dir);

}  // namespace mgmt::config
