// The People service.
#include <set>

#include "base/status.h"
#include "daemon/services/applier.h"
#include "daemon/services/parts.h"
#include "daemon/site/host.h"
#include "daemon/site/host_problems.h"
#include "daemon/site/site.h"
#include "daemon/users/leaving_users.h"
#include "daemon/users/people_edit.h"
#include "mgmt/v1/people.grpc.pb.h"

namespace mgmt {
namespace {

void ListSite(const v1::Site& site, v1::ListPeopleResponse& response) {
  // Its users and its first groups are the declared ones, in their order.
  const v1::HostUsers host = UsersFor(site, Host::Role::kController);
  std::set<std::string> sudoers;
  for (int i = 0; i < site.groups_size(); ++i) {
    const v1::HostUsers::Group& group = host.groups(i);
    v1::ListPeopleResponse::Group& row = *response.add_groups();
    row.set_name(group.name());
    row.set_gid(site.groups(i).gid());
    *row.mutable_members() = group.members();
    row.set_sudo(group.sudo());
    if (group.sudo()) sudoers.insert(group.members().begin(), group.members().end());
  }
  for (int i = 0; i < site.users_size(); ++i) {
    const v1::UserSpec& user = site.users(i);
    v1::ListPeopleResponse::User& row = *response.add_users();
    row.set_name(user.name());
    row.set_uid(user.uid());
    row.set_group(user.group().empty() ? user.name() : user.group());
    row.set_gid(static_cast<int>(host.users(i).gid()));
    *row.mutable_groups() = user.groups();
    row.set_full_name(user.full_name());
    row.set_home(host.users(i).home());
    row.set_shell(host.users(i).shell());
    *row.mutable_ssh_keys() = user.ssh_keys();
    row.set_sudo(user.sudo() || sudoers.contains(user.name()));
    *row.mutable_accounts() = user.accounts();
  }
}

class PeopleService : public v1::People::Service {
 public:
  explicit PeopleService(const Parts& parts) : parts_(parts) {}

 private:
  grpc::Status ListPeople(grpc::ServerContext* call, const v1::ListPeopleRequest*,
                          v1::ListPeopleResponse* response) override {
    return parts_.Serve(call, Permission::kRead, [&](const std::string&) {
      ListSite(StoredSite(), *response);
      HostStates::ByMachine hosts = parts_.hosts.All();
      for (auto& [machine, host] : hosts) host.report.clear_steps();
      for (std::string& line : HostProblems(hosts, /*with_pending=*/false)) {
        response->add_problems(std::move(line));
      }
      return absl::OkStatus();
    });
  }

  grpc::Status EditPeople(grpc::ServerContext* call, const v1::EditPeopleRequest* request,
                          v1::ApplyResponse* response) override {
    const auto change = [&](v1::ClusterFile& file) -> absl::Status {
      const v1::Site stored = StoredSite();
      RETURN_IF_ERROR(EditPeopleIn(file, *request, stored.ids()));
      if (!request->has_delete_user() || request->force() || !parts_.slurm) return absl::OkStatus();
      return CheckLeavingUsers(stored.users(), file.users(), parts_.settings.slurm());
    };
    return parts_.Serve(call, Permission::kAdminister,
                        [&](const std::string& actor) -> absl::Status {
                          const EditOptions options{
                              .dry_run = request->dry_run(), .prune = true, .if_busy = v1::REFUSE};
                          ASSIGN_OR_RETURN(*response, parts_.applier.Edit(change, options, actor));
                          return absl::OkStatus();
                        });
  }

  v1::Site StoredSite() const { return SiteOf(parts_.loop.engine().snapshot()->view); }

  const Parts& parts_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakePeopleService(const Parts& parts) {
  return std::make_unique<PeopleService>(parts);
}

}  // namespace mgmt
