// What the daemon and the agent agree on about a check job.
#pragma once

#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "mgmt/v1/health.pb.h"

namespace mgmt {

// Shell text that becomes the node's own `mgmt-agent check "$@"`. The agent leaves a launcher in
// its folder, where its slurmd's configuration is, and one in /run for a slurmd of the site's.
// Slurm gives every task the SLURM_CONF of the slurmd that runs it. Where that is the site's, other
// users may be able to write above it, so their files do not count.
inline constexpr char kEnterCheckMode[] =
    R"sh(for launcher in "${SLURM_CONF%/*/*}/mgmt-check.sh" /run/mgmt-agent/mgmt-check.sh; do
  if find "$launcher" -prune '(' -user 0 -o -user "$(id -u)" ')' 2>/dev/null | grep -q .; then
    . "$launcher"
  fi
done
echo 'no mgmt-agent serves checks on this node' >&2
exit 1
)sh";

// The batch script. It needs nothing of its submitter's environment or folder.
inline std::string CheckJobScript(const v1::CheckSpec& spec) {
  return absl::StrCat("#!/bin/sh\nset -- job\nexec <<'END OF SPEC'\n",
                      absl::Base64Escape(spec.SerializeAsString()), "\nEND OF SPEC\n",
                      kEnterCheckMode);
}

// The values of a COLLECTIVE's option `collective`. Its others are min_bytes, max_bytes, factor
// and iterations, each a whole number.
inline constexpr const char* kCollectives[] = {
    "all_reduce", "all_gather", "reduce_scatter", "alltoall", "broadcast",
    "reduce",     "sendrecv",   "gather",         "scatter",  "hypercube"};
// Its figures, in GB/s: the average with an empty part, and one for each size in bytes.
inline constexpr char kCollectiveFigure[] = "bus_bandwidth";

}  // namespace mgmt
