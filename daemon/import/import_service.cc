// The Imports service.
#include <filesystem>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "daemon/config/import/import.h"
#include "daemon/declared/stored.h"
#include "daemon/services/applier.h"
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
    return parts_.Serve(
        call, Permission::kAdminister, [&](const std::string& actor) -> absl::Status {
          const std::shared_ptr<const Snapshot> now = parts_.loop.engine().snapshot();
          const config::Stored stored = StoredIn(now->view);
          ASSIGN_OR_RETURN(config::Imported imported, ReadSources(*request, stored));
          for (const std::string& note : imported.notes) response->add_notes("Note: " + note);
          for (const std::string& loss : imported.losses) response->add_notes("Warning: " + loss);
          const absl::Status planned = Plan(imported.file, actor);
          for (const absl::string_view line :
               absl::StrSplit(planned.message(), '\n', absl::SkipEmpty())) {
            response->add_notes(absl::StrCat("Warning: `plan` refuses this: ", line));
          }
          *response->mutable_file() = std::move(imported.file);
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

  // A site's files may say what Slurm lets pass, and the cluster file or this Slurm does not.
  absl::Status Plan(const v1::ClusterFile& imported, const std::string& actor) const {
    const auto change = [&](v1::ClusterFile& file) {
      if (imported.has_slurm()) *file.mutable_slurm() = imported.slurm();
      if (imported.has_accounting()) *file.mutable_accounting() = imported.accounting();
      return absl::OkStatus();
    };
    return parts_.applier.Edit(change, {.dry_run = true, .prune = true}, actor).status();
  }

  const Parts& parts_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeImportService(const Parts& parts) {
  return std::make_unique<ImportService>(parts);
}

}  // namespace mgmt
