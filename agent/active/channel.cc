#include "agent/active/channel.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>

#include "absl/time/clock.h"
#include "agent/waiting.h"
#include "base/status.h"

namespace mgmt::agent::active {
namespace {

constexpr uint32_t kLongestMessage = 1 << 20;

absl::StatusOr<std::string> ReceiveBytes(int connection, size_t size, absl::Time deadline,
                                         const std::stop_token& stop) {
  std::string bytes(size, '\0');
  for (size_t have = 0; have < size;) {
    if (stop.stop_requested() || absl::Now() > deadline) {
      return absl::DeadlineExceededError("no answer came");
    }
    pollfd readable{.fd = connection, .events = POLLIN};
    if (poll(&readable, 1, 100) <= 0) continue;
    const ssize_t count = read(connection, &bytes[have], size - have);
    if (count <= 0) return absl::UnavailableError("the connection was closed");
    have += count;
  }
  return bytes;
}

absl::StatusOr<std::string> AskOnce(const std::string& dir, const std::string& request,
                                    const std::stop_token& stop) {
  const SocketPlace place(dir);
  sockaddr_un address{.sun_family = AF_UNIX};
  place.path().copy(address.sun_path, sizeof address.sun_path - 1);
  const Fd connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (connect(connection.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    return SystemError("cannot connect");
  }
  // A refusal may be waiting even though the agent has not read the request.
  SendMessage(connection.get(), request).IgnoreError();
  ASSIGN_OR_RETURN(const std::string reply,
                   ReceiveMessage(connection.get(), absl::Now() + absl::Minutes(3), stop));
  if (reply.starts_with('+')) return reply.substr(1);
  return absl::PermissionDeniedError(reply);
}

}  // namespace

SocketPlace::SocketPlace(const std::string& dir)
    : folder_(open(dir.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)) {}

std::string SocketPlace::path() const {
  return absl::StrCat("/proc/self/fd/", folder_.get(), "/check.sock");
}

absl::Status SendMessage(int connection, const std::string& message) {
  const uint32_t size = message.size();
  const std::string bytes =
      std::string(reinterpret_cast<const char*>(&size), sizeof size) + message;
  const timeval limit{.tv_sec = 30};
  setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  const ssize_t sent = send(connection, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  return sent == std::ssize(bytes) ? absl::OkStatus() : absl::UnavailableError("cannot send");
}

absl::StatusOr<std::string> ReceiveMessage(int connection, absl::Time deadline,
                                           const std::stop_token& stop) {
  uint32_t size = 0;
  ASSIGN_OR_RETURN(const std::string head, ReceiveBytes(connection, sizeof size, deadline, stop));
  std::memcpy(&size, head.data(), sizeof size);
  if (size == 0 || size > kLongestMessage) return absl::InvalidArgumentError("that is no message");
  return ReceiveBytes(connection, size, deadline, stop);
}

absl::StatusOr<std::string> AskAgent(const std::string& dir, Request request,
                                     const std::string& content, absl::Duration patience,
                                     const std::stop_token& stop) {
  absl::StatusOr<std::string> reply;
  PollUntil(absl::Now() + patience, [&] {
    reply = AskOnce(dir, static_cast<char>(request) + content, stop);
    return reply.ok() || absl::IsPermissionDenied(reply.status()) || stop.stop_requested();
  });
  RETURN_IF_ERROR(Annotate(reply.status(), "the agent in " + dir));
  return reply;
}

}  // namespace mgmt::agent::active
