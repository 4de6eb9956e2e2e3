// One call of Measure, on the caller's thread.
#pragma once

#include "daemon/services/parts.h"
#include "mgmt/v1/benchmarks.pb.h"

namespace mgmt::benchmark {

absl::Status Measure(const Parts& parts, const v1::MeasureRequest& request,
                     const std::string& actor, const grpc::ServerContext& call,
                     grpc::ServerWriter<v1::MeasureResponse>& stream);

}  // namespace mgmt::benchmark
