// Serving a Unix socket to every user, and knowing which of them calls. gRPC's own listener does
// not tell, so connections are accepted here and handed over.
#pragma once

#include <sys/socket.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "base/files.h"

namespace mgmt {

class UnixListener {
 public:
  // `take` owns each connection that it is given. ALREADY_EXISTS while another listener has `path`.
  static absl::StatusOr<std::unique_ptr<UnixListener>> Open(const std::string& path,
                                                            std::function<void(int)> take);
  ~UnixListener();

 private:
  UnixListener() = default;

  Fd lock_;
  Fd socket_;
  std::jthread thread_;
};

struct UnixPeer {
  int connection = -1;
  ucred credentials{};
};

// From gRPC's name for the peer of a call. Nothing unless the connection was handed over.
std::optional<UnixPeer> UnixPeerOf(absl::string_view grpc_peer);

}  // namespace mgmt
