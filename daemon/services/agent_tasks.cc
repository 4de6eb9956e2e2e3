// The work that AgentsService has agents do once.
#include "daemon/services/agent_stream.h"

namespace mgmt {
namespace {

constexpr std::chrono::minutes kTaskWait(3);

}  // namespace

v1::NodeTaskResult UnfinishedTask(v1::NodeTaskResult::Outcome outcome, const std::string& why) {
  v1::NodeTaskResult result;
  result.set_outcome(outcome);
  result.set_error(why);
  return result;
}

int64_t AgentsService::StartNodeTask(const std::string& machine, const v1::NodeTask& task,
                                     NodeTaskDone done) {
  const std::scoped_lock lock(mutex_);
  const int64_t id = ++node_task_id_;
  const auto found = streams_.find(machine);
  if (found == streams_.end()) {
    done(UnfinishedTask(v1::NodeTaskResult::NO_AGENT, "its agent is not connected"));
  } else if (Stream& stream = *found->second; !stream.takes_node_tasks) {
    done(UnfinishedTask(v1::NodeTaskResult::NO_AGENT, "its agent is too old for this"));
  } else {
    auto order = std::make_shared<v1::AgentOrder>();
    *order->mutable_node_task() = task;
    order->mutable_node_task()->set_id(id);
    stream.outbox.push_back(std::move(order));
    stream.awaited_tasks[id] = std::move(done);
    Pump(stream);
  }
  return id;
}

void AgentsService::CancelNodeTask(const std::string& machine, int64_t id) {
  const std::scoped_lock lock(mutex_);
  const auto found = streams_.find(machine);
  if (found == streams_.end()) return;
  Stream& stream = *found->second;
  if (stream.awaited_tasks.erase(id) == 0) return;
  const auto is_unsent_task = [id](const Order& order) { return order->node_task().id() == id; };
  if (std::erase_if(stream.outbox, is_unsent_task) > 0) return;
  auto order = std::make_shared<v1::AgentOrder>();
  order->set_cancel_node_task(id);
  stream.outbox.push_back(std::move(order));
  Pump(stream);
}

absl::Status AgentsService::RestartSlurmctld() {
  std::unique_lock lock(mutex_);
  auto order = std::make_shared<v1::AgentOrder>();
  order->mutable_task()->set_id(++task_id_);
  order->mutable_task()->set_kind(v1::Task::RESTART_SLURMCTLD);
  task_ = order;
  task_result_.reset();
  if (const auto found = streams_.find(""); found != streams_.end()) Pump(*found->second);
  changed_.wait_for(lock, kTaskWait, [&] { return task_result_ || !streams_.contains(""); });
  task_.reset();
  return task_result_.value_or(absl::UnavailableError("the controller's agent did not answer"));
}

}  // namespace mgmt
