// Keeps the host's users and groups as the daemon last said.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "absl/time/time.h"
#include "mgmt/v1/host.pb.h"

namespace mgmt::agent {

// Thread-safe. It touches nothing before the first Take.
class UsersKeeper {
 public:
  struct Options {
    // Put before every path. Empty is the host itself.
    std::string root;
    // How often it looks whether someone has changed the host's files or mounted other homes.
    absl::Duration look_every = absl::Seconds(5);
  };
  // Called on the keeper's thread: after each Take that no later one overtook, and whenever the
  // problems change.
  using Report = std::function<void(const v1::UsersReport&)>;

  UsersKeeper(Options options, Report report);
  ~UsersKeeper();

  // Does not block.
  void Take(v1::HostUsers users);

  // Does not block. Has AwaitApplied also wait for a look at what has changed on the host by now.
  void LookAgain();

  // Waits until all that was taken has been tried, whatever its problems. So it is true at once if
  // nothing was taken, and false if `limit` passes first.
  bool AwaitApplied(absl::Duration limit);

 private:
  void Work();

  const Options options_;
  const Report report_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<v1::HostUsers> waiting_;
  bool taken_ = false;
  bool look_due_ = false;
  bool applied_ = true;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace mgmt::agent
