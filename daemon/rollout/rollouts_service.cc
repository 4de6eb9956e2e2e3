#include "base/status.h"
#include "daemon/rollout/steering.h"
#include "mgmt/v1/rollouts.grpc.pb.h"

namespace mgmt::rollout {
namespace {

class RolloutsService final : public v1::Rollouts::Service {
 public:
  explicit RolloutsService(const Parts& parts) : parts_(parts) {}

  grpc::Status SteerRollout(grpc::ServerContext* call, const v1::RolloutRequest* request,
                            v1::RolloutReport* report) override {
    return parts_.Serve(call, Permission::kAdminister,
                        [&](const std::string& actor) -> absl::Status {
                          ASSIGN_OR_RETURN(*report, Steer({parts_, actor}, *request));
                          return absl::OkStatus();
                        });
  }

  grpc::Status GetRollouts(grpc::ServerContext* call, const v1::RolloutRequest* request,
                           v1::RolloutReport* report) override {
    return parts_.Serve(call, Permission::kRead, [&](const std::string& actor) -> absl::Status {
      ASSIGN_OR_RETURN(*report, ReportRollouts({parts_, actor}, *request));
      return absl::OkStatus();
    });
  }

 private:
  const Parts& parts_;
};

}  // namespace
}  // namespace mgmt::rollout

namespace mgmt {

std::unique_ptr<grpc::Service> MakeRolloutsService(const Parts& parts) {
  return std::make_unique<rollout::RolloutsService>(parts);
}

}  // namespace mgmt
