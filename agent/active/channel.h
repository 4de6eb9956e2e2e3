// How a job talks to its node's agent: one request and one reply on each connection.
#pragma once

#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/files.h"

namespace mgmt::agent::active {

// The first byte of a request.
enum class Request : char {
  // Gets the HealthOrder.
  kOrder = 'o',
  // Gets the folders in which the agent looks for programs, as in PATH.
  kPath = 'p',
  // Gets the CheckResult of nvme_io. Closing the connection ends that check.
  kCheckDrives = 'd',
  // A CheckResult follows.
  kHandIn = 'r',
};

// The socket in the agent's folder, by a path that is short wherever that is.
class SocketPlace {
 public:
  explicit SocketPlace(const std::string& dir);
  std::string path() const;

 private:
  Fd folder_;
};

// A message has its length before it, and at most 1 MiB. A reply that is no refusal starts with +.
absl::Status SendMessage(int connection, const std::string& message);
absl::StatusOr<std::string> ReceiveMessage(int connection, absl::Time deadline,
                                           const std::stop_token& stop);

// An agent that does not answer is tried again for `patience`, since it may be restarting.
absl::StatusOr<std::string> AskAgent(const std::string& dir, Request request,
                                     const std::string& content, absl::Duration patience,
                                     const std::stop_token& stop);

}  // namespace mgmt::agent::active
