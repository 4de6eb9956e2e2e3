// What `mgmt-sandbox up` was asked for.
#pragma once

#include <optional>
#include <string>

namespace mgmt::sandbox {

struct UpOptions {
  // The path of the user's cluster file. Empty for the built-in one.
  std::string cluster_file;
  // The site's own lines of slurm.conf.
  std::string slurm_lines;
  double boot_seconds = 0;
  int api_latency_ms = 0;
  std::optional<int> idle_seconds;
  // The emulator throttles nothing until a fault says so.
  double calls_per_second = 100'000;
  // Made-up GPU memory fabrics in each domain.
  int fabrics = 4;
  bool instance_principal = false;
  bool slurm = true;
  // False puts everything on the host's loopback address.
  bool namespaces = true;
};

}  // namespace mgmt::sandbox
