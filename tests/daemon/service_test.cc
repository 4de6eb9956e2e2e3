#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

#include <future>

#include "absl/strings/ascii.h"
#include "base/files.h"
#include "base/pki.h"
#include "base/process.h"
#include "mgmt/v1/services.grpc.pb.h"
#include "tests/daemon/lone_daemon.h"

namespace mgmt {
namespace {

// Sends one message to a method that we have no stub for, and returns the reply's bytes.
std::string CallOnce(const LoneDaemon& daemon, const std::string& method,
                     const std::string& request) {
  grpc::GenericStub stub(daemon.Socket());
  grpc::ClientContext call;
  const grpc::Slice slice(request);
  const grpc::ByteBuffer sent(&slice, 1);
  grpc::ByteBuffer received;
  std::promise<grpc::Status> done;
  stub.UnaryCall(&call, method, {}, &sent, &received,
                 [&](const grpc::Status& status) { done.set_value(status); });
  REQUIRE(done.get_future().get().ok());
  grpc::Slice whole;
  REQUIRE(received.DumpToSingleSlice(&whole).ok());
  return {whole.begin(), whole.end()};
}

TEST_CASE("Health checking and reflection answer on the socket") {
  LoneDaemon daemon;
  daemon.Start();
  // Field 1 is the status, and 1 is SERVING.
  CHECK(CallOnce(daemon, "/grpc.health.v1.Health/Check", "") == "\x08\x01");
  // Field 7 asks for the list of services.
  const std::string services = CallOnce(
      daemon, "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", "\x3a\x01*");
  CHECK_CONTAINS(services, "mgmt.v1.Cluster");
  CHECK_CONTAINS(services, "mgmt.v1.Hooks");
}

TEST_CASE("Other users may read, and only the admin group may change") {
  if (geteuid() != 0) {
    WARN("skipped: only root can act as another user");
    return;
  }
  LoneDaemon daemon;
  daemon.Start();
  const std::vector<std::string> user = {"--reuid=4242", "--regid=4242", "--clear-groups"};
  const std::vector<std::string> admin = {"--reuid=4242", "--regid=4242", "--groups=daemon"};
  using Words = std::vector<std::string>;
  for (const Words& words : {Words{"status"}, {"nodes", "list"}, {"events"}}) {
    CHECK(daemon.Client(words, user).exit_code == 0);
  }
  Must(WriteFile(daemon.dir / "file", "queues: []"));
  for (const Words& words : {Words{"pause"},
                             {"unpause"},
                             {"token", "create"},
                             {"nodes", "protect", "n-1"},
                             {"breaker", "show", "n"},
                             {"breaker", "reset", "n"},
                             {"apply", "-f", daemon.dir / "file"}}) {
    CHECK_CONTAINS(daemon.Client(words, user).err, "may not do this");
  }
  CHECK(daemon.Client({"pause"}, admin).exit_code == 0);
  CHECK_CONTAINS(daemon.Client({"events"}, user).out, "uid 4242");
}

TEST_CASE("A token enrols one key, and a stream needs the certificate") {
  LoneDaemon daemon;
  daemon.Start();
  const std::string token(absl::StripAsciiWhitespace(daemon.Client({"token", "create"}).out));
  const std::string key = Must(pki::NewKey());
  v1::EnrolResponse granted;
  const auto enrol = [&](const std::string& own_key, const std::string& secret,
                         const std::string& machine = "") {
    v1::EnrolRequest request;
    machine.empty() ? request.set_token_secret(secret) : request.set_machine_id(machine);
    request.set_certificate_request(Must(pki::NewRequest(own_key)));
    grpc::ClientContext call;
    return daemon.Agent()->Enrol(&call, request, &granted).error_code();
  };
  const std::string secret = token.substr(token.rfind(',') + 1);
  CHECK(enrol(key, "wrong") == grpc::PERMISSION_DENIED);
  CHECK(enrol(key, "", "unknown") == grpc::PERMISSION_DENIED);
  CHECK(enrol(key, secret) == grpc::OK);
  CHECK(enrol(Must(pki::NewKey()), secret) == grpc::PERMISSION_DENIED);
  CHECK(enrol(key, secret) == grpc::OK);

  const auto connect = [&](v1::Agents::Stub& stub) {
    grpc::ClientContext call;
    const auto stream = stub.Connect(&call);
    stream->WritesDone();
    return stream->Finish().error_code();
  };
  CHECK(connect(*daemon.Agent()) == grpc::UNAUTHENTICATED);
  CHECK(connect(*daemon.Agent(key, granted.certificate())) == grpc::OK);
}

TEST_CASE("A pause survives kill -9, and the database refuses another controller id") {
  LoneDaemon daemon;
  daemon.Start();
  REQUIRE(daemon.Client({"pause", "--terminations"}).exit_code == 0);
  daemon.Stop();
  daemon.WriteSettings("controller-two");
  const Output refused = Must(Run(daemon.Program()));
  CHECK(refused.exit_code == 1);
  CHECK_CONTAINS(refused.err, "belongs to controller_id controller-one");
  daemon.WriteSettings("controller-one");
  daemon.Start();
  CHECK_CONTAINS(daemon.Client({"status", "--format", "json"}).out, "TERMINATIONS");
}

}  // namespace
}  // namespace mgmt
