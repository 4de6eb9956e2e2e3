// Another controller's nodes, their adoption, and what else only people can do.
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "reconcilers/requests.h"
#include "tests/simulation/permanent/users.h"

namespace mgmt::simulation {

Users::Stack Users::PlantStack(v1::PermanentCluster cluster) {
  const v1::Blueprint& blueprint = cluster.blueprint();
  v1::PermanentCluster::Adoption& adoption = *cluster.mutable_adoption();
  adoption.set_stack("stack");
  if (blueprint.form() == v1::COMPUTE_CLUSTER || blueprint.form() == v1::MEMORY_CLUSTERS) {
    adoption.set_group("foreign-group");
  }
  Stack stack;
  for (const auto& [fabric, size] : DeclaredSizes(cluster.spec())) {
    v1::Offer offer = blueprint.offer();
    offer.set_fabric(fabric);
    std::vector<std::string> ids;
    for (int i = 0; i < size; ++i) {
      const std::string id = world_.cloud.Plant({}, offer);
      const std::string& address = world_.cloud.records().at(id).address;
      const std::string node = absl::StrCat(blueprint.hostname_convention(), "-",
                                            std::stoi(address.substr(address.rfind('.') + 1)) + 1);
      world_.PlantHost({.node = node,
                        .instance = id,
                        .address = address,
                        .instance_type = cluster.spec().instance_type(),
                        .cluster = cluster.meta().name(),
                        .drained = false});
      stack.hosts.push_back({id, node, address, fabric, offer.image()});
      ids.push_back(id);
    }
    if (!UsesScaleSets(blueprint.form())) continue;
    const ScaleSetWorld::Set& set = world_.cloud.sets.Plant(blueprint.form(), offer, ids);
    v1::PermanentCluster::AdoptedSet& adopted = *adoption.add_sets();
    adopted.set_fabric(fabric);
    adopted.set_id(set.id);
    adopted.set_template_id(set.template_id);
  }
  stack.cluster = std::move(cluster);
  return stack;
}

void Users::Adopt(const Stack& stack) {
  const auto allow = [=, this](auto&, auto&) {
    for (const AdoptedHost& host : stack.hosts) {
      world_.wishes.adopted.insert(host.instance_id);
      InstallAgent(host.instance_id);
    }
    for (const auto& set : stack.cluster.adoption().sets()) {
      world_.cloud.sets.AllowAdoption(set.id());
    }
  };
  Ask(
      "adopt " + stack.cluster.meta().name(),
      [=](Context& context) { return AdoptCluster(stack.cluster, stack.hosts, context); }, allow);
}

// The administrator repeats the command until the host has its agent.
void Users::InstallAgent(const std::string& instance) {
  world_.timeline.After(world_.timeline.Seconds(1, 20), [=, this] {
    if (!world_.cloud.records().at(instance).instance.live()) return;
    const std::string machine = MemberName(instance);
    if (!world_.host.running() || !world_.host.snapshot()->view.Find<v1::Machine>(machine)) {
      if (world_.IsOurs(world_.cloud.records().at(instance).instance)) InstallAgent(instance);
      return;
    }
    world_.host.Submit([=](Context& context) {
      return CreateToken(instance, context, machine), absl::OkStatus();
    });
    world_.host.Submit([=](Context& context) { return RedeemToken(instance, instance, context); });
    world_.InstallAgent(instance);
  });
}

void Users::Release(const std::string& cluster) {
  Ask(
      "release " + cluster, [=](Context& context) { return ReleaseCluster(cluster, context); },
      [=, this](auto&, auto&) { world_.wishes.released.insert(cluster); });
}

void Users::Tidy() {
  for (const auto& [id, record] : world_.cloud.records()) {
    if (record.instance.on_demand || record.instance.state != Instance::State::kStopped) continue;
    world_.disturbed.insert(id);
    world_.cloud.Reboot(id);
  }
  std::map<std::string, int> nodes;
  for (const auto& [name, node] : world_.slurm.nodes()) {
    if (world_.disturbed.contains(node.instance) && !node.silent_since &&
        node.state.reason == "Node unexpectedly rebooted") {
      world_.ForceResume(name);
    }
    nodes[node.partition] +=
        !node.state.dynamic || (node.state.base != SlurmNode::Base::kDown && !node.state.drain);
  }
  for (const SlurmJob& job : world_.slurm.ListJobs()) {
    if (job.state == SlurmJob::State::kPending &&
        world_.slurm.jobs().at(job.id).size > nodes[job.partitions[0]]) {
      world_.slurm.Cancel(job.id);
    }
  }
  const std::shared_ptr<const Snapshot> snapshot = world_.host.snapshot();
  // An adoption that the daemon has no record of did not happen.
  std::erase_if(world_.wishes.adopted, [&](const std::string& id) {
    return world_.cloud.records().at(id).instance.controller_id.empty() &&
           !snapshot->view.MachineOfInstance(id);
  });
  snapshot->view.All<v1::Machine>().ForEach([&](const std::string& name, const v1::Machine& each) {
    const std::string& id = each.status().instance_id();
    if (IsPermanent(each) && IsStaying(each) && !id.empty() && world_.cloud.HasForgotten(id) &&
        snapshot->view.instances.Get(id).instance.live()) {
      Terminate({name}, v1::FORCE);
    }
  });
  for (const SlurmNode& node : world_.slurm.ListNodes()) {
    const bool is_reported = std::ranges::any_of(snapshot->view.Clusters(), [&](auto* cluster) {
      return absl::StrContains(cluster->status().message(),
                               "Slurm already has a node " + node.name + " ");
    });
    if (is_reported && !world_.losses().empty() && node.base == SlurmNode::Base::kDown &&
        !world_.cloud.records().at(world_.slurm.Find(node.name)->instance).instance.live()) {
      world_.DeleteByHand(node.name);
    }
  }
  for (const auto& [id, set] : world_.cloud.sets.all()) {
    const auto* cluster = snapshot->view.Find<v1::PermanentCluster>(set.offer.cluster());
    if (!cluster || cluster->intent() == v1::PermanentCluster::RELEASE) continue;
    // Without members, nothing leads a new database to the set of a rack that was removed.
    if (set.live() && !world_.losses().empty() && world_.cloud.sets.LiveMembers(set).empty() &&
        DeclaredSizes(cluster->spec())[set.offer.fabric()] == 0 &&
        absl::StrContains(cluster->status().message(), "placement group")) {
      world_.cloud.sets.Delete(id);
    }
    for (const std::string& member : world_.cloud.sets.LiveMembers(set)) {
      if (world_.IsOurs(world_.cloud.records().at(member).instance)) continue;
      world_.cloud.sets.Detach(id, member);
    }
  }
}

}  // namespace mgmt::simulation
