#include "tests/client/fake_daemon.h"

#include "absl/strings/ascii.h"

namespace mgmt::client {

FakeDaemon::FakeDaemon(const std::string& socket, Script script) : script_(std::move(script)) {
  server_ = grpc::ServerBuilder()
                .AddListeningPort("unix:" + socket, grpc::InsecureServerCredentials())
                .RegisterService(static_cast<v1::Cluster::Service*>(this))
                .RegisterService(static_cast<v1::Hooks::Service*>(this))
                .BuildAndStart();
  REQUIRE(server_ != nullptr);
}

FakeDaemon::~FakeDaemon() { server_->Shutdown(std::chrono::system_clock::now()); }

std::vector<std::string> FakeDaemon::Received() {
  const std::lock_guard lock(mutex_);
  return calls_;
}

grpc::Status FakeDaemon::Record(const std::string& name, const google::protobuf::Message& request) {
  const std::lock_guard lock(mutex_);
  absl::StripAsciiWhitespace(&calls_.emplace_back(name + " " + request.ShortDebugString()));
  return script_.status;
}

grpc::Status FakeDaemon::Apply(Context*, const v1::ApplyRequest* request,
                               v1::ApplyResponse* reply) {
  *reply = script_.apply;
  const Status status = Record("Apply", *request);
  if (!script_.apply_needs_prune || request->prune()) return status;
  return {grpc::FAILED_PRECONDITION, "this needs --prune"};
}

grpc::Status FakeDaemon::GetStatus(Context*, const v1::GetStatusRequest* request,
                                   v1::GetStatusResponse* reply) {
  *reply = script_.health;
  return Record("GetStatus", *request);
}

grpc::Status FakeDaemon::ListEvents(Context*, const v1::ListEventsRequest* request,
                                    grpc::ServerWriter<v1::ListEventsResponse>* writer) {
  writer->Write(script_.events);
  if (request->follow()) writer->Write(script_.events);
  return Record("ListEvents", *request);
}

grpc::Status FakeDaemon::CreateToken(Context*, const v1::CreateTokenRequest* request,
                                     v1::CreateTokenResponse* reply) {
  *reply = script_.token;
  return Record("CreateToken", *request);
}

grpc::Status FakeDaemon::SetPause(Context*, const v1::SetPauseRequest* request, v1::Done*) {
  return Record("SetPause", *request);
}

grpc::Status FakeDaemon::Protect(Context*, const v1::ProtectRequest* request, v1::Done*) {
  return Record("Protect", *request);
}

grpc::Status FakeDaemon::GetBreaker(Context*, const v1::BreakerRequest* request,
                                    v1::Breaker* reply) {
  *reply = script_.breaker;
  return Record("GetBreaker", *request);
}

grpc::Status FakeDaemon::ResetBreaker(Context*, const v1::BreakerRequest* request, v1::Done*) {
  return Record("ResetBreaker", *request);
}

grpc::Status FakeDaemon::Resume(Context*, const v1::HookRequest* request, v1::Done*) {
  return Record("Resume", *request);
}

grpc::Status FakeDaemon::Suspend(Context*, const v1::HookRequest* request, v1::Done*) {
  return Record("Suspend", *request);
}

grpc::Status FakeDaemon::ResumeFail(Context*, const v1::HookRequest* request, v1::Done*) {
  return Record("ResumeFail", *request);
}

grpc::Status FakeDaemon::Prolog(Context* context, const v1::PrologRequest* request,
                                grpc::ServerWriter<v1::Done>* writer) {
  const Status status = Record("Prolog", *request);
  writer->Write({});
  if (script_.hold_prolog) script_.hold_prolog(*context);
  return status;
}

}  // namespace mgmt::client
