// Checks each caller's permission, and hands the request to the file that knows it.
#include "base/status.h"
#include "daemon/clusters/capacity.h"
#include "daemon/clusters/differences.h"
#include "daemon/clusters/edits.h"
#include "daemon/clusters/images.h"
#include "daemon/clusters/node_actions.h"
#include "daemon/clusters/progress.h"
#include "daemon/clusters/reports.h"
#include "daemon/services/ration.h"
#include "mgmt/v1/clusters.grpc.pb.h"

namespace mgmt::clusters {
namespace {

#define MGMT_CLUSTERS_RPC(Method, Request, Response, permission, handler)      \
  grpc::Status Method(grpc::ServerContext* call, const v1::Request* request,   \
                      v1::Response* response) override {                       \
    return Answer(call, Permission::permission, handler, *request, *response); \
  }

#define MGMT_CLOUD_READ_RPC(Method, Request, Response, handler)              \
  grpc::Status Method(grpc::ServerContext* call, const v1::Request* request, \
                      v1::Response* response) override {                     \
    return AnswerWithinRation(call, handler, *request, *response);           \
  }

class ClustersService final : public v1::Clusters::Service {
 public:
  explicit ClustersService(const Parts& parts) : parts_(parts) {}

  MGMT_CLUSTERS_RPC(ListClusterNames, ListClusterNamesRequest, ListClusterNamesResponse, kRead,
                    ReportNames)
  MGMT_CLUSTERS_RPC(DescribeClusters, DescribeClustersRequest, DescribeClustersResponse, kRead,
                    ReportClusters)
  MGMT_CLOUD_READ_RPC(PreviewCapacity, PreviewCapacityRequest, PreviewCapacityResponse,
                      EstimateRoom)
  MGMT_CLOUD_READ_RPC(ListFabrics, ListFabricsRequest, ListFabricsResponse, ReportFabrics)
  MGMT_CLOUD_READ_RPC(ListImages, ListImagesRequest, ListImagesResponse, ReportImages)
  MGMT_CLOUD_READ_RPC(Diff, DiffRequest, DiffResponse, FindDifferences)

  MGMT_CLUSTERS_RPC(CreateCluster, CreateClusterRequest, ClusterChange, kAdminister, MakeCluster)
  MGMT_CLUSTERS_RPC(AddNodes, AddNodesRequest, ClusterChange, kAdminister, Enlarge)
  MGMT_CLUSTERS_RPC(AddRacks, AddRacksRequest, ClusterChange, kAdminister, MakeRacks)
  MGMT_CLUSTERS_RPC(ResizeCluster, ResizeClusterRequest, ClusterChange, kAdminister, SetSize)
  MGMT_CLUSTERS_RPC(DeleteCluster, DeleteClusterRequest, ClusterChange, kAdminister, Dissolve)
  MGMT_CLUSTERS_RPC(AddLoginNodes, AddLoginNodesRequest, ClusterChange, kAdminister, MakeLoginNodes)
  MGMT_CLUSTERS_RPC(DeleteLoginNode, DeleteLoginNodeRequest, ClusterChange, kAdminister,
                    EndLoginNode)
  MGMT_CLUSTERS_RPC(EndNodes, InterruptNodesRequest, ChosenNodes, kAdminister, EndChosen)
  MGMT_CLUSTERS_RPC(RebootNodes, InterruptNodesRequest, ChosenNodes, kAdminister, RebootChosen)
  MGMT_CLUSTERS_RPC(EndStray, EndStrayRequest, EndStrayResponse, kAdminister, TerminateStray)
  MGMT_CLUSTERS_RPC(DrainNodes, DrainNodesRequest, ChosenNodes, kAdminister, DrainChosen)
  MGMT_CLUSTERS_RPC(ResumeNodes, DrainNodesRequest, ChosenNodes, kAdminister, ResumeChosen)
  MGMT_CLUSTERS_RPC(ReadConsoles, NodeSelector, ReadConsolesResponse, kAdminister, CaptureConsoles)
  MGMT_CLUSTERS_RPC(AddDnsEntry, AddDnsEntryRequest, AddDnsEntryResponse, kAdminister, NameInDns)
  MGMT_CLUSTERS_RPC(ImportImage, ImportImageRequest, ImportImageResponse, kAdminister, BeginImport)
  MGMT_CLUSTERS_RPC(AddImageShape, AddImageShapeRequest, Image, kAdminister, AllowShape)

  grpc::Status WatchProgress(grpc::ServerContext* call, const v1::WatchProgressRequest* request,
                             grpc::ServerWriter<v1::WatchProgressResponse>* stream) override {
    return parts_.Serve(call, Permission::kRead, [&](const std::string&) {
      return FollowProgress(parts_, *request, [&](const v1::WatchProgressResponse& progress) {
        return !call->IsCancelled() && stream->Write(progress);
      });
    });
  }

 private:
  template <typename Request, typename Response>
  grpc::Status Answer(grpc::ServerContext* call, Permission needed,
                      absl::StatusOr<Response> (*handler)(const Caller&, const Request&),
                      const Request& request, Response& response) {
    return parts_.Serve(call, needed, [&](const std::string& actor) -> absl::Status {
      ASSIGN_OR_RETURN(response, handler({parts_, actor}, request));
      return absl::OkStatus();
    });
  }

  template <typename Request, typename Response>
  grpc::Status AnswerWithinRation(grpc::ServerContext* call,
                                  absl::StatusOr<Response> (*handler)(const Caller&,
                                                                      const Request&),
                                  const Request& request, Response& response) {
    return parts_.Serve(call, Permission::kRead, [&](const std::string& actor) {
      const auto answer = [&]() -> absl::Status {
        ASSIGN_OR_RETURN(response, handler({parts_, actor}, request));
        return absl::OkStatus();
      };
      const bool is_admin = parts_.access.Check(*call, Permission::kAdminister).ok();
      return is_admin ? answer() : parts_.readers_ration.Spend(SteadyNow(), answer);
    });
  }

  const Parts& parts_;
};

#undef MGMT_CLOUD_READ_RPC
#undef MGMT_CLUSTERS_RPC

}  // namespace
}  // namespace mgmt::clusters

namespace mgmt {

std::unique_ptr<grpc::Service> MakeClustersService(const Parts& parts) {
  return std::make_unique<clusters::ClustersService>(parts);
}

}  // namespace mgmt
