#include "daemon/remote/fan_out.h"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>

#include "daemon/loop/running_loop.h"

namespace mgmt {
namespace {

// The agent keeps the time. This is for one that has stopped working.
constexpr absl::Duration kAnswerGrace = absl::Seconds(10);
constexpr std::chrono::milliseconds kDeliveryInterval(50);
constexpr size_t kMostOutput = 256 << 10;
constexpr size_t kLeastOutput = 4 << 10;
constexpr size_t kOutputOfAllNodes = 64 << 20;

class Arrivals {
 public:
  void Add(size_t target, v1::NodeTaskResult result) {
    const std::scoped_lock lock(mutex_);
    results_.emplace(target, std::move(result));
    added_.notify_one();
  }

  // By target. Waits a moment if there are none.
  std::map<size_t, v1::NodeTaskResult> Take() {
    std::unique_lock lock(mutex_);
    added_.wait_for(lock, kDeliveryInterval, [&] { return !results_.empty(); });
    return std::exchange(results_, {});
  }

 private:
  std::mutex mutex_;
  std::condition_variable added_;
  std::map<size_t, v1::NodeTaskResult> results_;
};

}  // namespace

int OutputLimitFor(size_t nodes) {
  return static_cast<int>(std::clamp(kOutputOfAllNodes / nodes, kLeastOutput, kMostOutput));
}

void FanOut(AgentsService& agents, const std::vector<FanOutTarget>& targets,
            const v1::NodeTask& task, size_t width,
            const std::function<bool(const v1::RunOnNodesResponse&)>& deliver) {
  struct Started {
    int64_t id;
    absl::Time overdue_at;
  };
  Arrivals arrivals;
  // By target, and so by the time at which they are overdue.
  std::map<size_t, Started> started;
  for (size_t next = 0; next < targets.size() || !started.empty();) {
    for (; next < targets.size() && (width == 0 || started.size() < width); ++next) {
      started[next] = {agents.StartNodeTask(targets[next].machine, task,
                                            std::bind_front(&Arrivals::Add, &arrivals, next)),
                       SteadyNow() + absl::Milliseconds(task.timeout_ms()) + kAnswerGrace};
    }
    for (const auto& [target, start] : started) {
      if (SteadyNow() < start.overdue_at) break;
      agents.CancelNodeTask(targets[target].machine, start.id);
      arrivals.Add(target, UnfinishedTask(v1::NodeTaskResult::NO_ANSWER,
                                          "its agent did not answer; it may have run"));
    }
    v1::RunOnNodesResponse response;
    for (auto& [target, result] : arrivals.Take()) {
      started.erase(target);
      v1::RunOnNodesResponse::Result& entry = *response.add_results();
      entry.set_node(targets[target].node);
      *entry.mutable_result() = std::move(result);
    }
    if (!deliver(response)) break;
  }
  for (const auto& [target, start] : started) {
    agents.CancelNodeTask(targets[target].machine, start.id);
  }
}

}  // namespace mgmt
