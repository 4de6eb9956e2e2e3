// Follows the kernel's log, and remembers what matters in it until the next boot.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "agent/checks/xids.h"
#include "base/files.h"

namespace mgmt::agent::checks {

// It opens nothing until it is first asked. Thread-safe.
class KernelLog {
 public:
  // `news` is called, with no lock held, when an event is new or has been taken back.
  KernelLog(Boundary boundary, std::function<void(Part)> news);
  ~KernelLog();

  // All that has been logged up to now, with repeats merged.
  absl::StatusOr<std::vector<KernelEvent>> Events();

  // Forgets the GPUs' events that `cured` picks among those from before the last Mark.
  void Mark();
  void Forget(const std::function<bool(const KernelEvent&)>& cured);

 private:
  struct Kept {
    KernelEvent event;
    std::string text;
    bool marked = false;
  };

  // These need `mutex_`.
  absl::Status Open();
  void Load();
  void ReadOn(bool is_backlog);
  void TakeRecord(absl::string_view record, std::optional<double> now);
  void Keep(absl::string_view text, double uptime);

  void Follow();
  // Tells and saves the news.
  void Publish();

  const Boundary boundary_;
  const std::function<void(Part)> news_;
  // Taken before `mutex_`, so that saves keep their order and a slow disk holds up no reader.
  std::mutex saving_;
  std::mutex mutex_;
  Fd log_;
  Fd stop_;
  bool at_end_ = false;
  std::string boot_;
  // The start of a record whose end has yet to come.
  std::string partial_;
  // The records up to the first are in the saved state. The second is the last that was read.
  int64_t saved_through_ = -1;
  int64_t sequence_ = -1;
  std::map<std::string, Kept> kept_;
  std::set<Part> changed_;
  std::thread follower_;
};

}  // namespace mgmt::agent::checks
