#include "daemon/users/people_edit.h"

#include <algorithm>
#include <set>
#include <vector>

#include "base/status.h"
#include "base/text.h"
#include "daemon/config/users/people.h"

namespace mgmt {
namespace {

using google::protobuf::RepeatedPtrField;

template <typename Spec>
Spec* Named(RepeatedPtrField<Spec>& list, const std::string& name) {
  const auto found =
      std::find_if(list.begin(), list.end(), [&](const Spec& it) { return it.name() == name; });
  return found == list.end() ? nullptr : &*found;
}

template <typename Spec>
absl::StatusOr<Spec*> Existing(const char* noun, RepeatedPtrField<Spec>& list,
                               const std::string& name) {
  if (Spec* found = Named(list, name)) return found;
  std::vector<std::string> names;
  for (const Spec& each : list) names.push_back(each.name());
  const std::string nearest = NearestSpelling(name, names);
  return absl::NotFoundError(
      absl::StrCat("there is no ", noun, " ", config::Quote(name),
                   nearest.empty() ? "" : "; did you mean " + nearest + "?"));
}

template <typename Item, typename Test>
bool EraseWhere(RepeatedPtrField<Item>& list, const Test& test) {
  const int size = list.size();
  list.erase(std::remove_if(list.begin(), list.end(), test), list.end());
  return list.size() < size;
}

// One that was deleted before is no error.
template <typename Spec>
absl::Status DeleteNamed(const char* noun, RepeatedPtrField<Spec>& list, const std::string& name,
                         const RepeatedPtrField<v1::IdLedger::Entry>& ever) {
  const auto is_it = [&](const auto& each) { return each.name() == name; };
  if (EraseWhere(list, is_it) || std::any_of(ever.begin(), ever.end(), is_it)) {
    return absl::OkStatus();
  }
  return Existing(noun, list, name).status();
}

void TakeGroupOfGid(const v1::ClusterFile& file, v1::UserSpec& user) {
  for (const v1::GroupSpec& group : file.groups()) {
    if (group.gid() != user.gid()) continue;
    user.set_group(group.name());
    user.clear_gid();
    return;
  }
}

absl::Status AddUserTo(v1::ClusterFile& file, v1::UserSpec user) {
  TakeGroupOfGid(file, user);
  const v1::UserSpec* old = Named(*file.mutable_users(), user.name());
  if (old == nullptr) {
    *file.add_users() = std::move(user);
    return absl::OkStatus();
  }
  if (user.uid() == 0) user.set_uid(old->uid());
  if (user.gid() == 0 || (user.gid() == old->uid() && old->gid() == 0)) user.set_gid(old->gid());
  if (user.SerializeAsString() == old->SerializeAsString()) return absl::OkStatus();
  return absl::AlreadyExistsError(
      absl::StrCat("user ", old->name(), " exists with other values; see `mgmt users edit`"));
}

absl::Status EditKeys(const v1::EditPeopleRequest::UserEdit& edit, v1::UserSpec& user) {
  std::set<std::string> leaving;
  for (const auto* lines : {&edit.removed_keys(), &edit.user().ssh_keys()}) {
    for (const std::string& line : *lines) {
      const absl::StatusOr<std::string> key = config::PublicKeyIn(line);
      if (!key.ok()) {
        return absl::InvalidArgumentError(absl::StrCat("an SSH key ", key.status().message()));
      }
      leaving.insert(*key);
    }
  }
  const auto& added = edit.user().ssh_keys();
  const auto has = [](const auto& lines, const std::string& line) {
    return std::find(lines.begin(), lines.end(), line) != lines.end();
  };
  EraseWhere(*user.mutable_ssh_keys(), [&](const std::string& line) {
    return !has(added, line) &&
           (edit.removes_all_keys() || leaving.contains(config::PublicKeyIn(line).value_or("")));
  });
  for (const std::string& line : added) {
    if (!has(user.ssh_keys(), line)) user.add_ssh_keys(line);
  }
  return absl::OkStatus();
}

absl::Status EditUserIn(v1::ClusterFile& file, const v1::EditPeopleRequest::UserEdit& edit) {
  ASSIGN_OR_RETURN(v1::UserSpec* const user,
                   Existing("user", *file.mutable_users(), edit.user().name()));
  v1::UserSpec given = edit.user();
  TakeGroupOfGid(file, given);
  std::set<std::string> names(edit.fields().begin(), edit.fields().end());
  // The two name the one primary group.
  if (names.contains("group") || names.contains("gid")) names.insert({"group", "gid"});
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  for (const std::string& name : names) {
    fields.push_back(v1::UserSpec::descriptor()->FindFieldByName(name));
    if (fields.back() == nullptr) {
      return absl::InvalidArgumentError("a user has no " + config::Quote(name));
    }
  }
  v1::UserSpec::GetReflection()->SwapFields(user, &given, fields);
  return EditKeys(edit, *user);
}

absl::Status CreateGroupIn(v1::ClusterFile& file, const v1::GroupSpec& group) {
  const v1::GroupSpec* old = Named(*file.mutable_groups(), group.name());
  if (old == nullptr) {
    *file.add_groups() = group;
  } else if (old->sudo() != group.sudo() || (group.gid() != 0 && group.gid() != old->gid())) {
    return absl::AlreadyExistsError(absl::StrCat("group ", old->name(), " exists, with the gid ",
                                                 old->gid(), old->sudo() ? " and" : " and no",
                                                 " sudo"));
  }
  return absl::OkStatus();
}

absl::Status LeaveGroup(const std::string& group, v1::UserSpec& user) {
  if (user.group() == group) {
    return absl::FailedPreconditionError(
        absl::StrCat(group, " is the primary group of ", user.name(),
                     "; first give them another with `mgmt users edit --group`"));
  }
  EraseWhere(*user.mutable_groups(), [&](const std::string& each) { return each == group; });
  return absl::OkStatus();
}

absl::Status EditMembers(v1::ClusterFile& file, const v1::EditPeopleRequest::Members& members,
                         bool join) {
  const std::string& group = members.group();
  const auto is_member = [&](const v1::UserSpec& user) {
    return std::ranges::count(user.groups(), group) > 0;
  };
  // A group that someone joins is left to the file's check.
  if (!join && std::ranges::none_of(file.users(), is_member) &&
      !config::IsImageGroup(group, config::SystemNames())) {
    RETURN_IF_ERROR(Existing("group", *file.mutable_groups(), group).status());
  }
  for (const std::string& name : members.users()) {
    ASSIGN_OR_RETURN(v1::UserSpec* const user, Existing("user", *file.mutable_users(), name));
    if (!join) {
      RETURN_IF_ERROR(LeaveGroup(group, *user));
    } else if (user->group() != group && !is_member(*user)) {
      user->add_groups(group);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status EditPeopleIn(v1::ClusterFile& file, const v1::EditPeopleRequest& request,
                          const v1::IdLedger& ids) {
  using Request = v1::EditPeopleRequest;
  switch (request.edit_case()) {
    case Request::kAddUser:
      return AddUserTo(file, request.add_user());
    case Request::kEditUser:
      return EditUserIn(file, request.edit_user());
    case Request::kDeleteUser:
      return DeleteNamed("user", *file.mutable_users(), request.delete_user(), ids.users());
    case Request::kCreateGroup:
      return CreateGroupIn(file, request.create_group());
    case Request::kAddMembers:
      return EditMembers(file, request.add_members(), /*join=*/true);
    case Request::kRemoveMembers:
      return EditMembers(file, request.remove_members(), /*join=*/false);
    case Request::kDeleteGroup:
      for (v1::UserSpec& user : *file.mutable_users()) {
        if (user.name() == request.delete_group() && user.group().empty()) {
          return absl::FailedPreconditionError(user.name() + " is a user's own group");
        }
        RETURN_IF_ERROR(LeaveGroup(request.delete_group(), user));
      }
      return DeleteNamed("group", *file.mutable_groups(), request.delete_group(), ids.groups());
    case Request::EDIT_NOT_SET:
      break;
  }
  return absl::InvalidArgumentError("the request names no edit");
}

}  // namespace mgmt
