#include <grpcpp/grpcpp.h>

#include "base/digest.h"
#include "mgmt/v1/services.grpc.pb.h"
#include "proto/tls.h"
#include "tests/agent/node_rig.h"

namespace mgmt::agent {
namespace {

struct LoginRig : NodeRig {
  LoginRig() {
    assignment.set_role(v1::NodeAssignment::LOGIN);
    StartAgent();
    AssignWell();
  }

  std::shared_ptr<grpc::Channel> Socket() const {
    return grpc::CreateChannel("unix:" + dir / "mgmt.sock", grpc::InsecureChannelCredentials());
  }
};

TEST_CASE("A login node gets munge, Slurm's files and mgmt, and no slurmd") {
  LoginRig rig;
  CHECK(rig.Pid("munged") != 0);
  CHECK(rig.Pid("slurmd") == 0);
  CHECK(Must(ReadFile(rig.dir / "root/run/slurm/conf/slurm.conf")) == rig.SlurmConf());
  CHECK(Must(RunChecked({.argv = {"sh", "-c", ". \"$0\"; cat \"$SLURM_CONF\"",
                                  rig.dir / "root/etc/profile.d/mgmt.sh"}})) == rig.SlurmConf());

  v1::AgentOrder order;
  order.set_client_program("#!/bin/sh\necho client\n");
  rig.daemon.Send(order);
  rig.AssignWell();
  CHECK(Must(RunChecked({.argv = {rig.dir / "root/usr/local/bin/mgmt"}})) == "client\n");
  CHECK(rig.StartAgent().client_digest() == Sha256Hex(order.client_program()));
}

TEST_CASE("A login node passes on calls with the uid that the kernel tells, and their ends") {
  const LoginRig rig;
  v1::Cluster::Stub stub(rig.Socket());
  v1::ListEventsRequest request;
  request.set_last(3);
  request.set_follow(true);
  grpc::ClientContext call;
  call.AddMetadata(kCallerUidHeader, "12345");
  const auto stream = stub.ListEvents(&call, request);
  v1::ListEventsResponse response;
  for (int i = 0; i < 3; ++i) REQUIRE(stream->Read(&response));
  REQUIRE(response.events_size() == 1);
  CHECK(response.events(0).actor() == std::to_string(geteuid()));
  CHECK(rig.daemon.open_event_streams() == 1);
  call.TryCancel();
  CHECK(Eventually([&] { return rig.daemon.open_event_streams() == 0; }));

  request.set_last(-1);
  grpc::ClientContext refused;
  CHECK(stub.ListEvents(&refused, request)->Finish().error_message() == "too few");
}

TEST_CASE("A login node's socket does not lead to the Agents service") {
  const LoginRig rig;
  v1::Agents::Stub stub(rig.Socket());
  grpc::ClientContext connecting;
  CHECK(stub.Connect(&connecting)->Finish().error_code() == grpc::PERMISSION_DENIED);
  grpc::ClientContext enrolling;
  v1::EnrolResponse response;
  CHECK(stub.Enrol(&enrolling, {}, &response).error_code() == grpc::PERMISSION_DENIED);
}

}  // namespace
}  // namespace mgmt::agent
