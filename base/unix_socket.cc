#include "base/unix_socket.h"

#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/status.h"

namespace mgmt {
namespace {

absl::StatusOr<Fd> ListenOn(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) {
    return absl::InvalidArgumentError("the socket's path is too long: " + path);
  }
  path.copy(address.sun_path, path.size());
  unlink(path.c_str());
  Fd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      chmod(path.c_str(), 0666) != 0 || listen(listener.get(), SOMAXCONN) != 0) {
    return SystemError("cannot listen on " + path);
  }
  return listener;
}

void AcceptConnections(const std::stop_token& stop, int listener,
                       const std::function<void(int)>& take) {
  while (!stop.stop_requested()) {
    const int connection = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (connection >= 0) {
      take(connection);
    } else {
      // Out of descriptors, most likely.
      absl::SleepFor(absl::Milliseconds(10));
    }
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<UnixListener>> UnixListener::Open(const std::string& path,
                                                                 std::function<void(int)> take) {
  std::unique_ptr<UnixListener> self(new UnixListener);
  RETURN_IF_ERROR(MakeDirectories(std::filesystem::path(path).parent_path()));
  absl::StatusOr<Fd> lock = LockFile(path + ".lock");
  if (absl::IsAlreadyExists(lock.status())) {
    return absl::AlreadyExistsError("another mgmtd is serving " + path);
  }
  ASSIGN_OR_RETURN(self->lock_, std::move(lock));
  ASSIGN_OR_RETURN(self->socket_, ListenOn(path));
  self->thread_ = std::jthread(AcceptConnections, self->socket_.get(), std::move(take));
  return self;
}

UnixListener::~UnixListener() {
  thread_.request_stop();
  shutdown(socket_.get(), SHUT_RDWR);
}

// gRPC names a connection that it was handed by its descriptor, and keeps that open for as long as
// one of its calls lives.
std::optional<UnixPeer> UnixPeerOf(absl::string_view grpc_peer) {
  UnixPeer peer;
  socklen_t size = sizeof peer.credentials;
  if (!absl::ConsumePrefix(&grpc_peer, "fd:") || !absl::SimpleAtoi(grpc_peer, &peer.connection) ||
      getsockopt(peer.connection, SOL_SOCKET, SO_PEERCRED, &peer.credentials, &size) != 0) {
    return std::nullopt;
  }
  return peer;
}

}  // namespace mgmt
