#include "client/connection.h"

#include <grpcpp/create_channel_posix.h>
#include <grpcpp/grpcpp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstdlib>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "google/protobuf/util/json_util.h"
#include "mgmt/v1/remote.pb.h"
#include "proto/tls.h"

namespace mgmt::client {
namespace {

// Before the path of a credentials file that stands in for a socket.
constexpr char kCredentialsMark[] = "credentials:";

// Connecting here, and not in gRPC, keeps the cause of a failure and skips its name resolver.
absl::StatusOr<Fd> OpenSocket(const std::string& path, absl::Duration timeout) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) {
    return absl::InvalidArgumentError("the socket's path is longer than 107 bytes: " + path);
  }
  path.copy(address.sun_path, path.size());
  Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // This bounds the wait for room in the daemon's backlog.
  const timeval limit = absl::ToTimeval(timeout);
  if (fd.valid() && setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0 &&
      connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
    return fd;
  }
  const int error = errno;
  return absl::UnavailableError(absl::StrCat(
      "cannot reach the daemon at ", path, ": ", std::strerror(error), "\n",
      error == EACCES ? "Check the permissions of the socket and its folder, or use sudo."
                      : "Is mgmtd running? If it serves another socket, name that with --socket "
                        "or MGMT_SOCKET."));
}

// Nothing for the path of a socket.
std::optional<std::string> CredentialsFileOf(absl::string_view socket) {
  if (!absl::ConsumePrefix(&socket, kCredentialsMark)) return std::nullopt;
  return std::string(socket);
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> ConnectWithCredentials(const std::string& file) {
  pki::IgnoreHostConfiguration();
  ASSIGN_OR_RETURN(const std::string text, ReadFile(file, 1 << 20));
  v1::Credentials held;
  // The parser's message could quote the key.
  if (!google::protobuf::util::JsonStringToMessage(text, &held).ok() || held.controller().empty() ||
      !pki::CanonicalCertificate(held.ca_certificate()).ok() ||
      !pki::CanonicalCertificate(held.certificate()).ok() || !pki::NewRequest(held.key()).ok()) {
    return absl::InvalidArgumentError(file + " is not a file from `mgmt access grant`");
  }
  return NewTlsChannel(held.controller(), held.ca_certificate(), held.key(), held.certificate());
}

}  // namespace

std::string EnvironmentValue(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string FindSocket(const std::string& configured) {
  const std::string from_environment = EnvironmentValue("MGMT_SOCKET");
  if (!from_environment.empty()) return from_environment;
  return configured.empty() ? kDefaultSocket : configured;
}

std::string FindDaemon(const std::string& socket, const std::string& credentials_file) {
  if (!socket.empty()) return socket;
  const std::string file =
      credentials_file.empty() ? EnvironmentValue("MGMT_CREDENTIALS") : credentials_file;
  return file.empty() ? FindSocket() : kCredentialsMark + file;
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> Connect(const std::string& socket,
                                                       absl::Duration timeout) {
  if (const auto file = CredentialsFileOf(socket)) return ConnectWithCredentials(*file);
  ASSIGN_OR_RETURN(Fd fd, OpenSocket(socket, timeout));
  // Never undone, because gRPC's shutdown takes longer than all the rest of a hook.
  grpc_init();
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, 1 << 20);
  return grpc::CreateCustomInsecureChannelFromFd("mgmtd", fd.Release(), arguments);
}

absl::Status Explain(const grpc::Status& status, const std::string& socket) {
  std::string message = status.error_message();
  const std::optional<std::string> file = CredentialsFileOf(socket);
  const std::string daemon = file ? "the daemon named in " + *file : "the daemon at " + socket;
  switch (status.error_code()) {
    case grpc::StatusCode::PERMISSION_DENIED:
      if (!absl::StrContains(message, '\n')) {
        message += "\nUse sudo, or join the admin group (by default mgmt-admin).";
      }
      message = "permission denied: " + message;
      break;
    case grpc::StatusCode::DEADLINE_EXCEEDED:
      message = absl::StrCat(daemon, " did not finish in time (", message,
                             ")\nIt may still act on the request. See `mgmt status` and its log.");
      break;
    case grpc::StatusCode::CANCELLED:
      if (file) message = daemon + " ended the call\nThe grant may have been revoked.";
      break;
    case grpc::StatusCode::UNAVAILABLE:
      if (file) {
        message = absl::StrCat(daemon, " is not available: ", message, "\nTrying again may help.");
      } else if (OpenSocket(socket, absl::Milliseconds(100)).ok()) {
        message += "\nTrying again may help.";
      } else {
        message = daemon + " went away during the call\nStart mgmtd, and try again.";
      }
      break;
    case grpc::StatusCode::UNIMPLEMENTED:
      message = absl::StrCat("the daemon does not know this call. Is it as new as this program, ",
                             MGMT_VERSION, "? ", message);
      break;
    default:
      break;
  }
  return {static_cast<absl::StatusCode>(status.error_code()), message};
}

}  // namespace mgmt::client
