// A thread with a queue of effects, of which it carries out together those that can be.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "providers/provider.h"

namespace mgmt::slurm {

struct Task {
  Effect effect;
  std::function<void(Reply)> done;
};

// Removes the first task of a queue that is not empty, and those that one command can do with it.
// A task overtakes others only where the order cannot matter.
std::vector<Task> TakeBatch(std::list<Task>& queue);

class Worker {
 public:
  explicit Worker(std::function<void(const std::vector<Task>&)> carry_out);
  // Waits for the batch in progress, and drops the rest.
  ~Worker();

  // A cancellation goes ahead of the submissions of other runs.
  void Add(Task task);

 private:
  void Work();

  const std::function<void(const std::vector<Task>&)> carry_out_;
  std::mutex mutex_;
  std::condition_variable changed_;
  // Guarded by mutex_.
  std::list<Task> queue_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace mgmt::slurm
