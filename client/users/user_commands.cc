// mgmt users
#include <memory>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/status.h"
#include "client/output.h"
#include "client/shared_options.h"
#include "client/users/editing.h"

namespace mgmt::client {
namespace {

using TextList = google::protobuf::RepeatedPtrField<std::string>;

struct UserOptions {
  std::string name;
  std::string full_name;
  std::string group;
  std::string home;
  std::string shell;
  std::string password;
  int uid = 0;
  int gid = 0;
  std::vector<std::string> groups;
  std::vector<std::string> accounts;
  std::vector<std::string> key_files;
  std::vector<std::string> removed_key_files;
  bool no_keys = false;
  bool sudo = false;
  bool no_sudo = false;
  bool force = false;
  // The fields of UserSpec for which an option was given.
  std::set<std::string> fields;
  PeopleCaution caution;
};

absl::Status ReadKeyFiles(const std::vector<std::string>& files, TextList& keys) {
  for (const std::string& file : files) {
    ASSIGN_OR_RETURN(const std::string content,
                     ReadFile(file == "-" ? "/dev/stdin" : file, 1 << 20));
    if (absl::StrContains(content, "PRIVATE KEY") || absl::StartsWith(content, "PuTTY-User-Key")) {
      return absl::InvalidArgumentError(file +
                                        " is a private key, and was not sent; give its .pub");
    }
    const int before = keys.size();
    for (absl::string_view line : absl::StrSplit(content, '\n', absl::SkipWhitespace())) {
      line = absl::StripAsciiWhitespace(line);
      if (line[0] != '#') keys.Add(std::string(line));
    }
    if (keys.size() == before || !CheckPeopleText(content).ok()) {
      return absl::InvalidArgumentError(file + " holds no public key");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::UserSpec> SpecOfUser(const UserOptions& options) {
  v1::UserSpec user;
  user.set_name(options.name);
  user.set_uid(options.uid);
  user.set_group(options.group);
  user.set_gid(options.gid);
  user.set_full_name(options.full_name);
  user.set_home(options.home);
  user.set_shell(options.shell);
  user.set_sudo(options.sudo);
  // An empty word stands for an empty list.
  for (const std::string& group : options.groups) {
    if (!group.empty()) user.add_groups(group);
  }
  for (const std::string& account : options.accounts) {
    if (!account.empty()) user.add_accounts(account);
  }
  RETURN_IF_ERROR(ReadKeyFiles(options.key_files, *user.mutable_ssh_keys()));
  return user;
}

absl::Status ListUsers(const Invocation& invocation) {
  ASSIGN_OR_RETURN(const v1::ListPeopleResponse people, FetchPeople(invocation));
  Json json = Json::array();
  std::vector<Row> rows;
  rows.push_back({"NAME", "UID", "GROUP", "GROUPS", "ACCOUNTS", "KEYS", "SUDO", "FULL NAME"});
  for (const v1::ListPeopleResponse::User& user : people.users()) {
    json.push_back(ToJson(user));
    rows.push_back({user.name(), absl::StrCat(user.uid()), user.group(),
                    absl::StrJoin(user.groups(), ","), absl::StrJoin(user.accounts(), ","),
                    absl::StrCat(user.ssh_keys_size()), user.sudo() ? "yes" : "no",
                    user.full_name()});
  }
  PrintData(invocation, json, rows);
  return absl::OkStatus();
}

absl::Status AddUser(const Invocation& invocation, const UserOptions& options) {
  v1::EditPeopleRequest request;
  ASSIGN_OR_RETURN(*request.mutable_add_user(), SpecOfUser(options));
  return SendPeopleEdit(invocation, request, options.caution);
}

absl::Status EditUser(const Invocation& invocation, const UserOptions& options) {
  v1::EditPeopleRequest request;
  v1::EditPeopleRequest::UserEdit& edit = *request.mutable_edit_user();
  ASSIGN_OR_RETURN(*edit.mutable_user(), SpecOfUser(options));
  RETURN_IF_ERROR(ReadKeyFiles(options.removed_key_files, *edit.mutable_removed_keys()));
  edit.set_removes_all_keys(options.no_keys);
  edit.mutable_fields()->Add(options.fields.begin(), options.fields.end());
  if (options.sudo || options.no_sudo) edit.add_fields("sudo");
  if (edit.fields().empty() && !options.no_keys && options.key_files.empty() &&
      options.removed_key_files.empty()) {
    return UsageError("say what is to change\nSee `mgmt users edit --help`.");
  }
  return SendPeopleEdit(invocation, request, options.caution);
}

absl::Status DeleteUser(const Invocation& invocation, const UserOptions& options) {
  v1::EditPeopleRequest request;
  request.set_delete_user(options.name);
  request.set_force(options.force);
  return SendPeopleEdit(invocation, request, options.caution,
                        "This takes the user off every host. Their files stay. Go on?");
}

Option KeyFileOption(const char* names, const char* help, std::vector<std::string>* target) {
  return {.names = names,
          .help = help,
          .target = target,
          .value_name = "FILE",
          .completion = Completion::kFiles};
}

Options OptionsOfUser(UserOptions* options) {
  const auto sets = [options](const char* field, Option option) {
    option.check = [options, field](const std::string& value) {
      options->fields.insert(field);
      return CheckPeopleText(value);
    };
    option.least = 1000;
    return option;
  };
  return {
      PeopleNameOption("user", "The login name", &options->name),
      sets("full_name", {"-n,--name", "The full name", &options->full_name, "TEXT"}),
      sets("accounts", {"--account", "Slurm accounts; the first is the default", &options->accounts,
                        "NAME,..."}),
      KeyFileOption("--ssh-key", "Add the public keys of this file; - is standard input",
                    &options->key_files),
      sets("uid", {"-i,--uid", "Default: the next that is free", &options->uid, "ID"}),
      sets("group", {.names = "--group",
                     .help = "The primary group. Default: one of the user's own",
                     .target = &options->group,
                     .value_name = "NAME",
                     .one_of = "group"}),
      sets("gid", {.names = "-g,--gid",
                   .help = "The primary group, by its id",
                   .target = &options->gid,
                   .value_name = "ID",
                   .one_of = "group"}),
      sets("groups", {"--groups", "Further groups", &options->groups, "NAME,..."}),
      sets("home", {"--home", "Default: the name under access.home_base", &options->home, "PATH"}),
      sets("shell", {"--shell", "Default: /bin/bash", &options->shell, "PATH"}),
      {.names = "--sudo",
       .help = "Give root on every host, without a password",
       .target = &options->sudo,
       .one_of = "sudo"},
      {.names = "-p,--password",
       .help = "Refused: users log in with keys",
       .target = &options->password,
       .value_name = "TEXT",
       .check =
           [](const std::string&) {
             return absl::InvalidArgumentError("users have no password; give --ssh-key");
           }},
      DryRunOption(&options->caution.dry_run)};
}

}  // namespace

Subcommands UserCommands() {
  const auto options = std::make_shared<UserOptions>();
  const auto with_options = [&](absl::Status (*work)(const Invocation&, const UserOptions&)) {
    return [work, options](const Invocation& call) { return work(call, *options); };
  };
  const Options for_edit = {
      {.names = "--no-sudo", .help = "Take it away", .target = &options->no_sudo, .one_of = "sudo"},
      KeyFileOption("--remove-ssh-key", "Take away the public keys of this file",
                    &options->removed_key_files),
      {"--no-ssh-keys", "Take away all keys but those of --ssh-key", &options->no_keys}};
  return {
      {.name = "users", .help = "The people who have an account on every host"},
      {.name = "users list",
       .help = "List users, and what hosts could not do for them",
       .run = ListUsers,
       .formats = {Format::kTable, Format::kJson, Format::kYaml, Format::kCsv}},
      {.name = "users add",
       .help = "Add a user to every host, and to Slurm's accounts",
       .options = OptionsOfUser(options.get()),
       .prints_data = true,
       .run = with_options(AddUser),
       .details = "It returns when the user can submit a job:\n"
                  "  mgmt users add alice --account physics --ssh-key alice.pub"},
      {.name = "users edit",
       .help = "Change a user",
       .options = JoinOptions({OptionsOfUser(options.get()), for_edit}),
       .prints_data = true,
       .run = with_options(EditUser),
       .details = "--account and --groups replace their lists. An empty value gives the default."},
      {.name = "users delete",
       .help = "Take a user off every host. Their files and job history stay",
       .options = {PeopleNameOption("user", "The login name", &options->name),
                   {"--force", "Also if the user has jobs", &options->force},
                   DryRunOption(&options->caution.dry_run),
                   YesOption(&options->caution.yes)},
       .prints_data = true,
       .run = with_options(DeleteUser)},
  };
}

}  // namespace mgmt::client
