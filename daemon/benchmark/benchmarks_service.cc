// The Benchmarks service.
#include "base/status.h"
#include "daemon/benchmark/measurement.h"
#include "daemon/benchmark/records.h"
#include "mgmt/v1/benchmarks.grpc.pb.h"

namespace mgmt {
namespace {

class BenchmarksService : public v1::Benchmarks::Service {
 public:
  explicit BenchmarksService(const Parts& parts) : parts_(parts) {}

  grpc::Status Measure(grpc::ServerContext* call, const v1::MeasureRequest* request,
                       grpc::ServerWriter<v1::MeasureResponse>* stream) override {
    const Permission needed = request->dry_run() ? Permission::kRead : Permission::kAdminister;
    return parts_.Serve(call, needed, [&](const std::string& actor) {
      return benchmark::Measure(parts_, *request, actor, *call, *stream);
    });
  }

  grpc::Status ListBenchmarks(grpc::ServerContext* call, const v1::ListBenchmarksRequest* request,
                              v1::ListBenchmarksResponse* response) override {
    return parts_.Serve(call, Permission::kRead, [&](const std::string&) {
      RETURN_IF_ERROR(benchmark::List(*request, parts_.loop.engine().snapshot()->view, *response));
      if (!parts_.access.Check(*call, Permission::kAdminister).ok()) {
        for (v1::Benchmark& one : *response->mutable_benchmarks()) one.clear_log();
      }
      return absl::OkStatus();
    });
  }

  grpc::Status KeepRecipe(grpc::ServerContext* call, const v1::Benchmark* request,
                          v1::Benchmark* response) override {
    return parts_.Serve(call, Permission::kAdminister, [&](const std::string& actor) {
      return parts_.loop.Execute(actor, [&](Context& context) {
        ASSIGN_OR_RETURN(*response, benchmark::KeepRecipe(*request, actor, context));
        return absl::OkStatus();
      });
    });
  }

 private:
  const Parts& parts_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeBenchmarksService(const Parts& parts) {
  return std::make_unique<BenchmarksService>(parts);
}

}  // namespace mgmt
