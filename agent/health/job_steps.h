// The job steps that run on this node, known by the socket that each slurmstepd listens on.
#pragma once

#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "base/files.h"

namespace mgmt::agent::health {

// Tells this node's steps from those of another slurmd on the same host. What is empty fits all.
struct StepScope {
  std::string node;
  // slurmd's spool is one of them.
  std::vector<std::string> folders;

  bool operator==(const StepScope&) const = default;
};

struct JobStep {
  std::string job;
  std::string folder;
};

// A socket that a killed slurmstepd has left behind is no step.
std::vector<JobStep> FindJobSteps(const StepScope& scope);

// Calls `emptied`, on a thread of its own, whenever the last step has ended.
class StepWatch {
 public:
  StepWatch(StepScope scope, std::function<void()> emptied);

  const StepScope& scope() const { return scope_; }

 private:
  void Watch(const std::stop_token& stop);

  const StepScope scope_;
  const std::function<void()> emptied_;
  std::jthread thread_;
};

}  // namespace mgmt::agent::health
