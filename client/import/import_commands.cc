// mgmt import
#include <filesystem>

#include "client/command.h"
#include "client/connection.h"
#include "client/declared/applying.h"
#include "client/declared/file_json.h"
#include "client/output.h"
#include "mgmt/v1/import.grpc.pb.h"

namespace mgmt::client {
namespace {

struct ImportOptions {
  std::string file;
  std::string slurm_conf;
  std::string hiera;
  bool accounting = false;
  std::string secrets_dir;
};

std::string AbsolutePath(const std::string& path) {
  std::error_code ignored;
  return path.empty() ? "" : std::filesystem::absolute(path, ignored).lexically_normal().string();
}

absl::Status ImportSections(const Invocation& invocation, ImportOptions options) {
  if (!options.file.empty()) {
    const std::string& name = options.file;
    const bool is_hiera =
        name.ends_with("yaml") || name.ends_with(".yml") || name.ends_with(".json");
    (is_hiera ? options.hiera : options.slurm_conf) = name;
  }
  if (options.slurm_conf == "-") {
    return UsageError("a slurm.conf must be a file, so that those beside it can be found");
  }
  v1::ImportRequest request;
  request.set_slurm_conf(AbsolutePath(options.slurm_conf));
  request.set_accounting(options.accounting);
  request.set_secrets_dir(AbsolutePath(options.secrets_dir));
  if (!options.hiera.empty()) {
    RETURN_IF_ERROR(ReadClusterText(options.hiera, *request.mutable_hiera_name(),
                                    *request.mutable_hiera_content()));
  }
  ASSIGN_OR_RETURN(const v1::ImportResponse response,
                   Call(invocation.socket, &v1::Imports::Stub::Import, request, absl::Minutes(3)));
  const Json json = KeysOf(response.file());
  invocation.json ? PrintJson(json) : PrintYaml(json);
  for (const std::string& note : response.notes()) PrintError(note);
  return absl::OkStatus();
}

}  // namespace

Subcommands ImportCommands() {
  const auto options = std::make_shared<ImportOptions>();
  const auto source = [](const char* names, const char* help, std::string* target) {
    return Option{.names = names,
                  .help = help,
                  .target = target,
                  .value_name = "FILE",
                  .completion = Completion::kFiles,
                  .one_of = "source"};
  };
  return {
      {.name = "import",
       .help = "Print a cluster file for an existing slurm.conf, Hiera file or accounting database",
       .options = {source("file", "A Hiera file if it ends in .yaml, and else a slurm.conf",
                          &options->file),
                   source("--slurm-conf",
                          "A slurm.conf on the controller, with the files beside it",
                          &options->slurm_conf),
                   source("--hiera", "The values for Puppet's module slurm; - is standard input",
                          &options->hiera),
                   {"--accounting", "Read the live accounting database and the reservations",
                    &options->accounting},
                   {.names = "--secrets-dir",
                    .help =
                        "Where mgmtd puts the secrets that it finds (default: in its state_dir)",
                    .target = &options->secrets_dir,
                    .value_name = "DIR",
                    .completion = Completion::kFiles}},
       .run = [options](const Invocation& call) { return ImportSections(call, *options); },
       .formats = {Format::kYaml, Format::kJson},
       .details =
           "Without arguments it reads the controller's own slurm.conf. It changes nothing in\n"
           "Slurm. Standard error has a warning for whatever was left out. A secret is put in\n"
           "a file that only Slurm's user can read, and is never printed.\n\n"
           "  mgmt import /etc/slurm/slurm.conf --accounting > site.yaml\n"
           "  mgmt plan -f site.yaml"},
  };
}

}  // namespace mgmt::client
