// mgmt configurations
#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/text.h"
#include "client/command.h"
#include "client/connection.h"
#include "client/declared/applying.h"
#include "client/declared/changes.h"
#include "client/declared/configuration_views.h"
#include "client/shared_options.h"
#include "mgmt/v1/declared.grpc.pb.h"

namespace mgmt::client {
namespace {

using Declarations = v1::Declarations::Stub;

struct ConfigurationOptions {
  std::string name;
  std::string original;
  std::vector<std::string> fields;
  std::string file;
  std::string partition;
  std::string shape;
  std::string role = "all";
  bool dry_run = false;
  bool yes = false;
};

absl::Status SendOutputTo(const std::string& path) {
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file.valid() || dup2(file.get(), STDOUT_FILENO) < 0)
    return SystemError("cannot write " + path);
  return absl::OkStatus();
}

absl::Status ListConfigurations(const Invocation& invocation, const ConfigurationOptions& options) {
  ASSIGN_OR_RETURN(const v1::ClusterFile file,
                   Call(invocation.socket, &Declarations::Export, v1::ExportRequest()));
  std::vector<Configuration> listed = ConfigurationsIn(file);
  std::erase_if(listed, [&](const Configuration& each) {
    return (!options.partition.empty() && each.partition() != options.partition) ||
           (!options.shape.empty() && each.type->shape() != options.shape) ||
           (options.role != "all" && options.role != each.role());
  });
  if (!options.file.empty()) RETURN_IF_ERROR(SendOutputTo(options.file));
  if (invocation.json) {
    PrintJson(ConfigurationsJson(listed), 4);
  } else {
    PrintData(invocation, ConfigurationsJson(listed), ConfigurationRows(listed));
  }
  return absl::OkStatus();
}

absl::Status GetConfiguration(const Invocation& invocation, const ConfigurationOptions& options) {
  ASSIGN_OR_RETURN(const v1::ClusterFile file,
                   Call(invocation.socket, &Declarations::Export, v1::ExportRequest()));
  std::vector<std::string> names;
  for (const Configuration& each : ConfigurationsIn(file)) {
    names.push_back(each.type->name());
    if (each.type->name() != options.name) continue;
    const Json fields = ConfigurationFields(each);
    PrintData(invocation, fields, ConfigurationFieldRows(fields));
    return absl::OkStatus();
  }
  const std::string nearest = NearestSpelling(options.name, names);
  return absl::NotFoundError(
      absl::StrCat("there is no configuration \"", options.name, "\"",
                   nearest.empty() ? "" : "; did you mean " + nearest + "?"));
}

template <typename Request>
absl::Status SendConfigurationEdit(
    const Invocation& invocation, const ConfigurationOptions& options,
    grpc::Status (Declarations::*method)(grpc::ClientContext*, const Request&, v1::ApplyResponse*),
    Request request) {
  const auto send = [&](bool dry_run) {
    request.set_dry_run(dry_run);
    return Call(invocation.socket, method, request, ApplyTimeout(dry_run));
  };
  ASSIGN_OR_RETURN(const v1::ApplyResponse preview, send(true));
  if (options.dry_run) {
    PrintChanges(preview, /*applied=*/false, invocation.json);
    return absl::OkStatus();
  }
  const bool removes = std::ranges::any_of(
      preview.changes(), [](const auto& change) { return change.action() == "remove"; });
  const std::string question = removes ? "This removes part of what is declared. Go on?" : "";
  ASSIGN_OR_RETURN(
      const v1::ApplyResponse response,
      ApplyPreviewed(invocation, preview, question, options.yes, [&] { return send(false); }));
  if (invocation.json) PrintJson(ChangesJson(response, /*applied=*/true));
  return absl::OkStatus();
}

absl::Status ImportConfigurations(const Invocation& invocation,
                                  const ConfigurationOptions& options) {
  v1::ImportConfigurationsRequest request;
  RETURN_IF_ERROR(
      ReadClusterText(options.file, *request.mutable_file_name(), *request.mutable_content()));
  return SendConfigurationEdit(invocation, options, &Declarations::ImportConfigurations, request);
}

absl::Status EditConfiguration(const Invocation& invocation, const ConfigurationOptions& options) {
  v1::EditConfigurationRequest request;
  request.set_name(options.name);
  request.set_copy_of(options.original);
  request.mutable_fields()->Add(options.fields.begin(), options.fields.end());
  return SendConfigurationEdit(invocation, options, &Declarations::EditConfiguration, request);
}

absl::Status DeleteConfiguration(const Invocation& invocation,
                                 const ConfigurationOptions& options) {
  v1::DeleteConfigurationRequest request;
  request.set_name(options.name);
  return SendConfigurationEdit(invocation, options, &Declarations::DeleteConfiguration, request);
}

absl::Status UpdateSlurm(const Invocation& invocation, const ConfigurationOptions& options) {
  v1::UpdateSlurmRequest request;
  std::error_code error;
  if (!options.file.empty())
    request.set_slurm_conf(std::filesystem::absolute(options.file, error).string());
  request.set_dry_run(options.dry_run);
  ASSIGN_OR_RETURN(
      const v1::UpdateSlurmResponse report,
      Call(invocation.socket, &Declarations::UpdateSlurm, request, ApplyTimeout(options.dry_run)));
  std::vector<Row> rows;
  rows.push_back({"PARTITION", "DEFAULT", "ON-DEMAND NODES", "NODESETS"});
  for (const v1::UpdateSlurmResponse::Partition& each : report.partitions()) {
    rows.push_back({each.name(), each.default_() ? "yes" : "no", absl::StrJoin(each.nodes(), ","),
                    absl::StrJoin(each.nodesets(), ",")});
  }
  PrintData(invocation, ToJson(report), rows);
  if (invocation.json) return absl::OkStatus();
  for (const std::string& note : report.notes()) PrintLine("Note: " + note);
  if (report.slurm_action() != "none") {
    PrintLine(report.current()
                  ? "Slurm has this now, after a " + report.slurm_action() + "."
                  : "Slurm needs a " + report.slurm_action() + ", which mgmtd will do.");
  } else if (report.current()) {
    PrintLine("Slurm has this already. mgmtd keeps it current.");
  }
  return absl::OkStatus();
}

absl::Status CheckConfigurationWord(const std::string& value) {
  if (!value.empty() && OneLine(value) == value) return absl::OkStatus();
  return absl::InvalidArgumentError("needs printable ASCII, with no space at its ends");
}

Option ConfigurationOption(const char* names, const char* help, std::string* target) {
  return {.names = names,
          .help = help,
          .target = target,
          .value_name = "NAME",
          .required = true,
          .check = CheckConfigurationWord,
          .completion = Completion::kConfigurations};
}

using ConfigurationWork = absl::Status (*)(const Invocation&, const ConfigurationOptions&);

std::function<absl::Status(const Invocation&)> WithOptions(
    ConfigurationWork work, const std::shared_ptr<ConfigurationOptions>& options) {
  return [work, options](const Invocation& call) { return work(call, *options); };
}

Subcommands ReadingConfigurationCommands() {
  const auto options = std::make_shared<ConfigurationOptions>();
  const std::vector<Format> formats = {Format::kTable, Format::kJson, Format::kYaml};
  return {
      {.name = "configurations",
       .help = "Instance types, which clusters and on-demand nodes are made from"},
      {.name = "configurations list",
       .help = "List instance types",
       .options = {{"--partition", "Only those of this queue", &options->partition, "NAME"},
                   {"--shape", "Only those of this shape", &options->shape, "SHAPE"},
                   {.names = "--role",
                    .help = "Only those of this role. Default: all",
                    .target = &options->role,
                    .value_name = "ROLE",
                    .choices = {"compute", "login", "all"}},
                   {.names = "--output_file",
                    .help = "Write to this file",
                    .target = &options->file,
                    .value_name = "FILE",
                    .completion = Completion::kFiles}},
       .run = WithOptions(ListConfigurations, options),
       .formats = formats},
      {.name = "configurations get",
       .help = "Show one instance type",
       .options = {ConfigurationOption("--name", "The type", &options->name)},
       .run = WithOptions(GetConfiguration, options),
       .formats = formats},
  };
}

Subcommands EditingConfigurationCommands() {
  const auto options = std::make_shared<ConfigurationOptions>();
  const Option dry_run = DryRunOption(&options->dry_run);
  const Option yes = YesOption(&options->yes);
  const auto fields = [&](bool required) -> Option {
    return {.names = "--fields",
            .help = "Keys to set. An empty value gives the default",
            .target = &options->fields,
            .value_name = "KEY=VALUE,...",
            .required = required,
            .check = [](const std::string& value) {
              return CheckConfigurationWord(std::string(absl::StripAsciiWhitespace(value)));
            }};
  };
  return {
      {.name = "configurations create", .help = "Add instance types"},
      {.name = "configurations create from-file",
       .help = "Add the types of a file, except those whose names exist",
       .options = {{.names = "-f,--file",
                    .help = "`queues` and `login`, in YAML or JSON; - is standard input",
                    .target = &options->file,
                    .value_name = "FILE",
                    .required = true,
                    .completion = Completion::kFiles},
                   dry_run},
       .prints_data = true,
       .run = WithOptions(ImportConfigurations, options)},
      {.name = "configurations create from-existing",
       .help = "Add a copy of a type",
       .options = {ConfigurationOption("--configuration", "The type to copy", &options->original),
                   ConfigurationOption("--name", "The name of the copy", &options->name),
                   fields(false), dry_run},
       .prints_data = true,
       .run = WithOptions(EditConfiguration, options),
       .details =
           "The copy is in the same queue. A copy of an on-demand type has its own name as its\n"
           "hostname_convention, unless --fields gives another."},
      {.name = "configurations update",
       .help = "Change keys of a type, for later launches",
       .options = {ConfigurationOption("--name", "The type", &options->name), fields(true), dry_run,
                   yes},
       .prints_data = true,
       .run = WithOptions(EditConfiguration, options),
       .details = "The keys are those of `configurations get` and of the cluster file:\n"
                  "  mgmt configurations update --name h100 --fields "
                  "boot_volume_size=512,bios.iommu=false"},
      {.name = "configurations delete",
       .help = "Remove a type that has no cluster and no instance",
       .options = {ConfigurationOption("--configuration", "The type", &options->name), dry_run,
                   yes},
       .prints_data = true,
       .run = WithOptions(DeleteConfiguration, options)},
      {.name = "configurations update-slurm",
       .help = "Show whether Slurm has the declared queues, and wait until it does",
       .options = {{.names = "--slurm-conf",
                    .help = "Must be the file that mgmtd looks after",
                    .target = &options->file,
                    .value_name = "FILE",
                    .completion = Completion::kFiles},
                   dry_run},
       .prints_data = true,
       .run = WithOptions(UpdateSlurm, options),
       .details = "Every change of a type reaches Slurm by itself, so this is never required."},
  };
}

}  // namespace

Subcommands ConfigurationCommands() {
  Subcommands commands = ReadingConfigurationCommands();
  for (Subcommand& command : EditingConfigurationCommands()) commands.push_back(std::move(command));
  return commands;
}

}  // namespace mgmt::client
