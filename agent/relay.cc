#include "agent/relay.h"

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/server_posix.h>

#include "absl/strings/match.h"
#include "base/status.h"
#include "base/unix_socket.h"
#include "mgmt/v1/services.grpc.pb.h"
#include "proto/tls.h"

namespace mgmt::agent {
namespace {

// Passes on one request, and any number of responses. It finishes only after the call to the
// daemon has, which a caller's deadline or leaving cancels.
class RelayedCall : public grpc::ServerGenericBidiReactor {
 public:
  RelayedCall(grpc::GenericCallbackServerContext& call, grpc::GenericStub& daemon)
      : call_(call), daemon_(daemon) {
    const std::optional<UnixPeer> peer = UnixPeerOf(call.peer());
    // With the node's certificate, a user would get the munge key from that service.
    if (!peer || absl::StrContains(call.method(), v1::Agents::service_full_name())) {
      Finish({grpc::PERMISSION_DENIED, "this call is not for users"});
      return;
    }
    uid_ = peer->credentials.uid;
    StartRead(&request_);
  }

  void OnReadDone(bool ok) override {
    if (!ok) return Finish({grpc::INVALID_ARGUMENT, "there is no request"});
    onward_call_ = grpc::ClientContext::FromCallbackServerContext(call_);
    onward_call_->AddMetadata(kCallerUidHeader, std::to_string(uid_));
    daemon_.PrepareBidiStreamingCall(onward_call_.get(), call_.method(), {}, &onward_);
    onward_.StartWriteLast(&request_, {});
    onward_.StartRead(&response_);
    onward_.AddHold();
    onward_.StartCall();
  }
  void OnWriteDone(bool ok) override {
    if (ok) return onward_.StartRead(&response_);
    onward_call_->TryCancel();
    onward_.RemoveHold();
  }
  void OnDone() override { delete this; }

 private:
  class Onward : public grpc::ClientBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer> {
   public:
    explicit Onward(RelayedCall& relayed) : relayed_(relayed) {}
    void OnReadDone(bool ok) override {
      ok ? relayed_.StartWrite(&relayed_.response_) : RemoveHold();
    }
    void OnDone(const grpc::Status& status) override { relayed_.Finish(status); }

   private:
    RelayedCall& relayed_;
  };

  grpc::GenericCallbackServerContext& call_;
  grpc::GenericStub& daemon_;
  uid_t uid_ = 0;
  grpc::ByteBuffer request_;
  grpc::ByteBuffer response_;
  std::unique_ptr<grpc::ClientContext> onward_call_;
  Onward onward_{*this};
};

struct Relay : grpc::CallbackGenericService {
  explicit Relay(const Identity& identity) : daemon(ChannelOf(identity)) {}

  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* call) override {
    return new RelayedCall(*call, daemon);
  }

  grpc::GenericStub daemon;
  std::unique_ptr<grpc::Server> server;
  std::unique_ptr<UnixListener> listener;
};

}  // namespace

absl::Status StartRelay(const std::string& socket, const Identity& identity) {
  auto relay = std::make_unique<Relay>(identity);
  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(kLargestTlsRequest);
  builder.RegisterCallbackGenericService(relay.get());
  relay->server = builder.BuildAndStart();
  const auto take = std::bind_front(grpc::AddInsecureChannelFromFd, relay->server.get());
  ASSIGN_OR_RETURN(relay->listener, UnixListener::Open(socket, take));
  [[maybe_unused]] static const Relay* const serving = relay.release();
  return absl::OkStatus();
}

}  // namespace mgmt::agent
