// What `nodes exec` and `nodes reconfigure` ask for.
#pragma once

#include <grpcpp/grpcpp.h>

#include "daemon/services/parts.h"
#include "mgmt/v1/remote.pb.h"

namespace mgmt {

// Nothing is sent to any node unless the whole request is valid, and its event is on disk.
absl::Status RunOnSelectedNodes(const Parts& parts, const v1::RunOnNodesRequest& request,
                                const std::string& actor, const grpc::ServerContext& call,
                                grpc::ServerWriter<v1::RunOnNodesResponse>& stream);

}  // namespace mgmt
