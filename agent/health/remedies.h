// The rungs of the repair ladder that a node takes by itself.
#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "agent/checks/checker.h"
#include "agent/health/services.h"
#include "mgmt/v1/health.pb.h"

namespace mgmt::agent::health {

using Work = std::function<absl::Status()>;

// One call at a time.
class Remedies {
 public:
  struct Options {
    checks::Boundary boundary;
    Services services;
    // Lists the services that a reset has stopped, for as long as they are.
    std::string stopped_file;
    // Does the work while the agent's slurmd is stopped. Empty where slurmd is a service.
    std::function<absl::Status(const Work&)> without_slurmd;
  };

  explicit Remedies(Options options) : options_(std::move(options)) {}

  absl::Status RestartService(const std::string& unit) const;
  // Whatever its end, the services that ran before are started again.
  absl::Status ResetGpus(const v1::HealthOrder& order) const;
  // For a reset that the agent's end has cut short.
  absl::Status StartStoppedServices() const;

 private:
  absl::Status StopIfRunning(const std::string& unit) const;
  absl::Status ResetNvidia(const v1::HealthOrder& order) const;
  absl::Status ResetAmd(const v1::HealthOrder& order) const;

  const Options options_;
};

}  // namespace mgmt::agent::health
