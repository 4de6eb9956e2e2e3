// Running steps again on hosts that are in service.
#pragma once

#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "daemon/services/parts.h"
#include "mgmt/v1/steps.pb.h"

namespace mgmt::setup {

// Gets the hosts' names, then each result, and nothing several times a second. It returns false
// once the caller has left.
using DeliverResults = std::function<bool(const v1::RunOnNodesResponse&)>;

// Thread-safe. A host is in one rerun at a time, or the first to end would open it to jobs while
// the other's steps run.
class Reruns {
 public:
  explicit Reruns(const Parts& parts) : parts_(parts) {}

  absl::Status Run(const v1::RerunStepsRequest& request, const std::string& actor,
                   const DeliverResults& deliver);

 private:
  absl::Status Claim(const std::vector<std::string>& hosts);
  void Release(const std::vector<std::string>& hosts);

  const Parts& parts_;
  std::mutex mutex_;
  // Guarded by mutex_.
  std::set<std::string> claimed_;
};

}  // namespace mgmt::setup
