// A scripted daemon on a Unix socket, for the real `mgmt` program to talk to.
#pragma once

#include <grpcpp/grpcpp.h>

#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "base/process.h"
#include "mgmt/v1/services.grpc.pb.h"
#include "tests/support/testing.h"

namespace mgmt::client {

inline constexpr char kProgram[] = MGMT_BIN_DIR "/mgmt";

// What the daemon answers. It is fixed before the daemon starts.
struct Script {
  // Of every call, after any messages.
  grpc::Status status;
  v1::ApplyResponse apply;
  bool apply_needs_prune = false;
  v1::GetStatusResponse health;
  v1::ListEventsResponse events;
  v1::CreateTokenResponse token;
  v1::Breaker breaker;
  // Runs after the prolog's first heartbeat.
  std::function<void(grpc::ServerContext&)> hold_prolog;
};

class FakeDaemon : public v1::Cluster::Service, public v1::Hooks::Service {
 public:
  FakeDaemon(const std::string& socket, Script script = {});
  ~FakeDaemon() override;

  // Each call so far, as its name and then its request in text format.
  std::vector<std::string> Received();

 private:
  using Context = grpc::ServerContext;
  using Status = grpc::Status;

  Status Apply(Context*, const v1::ApplyRequest* request, v1::ApplyResponse* reply) override;
  Status GetStatus(Context*, const v1::GetStatusRequest* request,
                   v1::GetStatusResponse* reply) override;
  Status ListEvents(Context*, const v1::ListEventsRequest* request,
                    grpc::ServerWriter<v1::ListEventsResponse>* writer) override;
  Status CreateToken(Context*, const v1::CreateTokenRequest* request,
                     v1::CreateTokenResponse* reply) override;
  Status SetPause(Context*, const v1::SetPauseRequest* request, v1::Done*) override;
  Status Protect(Context*, const v1::ProtectRequest* request, v1::Done*) override;
  Status GetBreaker(Context*, const v1::BreakerRequest* request, v1::Breaker* reply) override;
  Status ResetBreaker(Context*, const v1::BreakerRequest* request, v1::Done*) override;
  Status Resume(Context*, const v1::HookRequest* request, v1::Done*) override;
  Status Suspend(Context*, const v1::HookRequest* request, v1::Done*) override;
  Status ResumeFail(Context*, const v1::HookRequest* request, v1::Done*) override;
  Status Prolog(Context* context, const v1::PrologRequest* request,
                grpc::ServerWriter<v1::Done>* writer) override;

  Status Record(const std::string& name, const google::protobuf::Message& request);

  const Script script_;
  std::mutex mutex_;
  std::vector<std::string> calls_;
  std::unique_ptr<grpc::Server> server_;
};

using Calls = std::vector<std::string>;

}  // namespace mgmt::client
