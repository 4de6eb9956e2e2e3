// mgmt groups
#include <memory>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "client/output.h"
#include "client/shared_options.h"
#include "client/users/editing.h"

namespace mgmt::client {
namespace {

struct UnixGroupOptions {
  std::string name;
  int gid = 0;
  bool sudo = false;
  std::vector<std::string> users;
  PeopleCaution caution;
};

absl::Status ListUnixGroups(const Invocation& invocation) {
  ASSIGN_OR_RETURN(const v1::ListPeopleResponse people, FetchPeople(invocation));
  Json json = Json::array();
  std::vector<Row> rows;
  rows.push_back({"NAME", "GID", "SUDO", "MEMBERS"});
  for (const v1::ListPeopleResponse::Group& group : people.groups()) {
    json.push_back(ToJson(group));
    rows.push_back({group.name(), absl::StrCat(group.gid()), group.sudo() ? "yes" : "no",
                    absl::StrJoin(group.members(), ",")});
  }
  PrintData(invocation, json, rows);
  return absl::OkStatus();
}

absl::Status CreateUnixGroup(const Invocation& invocation, const UnixGroupOptions& options) {
  v1::EditPeopleRequest request;
  v1::GroupSpec& group = *request.mutable_create_group();
  group.set_name(options.name);
  group.set_gid(options.gid);
  group.set_sudo(options.sudo);
  return SendPeopleEdit(invocation, request, options.caution);
}

absl::Status EditUnixGroup(const Invocation& invocation, const UnixGroupOptions& options,
                           bool join) {
  v1::EditPeopleRequest request;
  auto& members = join ? *request.mutable_add_members() : *request.mutable_remove_members();
  members.set_group(options.name);
  members.mutable_users()->Add(options.users.begin(), options.users.end());
  return SendPeopleEdit(invocation, request, options.caution);
}

absl::Status DeleteUnixGroup(const Invocation& invocation, const UnixGroupOptions& options) {
  v1::EditPeopleRequest request;
  request.set_delete_group(options.name);
  return SendPeopleEdit(invocation, request, options.caution,
                        "This takes the group off every host. Its files stay. Go on?");
}

}  // namespace

Subcommands GroupCommands() {
  const auto options = std::make_shared<UnixGroupOptions>();
  const Option name = PeopleNameOption("group", "The group's name", &options->name);
  const Option dry_run = DryRunOption(&options->caution.dry_run);
  const Option users = {.names = "user",
                        .help = "Login names",
                        .target = &options->users,
                        .value_name = "USER",
                        .required = true,
                        .check = CheckPeopleText};
  return {
      {.name = "groups", .help = "Unix groups that every host has"},
      {.name = "groups list",
       .help = "List groups, without the users' own",
       .run = ListUnixGroups,
       .formats = {Format::kTable, Format::kJson, Format::kYaml, Format::kCsv}},
      {.name = "groups create",
       .help = "Add a group to every host",
       .options = {name,
                   {.names = "-i,--gid",
                    .help = "Default: the next that is free",
                    .target = &options->gid,
                    .value_name = "ID",
                    .least = 1000},
                   {"--sudo", "Give its members root on every host", &options->sudo},
                   dry_run},
       .prints_data = true,
       .run = [options](const Invocation& call) { return CreateUnixGroup(call, *options); }},
      {.name = "groups add",
       .help = "Put users in a group",
       .options = {name, users, dry_run},
       .prints_data = true,
       .run = [options](const Invocation& call) { return EditUnixGroup(call, *options, true); }},
      {.name = "groups remove",
       .help = "Take users out of a group",
       .options = {name, users, dry_run},
       .prints_data = true,
       .run = [options](const Invocation& call) { return EditUnixGroup(call, *options, false); }},
      {.name = "groups delete",
       .help = "Take a group off every host, unless it is a user's primary group",
       .options = {name, dry_run, YesOption(&options->caution.yes)},
       .prints_data = true,
       .run = [options](const Invocation& call) { return DeleteUnixGroup(call, *options); }},
  };
}

}  // namespace mgmt::client
