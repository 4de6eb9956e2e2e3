// The Imports service.
#include <filesystem>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "daemon/config/cluster_file.h"
#include "daemon/config/import/import.h"
#include "daemon/declared/cloud_questions.h"
#include "daemon/declared/stored.h"
#include "daemon/services/parts.h"
#include "mgmt/v1/import.grpc.pb.h"
#include "providers/slurm/accounting/sync.h"

namespace mgmt {
namespace {

class ImportService final : public v1::Imports::Service {
 public:
  explicit ImportService(const Parts& parts) : parts_(parts) {}

  grpc::Status Import(grpc::ServerContext* call, const v1::ImportRequest* request,
                      v1::ImportResponse* response) override {
    return parts_.Serve(call, Permission::kAdminister, [&](const std::string&) -> absl::Status {
      const std::shared_ptr<const Snapshot> now = parts_.loop.engine().snapshot();
      const config::Stored stored = StoredIn(now->view);
      ASSIGN_OR_RETURN(config::Imported imported, ReadSources(*request, stored));
      NoteRefusals(now->view, stored, imported);
      *response->mutable_file() = std::move(imported.file);
      response->mutable_notes()->Add(imported.notes.begin(), imported.notes.end());
      return absl::OkStatus();
    });
  }

 private:
  absl::StatusOr<config::Imported> ReadSources(const v1::ImportRequest& request,
                                               const config::Stored& stored) const {
    const slurm::Commands commands(parts_.settings.slurm());
    const std::string secrets_dir = request.secrets_dir().empty()
                                        ? parts_.settings.state_dir() + "/secrets"
                                        : request.secrets_dir();
    config::Imported imported;
    if (!request.hiera_name().empty()) {
      ASSIGN_OR_RETURN(imported, config::ImportHiera(request.hiera_name(), request.hiera_content(),
                                                     secrets_dir));
    } else if (!request.slurm_conf().empty() || !request.accounting()) {
      const v1::SlurmSettings& settings = parts_.settings.slurm();
      config::ConfImport conf{
          .path = request.slurm_conf().empty() ? settings.conf() : request.slurm_conf(),
          .managed_dir = settings.managed_dir(),
          .secrets_dir = secrets_dir,
          .has_queues = !stored.queues.empty()};
      ASSIGN_OR_RETURN(conf.version, commands.ReadVersion());
      std::error_code error;
      if (std::filesystem::equivalent(conf.path, settings.conf(), error))
        conf.declared = stored.site;
      ASSIGN_OR_RETURN(imported, config::ImportSlurmConf(conf));
    }
    if (request.accounting()) {
      ASSIGN_OR_RETURN(*imported.file.mutable_accounting(), slurm::accounting::Import(commands));
    }
    return imported;
  }

  // A site's files may say what Slurm lets pass and the cluster file does not.
  void NoteRefusals(const View& view, const config::Stored& stored,
                    config::Imported& imported) const {
    v1::ClusterFile file = config::FileOf(stored);
    if (imported.file.has_slurm()) *file.mutable_slurm() = imported.file.slurm();
    if (imported.file.has_accounting()) *file.mutable_accounting() = imported.file.accounting();
    const absl::Status checked =
        config::CheckEditedFile(file, LookupsIn(parts_.cloud, view), stored).status();
    for (const absl::string_view line :
         absl::StrSplit(checked.message(), '\n', absl::SkipEmpty())) {
      imported.notes.push_back(absl::StrCat("mend this before you apply: ", line));
    }
  }

  const Parts& parts_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeImportService(const Parts& parts) {
  return std::make_unique<ImportService>(parts);
}

}  // namespace mgmt
