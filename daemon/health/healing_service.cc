// Checks each caller's permission, and hands the request to the file that knows it.
#include "base/status.h"
#include "daemon/health/check_requests.h"
#include "daemon/health/figures.h"
#include "daemon/health/history.h"
#include "daemon/health/interventions.h"
#include "daemon/health/overview.h"
#include "daemon/health/recommendations.h"
#include "daemon/services/parts.h"
#include "daemon/services/ration.h"
#include "mgmt/v1/healing.grpc.pb.h"

namespace mgmt {
namespace healing {
namespace {

template <typename Response>
absl::Status Into(Response* response, absl::StatusOr<Response> answer) {
  if (!answer.ok()) return answer.status();
  *response = *std::move(answer);
  return absl::OkStatus();
}

class HealingService final : public v1::Healing::Service {
 public:
  explicit HealingService(const Parts& parts) : parts_(parts) {}

 private:
  using Call = grpc::ServerContext;

  grpc::Status GetHealth(Call* call, const v1::HealthQuery* query, v1::HealthView* view) override {
    return Look(call, query->logs() ? Permission::kAdminister : Permission::kRead,
                [&](const Scene& scene) { return Into(view, ViewHealth(*query, scene)); });
  }

  grpc::Status GetHistory(Call* call, const v1::HistoryQuery* query, v1::History* out) override {
    return Look(call, Permission::kRead, [&](const Scene& scene) {
      return Into(out, ReadHistory(*query, scene.view, parts_.store));
    });
  }

  grpc::Status GetFigures(Call* call, const v1::FiguresQuery* query,
                          v1::FiguresView* view) override {
    return Look(call, Permission::kRead,
                [&](const Scene& scene) { return Into(view, ViewFigures(*query, scene)); });
  }

  grpc::Status GetExpectations(Call* call, const v1::ExpectationsQuery* query,
                               v1::Expectations* out) override {
    return Look(call, Permission::kRead, [&](const Scene& scene) {
      return Into(out, ViewExpectations(*query, scene.view));
    });
  }

  grpc::Status Recommend(Call* call, const v1::RecommendRequest* request,
                         v1::Recommendations* found) override {
    const bool lists = request->mode() == v1::RecommendRequest::LIST;
    const Permission needed = lists ? Permission::kRead : Permission::kAdminister;
    return parts_.Serve(call, needed, [&](const std::string& actor) -> absl::Status {
      ASSIGN_OR_RETURN(*found, healing::Recommend(*request, parts_, actor));
      const auto ask_cloud = [&] {
        AddFreeHosts(parts_, *found);
        return absl::OkStatus();
      };
      if (parts_.access.Check(*call, Permission::kAdminister).ok()) return ask_cloud();
      // The recommendations are worth having without the free hosts.
      parts_.readers_ration.Spend(SteadyNow(), ask_cloud).IgnoreError();
      return absl::OkStatus();
    });
  }

  grpc::Status RunChecks(Call* call, const v1::RunChecksRequest* request,
                         grpc::ServerWriter<v1::HealthView>* stream) override {
    return parts_.Serve(call, Permission::kAdminister, [&](const std::string& actor) {
      return healing::RunChecks(*request, parts_, actor, [&](const v1::HealthView* view) {
        return !call->IsCancelled() && (view == nullptr || stream->Write(*view));
      });
    });
  }

  grpc::Status Intervene(Call* call, const v1::Intervention* request,
                         v1::Intervened* reply) override {
    return parts_.Serve(call, Permission::kAdminister, [&](const std::string& actor) {
      return Into(reply, healing::Intervene(*request, parts_, actor));
    });
  }

  grpc::Status Look(Call* call, Permission needed,
                    const std::function<absl::Status(const Scene&)>& answer) {
    return parts_.Serve(call, needed, [&](const std::string&) {
      const std::shared_ptr<const Snapshot> now = parts_.loop.engine().snapshot();
      return answer(Scene(now->view, SteadyNow(), parts_.tenancy()));
    });
  }

  const Parts& parts_;
};

}  // namespace
}  // namespace healing

std::unique_ptr<grpc::Service> MakeHealingService(const Parts& parts) {
  return std::make_unique<healing::HealingService>(parts);
}

}  // namespace mgmt
