// The active checks: what a check job runs, and the agent's side of it.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "mgmt/v1/health.pb.h"

namespace mgmt::agent::active {

struct Host {
  // The agent's folder, as an absolute path.
  std::string dir;
  std::string root_dir = "/";
  std::string sys_dir = "/sys";
  std::string device_dir = "/dev";
};

// `mgmt-agent check ARGUMENTS`, which a job reaches through proto/check_job.h. Call it before any
// thread is started. Returns the exit code.
int CheckMain(const std::vector<std::string>& arguments);

// The checks of one node, without Slurm and as the caller's user. May take a quarter of an hour.
v1::CheckResult RunSingleChecks(const Host& host, const v1::HealthOrder& order,
                                const std::stop_token& stop = {});

// Serves the check jobs of this node, for root and the order's `job_uid` only.
class JobServer {
 public:
  // These are called from any thread, and never after the server's end.
  struct Agent {
    std::function<v1::HealthOrder()> order;
    // The job ends once this has returned.
    std::function<void(v1::CheckResult)> take_result;
    // Where srun is, if not on PATH. May be left out.
    std::function<std::vector<std::string>()> slurm_bin_dirs;
  };

  static absl::StatusOr<std::unique_ptr<JobServer>> Open(Host host, Agent agent);
  virtual ~JobServer() = default;
};

}  // namespace mgmt::agent::active
