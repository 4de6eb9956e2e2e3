// A made-up view and a real store, served to the real `mgmt` by the daemon's own functions.
#pragma once

#include <google/protobuf/text_format.h>
#include <grpcpp/grpcpp.h>

#include <nlohmann/json.hpp>

#include "base/process.h"
#include "base/status.h"
#include "daemon/nodes/query.h"
#include "daemon/services/access.h"
#include "daemon/services/reports.h"
#include "mgmt/v1/healing.grpc.pb.h"
#include "mgmt/v1/nodes.grpc.pb.h"
#include "mgmt/v1/services.grpc.pb.h"
#include "storage/sqlite_store.h"
#include "tests/support/testing.h"

namespace mgmt::nodes_test {

using nlohmann::json;
using testing::Must;
using Words = std::vector<std::string>;

template <typename Message>
Message Parsed(const std::string& text) {
  Message message;
  REQUIRE(google::protobuf::TextFormat::ParseFromString(text, &message));
  return message;
}

// The cluster "train" wants four nodes of eight GPUs, and has GPU-1, GPU-2 and GPU-10. login-1 is
// a login node, and cpu-1 is on-demand. Change `view` only while no command runs.
class Site : public v1::Nodes::Service, public v1::Cluster::Service, public v1::Healing::Service {
 public:
  Site();
  ~Site() override { server_->Shutdown(std::chrono::system_clock::now()); }

  template <typename T>
  void Put(const T& resource) {
    view.Apply({resource.meta().name(), std::optional<T>(resource)});
  }
  // A machine that has joined, with its instance, agent and Slurm node. `more` is merged into it.
  v1::Machine Add(const std::string& node, const std::string& more = "");
  // Merges `more` into the node's current machine.
  void Change(const std::string& node, const std::string& more);
  void ChangeInSlurm(const std::string& node, const std::function<void(SlurmNode&)>& change);

  // `mgmt` is on its PATH, and its folder is `dir`.
  Output Shell(const std::string& script, const std::string& input = "") const;
  // The standard output of `mgmt ARGUMENTS`, which must succeed.
  std::string Out(const std::string& arguments) const;
  json Json(const std::string& arguments) const {
    return json::parse(Out(arguments + " --format json"));
  }
  // The hostnames of `mgmt nodes ARGUMENTS`, in order and joined by spaces.
  std::string Names(const std::string& arguments) const;

  const testing::TempDir dir;
  // 2027-01-15 08:00:00
  const absl::Time now = absl::FromUnixSeconds(1'800'000'000);
  View view;
  const std::unique_ptr<storage::Store> store = Must(storage::OpenSqliteStore(dir / "state"));

 private:
  grpc::Status QueryNodes(grpc::ServerContext*, const v1::NodeQuery* query,
                          v1::NodeTable* table) override;
  grpc::Status ListNames(grpc::ServerContext*, const v1::ListNamesRequest* request,
                         v1::ListNamesResponse* response) override;
  grpc::Status GetStatus(grpc::ServerContext*, const v1::GetStatusRequest*,
                         v1::GetStatusResponse* response) override;
  grpc::Status GetHealth(grpc::ServerContext*, const v1::HealthQuery* query,
                         v1::HealthView* out) override;
  grpc::Status GetHistory(grpc::ServerContext*, const v1::HistoryQuery* query,
                          v1::History* out) override;
  grpc::Status GetFigures(grpc::ServerContext*, const v1::FiguresQuery* query,
                          v1::FiguresView* out) override;
  grpc::Status GetExpectations(grpc::ServerContext*, const v1::ExpectationsQuery* query,
                               v1::Expectations* out) override;
  grpc::Status Recommend(grpc::ServerContext*, const v1::RecommendRequest* request,
                         v1::Recommendations* out) override;

  int added_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace mgmt::nodes_test
