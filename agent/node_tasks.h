// The work that administrators ask of a node.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "agent/health/keeper.h"
#include "agent/link.h"

namespace mgmt::agent {

// Each task has a thread of its own. One that loses its stream goes on until its time is up.
// Thread-safe, and must outlive its tasks.
class NodeTasks {
 public:
  struct Abilities {
    // Commands get it as SLURM_CONF once it exists.
    std::string slurm_conf;
    // The controller's agent has neither these two nor RUN.
    std::function<absl::Status()> read_facts;
    std::function<absl::Status(absl::Duration timeout)> restart_slurmd;
    std::function<v1::NodeTaskResult(const v1::NodeTask&, const std::stop_token&)> step_task;
    // Null on the controller.
    health::HealthKeeper* health = nullptr;
  };

  NodeTasks(Link& link, Abilities abilities) : link_(link), abilities_(std::move(abilities)) {}

  void Start(const v1::NodeTask& task);
  void Cancel(int64_t id);

 private:
  v1::NodeTaskResult Perform(const v1::NodeTask& task, const std::stop_token& stop) const;
  void Answer(int64_t id, v1::NodeTaskResult result);

  Link& link_;
  const Abilities abilities_;
  std::mutex mutex_;
  // By id. Guarded by mutex_.
  std::map<int64_t, std::stop_source> running_;
};

}  // namespace mgmt::agent
