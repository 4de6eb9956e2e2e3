// mgmt access
#include <unistd.h>

#include <filesystem>

#include "base/files.h"
#include "base/pki.h"
#include "client/connection.h"
#include "client/output.h"
#include "client/shared_options.h"
#include "mgmt/v1/remote.grpc.pb.h"
#include "proto/time.h"

namespace mgmt::client {
namespace {

constexpr char kGrantDetails[] =
    R"(The key is made here and written only to the file. Keep that secret. An earlier
grant of the same name ends.

  mgmt access grant ada --role reader
  mgmt --credentials ada.credentials nodes list)";

struct GrantOptions {
  std::string name;
  std::string role;
  int days = 90;
  std::string output;
  bool dry_run = false;
  bool yes = false;
};

Json GrantJson(const v1::Grant& grant) {
  const v1::Grant::Spec& spec = grant.spec();
  return {{"name", grant.meta().name()},
          {"role", spec.role()},
          {"expires_at", ToJson(spec.expires_at())},
          {"expired", ToTime(spec.expires_at()) <= absl::Now()},
          {"granted_by", spec.granted_by()},
          {"key_sha256", spec.key()}};
}

// Before the grant, which may end an earlier one.
absl::Status CheckNewCredentialsFile(const std::string& path) {
  if (access(path.c_str(), F_OK) == 0) {
    return absl::AlreadyExistsError(path + " exists: remove it, or name another with --output");
  }
  const std::string folder = std::filesystem::absolute(path).parent_path();
  if (access(folder.c_str(), W_OK | X_OK) != 0) return SystemError("cannot write " + path);
  return absl::OkStatus();
}

absl::Status GrantAccess(const Invocation& invocation, const GrantOptions& options) {
  const std::string path = options.output.empty() ? options.name + ".credentials" : options.output;
  RETURN_IF_ERROR(CheckNewCredentialsFile(path));
  pki::IgnoreHostConfiguration();
  v1::Credentials credentials;
  ASSIGN_OR_RETURN(*credentials.mutable_key(), pki::NewKey());
  v1::GrantAccessRequest request;
  request.set_name(options.name);
  request.set_role(options.role);
  request.set_days(options.days);
  ASSIGN_OR_RETURN(*request.mutable_certificate_request(), pki::NewRequest(credentials.key()));
  ASSIGN_OR_RETURN(const v1::GrantAccessResponse response,
                   Call(invocation.socket, &v1::Remote::Stub::GrantAccess, request));
  credentials.set_controller(response.controller());
  credentials.set_ca_certificate(response.ca_certificate());
  credentials.set_certificate(response.certificate());
  RETURN_IF_ERROR(WriteFile(path, ToJson(credentials).dump(2) + "\n", 0600));
  if (invocation.json) {
    Json json = GrantJson(response.grant());
    json["file"] = path;
    json["replaced"] = response.replaced();
    PrintJson(json);
    return absl::OkStatus();
  }
  PrintLine(absl::StrCat("Wrote ", path, ", which makes its holder ", options.role, " until ",
                         TimeText(response.grant().spec().expires_at()), "."));
  if (response.replaced()) PrintLine("The earlier grant of that name has ended.");
  return absl::OkStatus();
}

absl::Status RevokeAccess(const Invocation& invocation, const GrantOptions& options) {
  v1::RevokeAccessRequest request;
  request.set_name(options.name);
  const auto revoke = [&](bool dry_run) {
    request.set_dry_run(dry_run);
    return Call(invocation.socket, &v1::Remote::Stub::RevokeAccess, request).status();
  };
  if (!options.dry_run && WillAsk(options.yes)) {
    RETURN_IF_ERROR(revoke(/*dry_run=*/true));
    RETURN_IF_ERROR(Confirm("Revoke the access of " + options.name + "?", options.yes));
  }
  RETURN_IF_ERROR(revoke(options.dry_run));
  PrintLine((options.dry_run ? "Would revoke " : "Revoked ") + options.name + ".");
  return absl::OkStatus();
}

absl::Status ListGrants(const Invocation& invocation) {
  ASSIGN_OR_RETURN(const v1::ListGrantsResponse response,
                   Call(invocation.socket, &v1::Remote::Stub::ListGrants, v1::ListGrantsRequest()));
  Json all = Json::array();
  std::vector<Row> rows = {{"NAME", "ROLE", "EXPIRES", "GRANTED BY"}};
  for (const v1::Grant& grant : response.grants()) {
    all.push_back(GrantJson(grant));
    const bool expired = all.back()["expired"];
    rows.push_back({grant.meta().name(), grant.spec().role(),
                    TimeText(grant.spec().expires_at()) + (expired ? " (expired)" : ""),
                    grant.spec().granted_by()});
  }
  PrintData(invocation, all, rows);
  return absl::OkStatus();
}

}  // namespace

Subcommands AccessCommands() {
  const auto options = std::make_shared<GrantOptions>();
  const Option name{"name", "Who or what holds the grant", &options->name, "NAME", true};
  return {
      {.name = "access", .help = "Let people and programs call from other hosts"},
      {.name = "access grant",
       .help = "Write a file with which mgmt calls from another host",
       .options = {name,
                   {.names = "--role",
                    .help = "reader may do what every user may, and admin everything",
                    .target = &options->role,
                    .value_name = "ROLE",
                    .required = true,
                    .choices = {"reader", "admin"}},
                   {.names = "--days",
                    .help = "How long it lasts. Default: 90",
                    .target = &options->days,
                    .value_name = "N",
                    .least = 1,
                    .most = 3650},
                   {.names = "-o,--output",
                    .help = "The file to make. Default: NAME.credentials",
                    .target = &options->output,
                    .value_name = "FILE",
                    .completion = Completion::kFiles}},
       .prints_data = true,
       .run = [options](const Invocation& call) { return GrantAccess(call, *options); },
       .details = kGrantDetails},
      {.name = "access revoke",
       .help = "End a grant, and its open calls",
       .options = {name, DryRunOption(&options->dry_run), YesOption(&options->yes)},
       .run = [options](const Invocation& call) { return RevokeAccess(call, *options); }},
      {.name = "access list", .help = "List the grants", .prints_data = true, .run = ListGrants}};
}

}  // namespace mgmt::client
