// The Nodes service.
#include <unistd.h>

#include "base/status.h"
#include "daemon/nodes/query.h"
#include "daemon/services/parts.h"
#include "mgmt/v1/nodes.grpc.pb.h"
#include "storage/sqlite_store.h"

namespace mgmt {
namespace {

constexpr size_t kDatabasePieceBytes = 1 << 20;

class NodesService : public v1::Nodes::Service {
 public:
  explicit NodesService(const Parts& parts) : parts_(parts) {}

  grpc::Status QueryNodes(grpc::ServerContext* call, const v1::NodeQuery* query,
                          v1::NodeTable* table) override {
    return parts_.Serve(call, Permission::kRead, [&](const std::string&) -> absl::Status {
      const std::shared_ptr<const Snapshot> snapshot = parts_.loop.engine().snapshot();
      const bool is_admin = parts_.access.Check(*call, Permission::kAdminister).ok();
      ASSIGN_OR_RETURN(*table, AnswerNodeQuery(*query, snapshot->view, parts_.tenancy(),
                                               SteadyNow(), parts_.store, is_admin));
      return absl::OkStatus();
    });
  }

  grpc::Status ListNames(grpc::ServerContext* call, const v1::ListNamesRequest* request,
                         v1::ListNamesResponse* response) override {
    return parts_.Serve(call, Permission::kRead, [&](const std::string&) {
      *response = NamesForCompletion(*request, parts_.loop.engine().snapshot()->view);
      return absl::OkStatus();
    });
  }

  grpc::Status ExportDatabase(grpc::ServerContext* call, const v1::ExportDatabaseRequest*,
                              grpc::ServerWriter<v1::DatabasePiece>* stream) override {
    return parts_.Serve(call, Permission::kAdminister, [&](const std::string&) -> absl::Status {
      ASSIGN_OR_RETURN(const Fd copy, storage::CopySqliteStore(parts_.settings.state_dir()));
      v1::DatabasePiece piece;
      std::string& content = *piece.mutable_content();
      do {
        content.resize(kDatabasePieceBytes);
        const ssize_t size = read(copy.get(), content.data(), content.size());
        if (size < 0) return SystemError("cannot read the database's copy");
        if (size == 0) return absl::OkStatus();
        content.resize(size);
      } while (stream->Write(piece));
      return absl::CancelledError("the caller has gone");
    });
  }

 private:
  const Parts& parts_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeNodesService(const Parts& parts) {
  return std::make_unique<NodesService>(parts);
}

}  // namespace mgmt
