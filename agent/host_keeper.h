// The part of an agent, a node's or the controller's, that takes users and steps from the daemon.
#pragma once

#include <mutex>
#include <stop_token>
#include <string>

#include "agent/link.h"
#include "agent/slurm_programs.h"
#include "agent/steps/engine.h"
#include "agent/users/keeper.h"

namespace mgmt::agent {

// Thread-safe. It touches nothing, and delays nothing, until it is sent users or steps.
class HostKeeper {
 public:
  // Without `manages` it ignores those orders, and refuses those tasks.
  HostKeeper(bool manages, steps::Options options, Link& link);

  void Obey(const v1::AgentOrder& order);
  // For RERUN_STEPS and READ_STEP_OUTPUT.
  v1::NodeTaskResult Perform(const v1::NodeTask& task, const std::stop_token& stop);
  v1::TaskResult RunSteps(const v1::Task& task);

  // As Engine::AwaitReady, and waits for the users before and after.
  absl::Status AwaitReady(const std::string& node);
  steps::Engine& engine() { return engine_; }
  SlurmPrograms programs() const;

 private:
  steps::Options WithCallbacks(steps::Options options, Link& link);
  void AwaitUsers();

  const bool manages_;
  UsersKeeper users_;
  steps::Engine engine_;
  mutable std::mutex mutex_;
  // Guarded by mutex_.
  SlurmPrograms programs_;
};

}  // namespace mgmt::agent
