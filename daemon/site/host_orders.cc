#include "daemon/site/host_orders.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "daemon/site/host.h"
#include "daemon/site/site.h"
#include "providers/slurm/roles/node_plan.h"

namespace mgmt {

Host HostOfMachine(const v1::Machine* machine) {
  if (machine == nullptr) return {};
  const v1::Machine::Spec& spec = machine->spec();
  return {.role = spec.login() ? Host::Role::kLogin : Host::Role::kCompute,
          .node = spec.node(),
          .instance_type = spec.instance_type(),
          .queue = spec.queue(),
          .cluster = spec.cluster(),
          .shape = spec.offer().shape()};
}

void HostOrders::Follow(const View& view) {
  std::string stamp;
  view.All<v1::Section>().ForEach([&](const std::string& name, const v1::Section& section) {
    absl::StrAppend(&stamp, name, section.meta().revision());
  });
  if (stamp == stamp_ && view.slurm_site == slurm_site_) return;
  stamp_ = stamp;
  slurm_site_ = view.slurm_site;
  site_ = std::make_shared<const v1::Site>(SiteOf(view));
  users_by_role_.clear();
  ForgetPlans();
}

void HostOrders::ForgetPlans() {
  shared_plans_.clear();
  own_plans_.clear();
}

std::vector<std::string> HostOrders::NodesChanged() {
  std::vector<std::string> machines;
  for (const auto& [machine, plan] : std::exchange(own_plans_, {})) machines.push_back(machine);
  return machines;
}

std::string HostOrders::RevisionOf(const google::protobuf::Message& content) const {
  return Sha256Hex(salt_ + content.SerializeAsString()).substr(0, 16);
}

HostOrders::Orders HostOrders::For(const v1::Machine* machine, const View& view) {
  if (view.All<v1::Section>().empty()) return {};
  if (machine && machine->spec().node().empty()) return {};
  Follow(view);
  const Host host = HostOfMachine(machine);
  Order& users = users_by_role_[static_cast<int>(host.role)];
  if (!users) {
    auto order = std::make_shared<v1::AgentOrder>();
    *order->mutable_users() = UsersFor(*site_, host.role);
    order->mutable_users()->set_revision(RevisionOf(order->users()));
    users = std::move(order);
  }
  // A key that is taken away need not wait for Slurm.
  if (machine && !view.slurm_site) return {.users = users};
  // Another controller has installed an adopted node's Slurm.
  const bool gets_slurm = machine && !machine->spec().adopted();
  const std::string kind =
      absl::StrCat(gets_slurm, static_cast<int>(host.role), " ",
                   absl::StrJoin({host.instance_type, host.queue, host.cluster, host.shape}, " "));
  Order& plan = HasOwnSetup(*site_, host, view) ? own_plans_[machine ? machine->meta().name() : ""]
                                                : shared_plans_[kind];
  // A secret that could not be read may be back.
  if (!plan ||
      !std::ranges::all_of(plan->plan().steps(), &std::string::empty, &v1::HostStep::error)) {
    auto order = std::make_shared<v1::AgentOrder>();
    v1::HostPlan& steps = *order->mutable_plan();
    if (gets_slurm) {
      v1::Site running;
      running.ParseFromString(*slurm_site_);
      steps = slurm::NodePlan(running, settings_, machine->spec().login());
    }
    AddAccessSteps(*site_, host.role, steps);
    AddSetupSteps(*site_, host, view, steps);
    steps.set_revision(RevisionOf(steps));
    plan = std::move(order);
  }
  return {users, plan};
}

}  // namespace mgmt
