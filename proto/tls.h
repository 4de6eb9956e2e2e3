// Calling the daemon from another host.
#pragma once

#include <grpcpp/grpcpp.h>

#include <memory>
#include <string>

#include "base/pki.h"

namespace mgmt {

// On a call that a login node's agent passes on: the uid of the user who made it.
inline constexpr char kCallerUidHeader[] = "mgmt-caller-uid";

// Enough for a cluster file, and for a command's output.
inline constexpr int kLargestTlsRequest = 2 << 20;

// `controller` is ADDRESS:PORT, and the rest is PEM. Without a certificate one can only enrol.
inline std::shared_ptr<grpc::Channel> NewTlsChannel(const std::string& controller,
                                                    const std::string& ca, const std::string& key,
                                                    const std::string& certificate) {
  // Keeps gRPC from shutting down and starting again between channels.
  [[maybe_unused]] static const bool started = (grpc_init(), true);
  grpc::SslCredentialsOptions tls{.pem_root_certs = ca};
  if (!certificate.empty()) {
    tls.pem_private_key = key;
    tls.pem_cert_chain = certificate;
  }
  grpc::ChannelArguments arguments;
  arguments.SetSslTargetNameOverride(pki::kServerName);
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, 1 << 20);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return grpc::CreateCustomChannel("ipv4:" + controller, grpc::SslCredentials(tls), arguments);
}

}  // namespace mgmt
