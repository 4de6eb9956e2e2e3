// What happens on a permanent node's host, and what an administrator does to its node in Slurm.
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "reconcilers/observe.h"
#include "reconcilers/requests.h"
#include "tests/simulation/world.h"

namespace mgmt::simulation {

std::string MachineNameOf(const Instance& instance) {
  return instance.machine.empty() ? MemberName(instance.id) : instance.machine;
}

v1::HostFacts FactsOf(const CloudWorld::Record& record) {
  v1::HostFacts facts;
  facts.set_serial(record.serial);
  facts.set_run_id(absl::StrCat(record.instance.id, "-run", record.reboots));
  if (!record.offer.rdma()) return facts;
  const std::string& fabric = record.offer.fabric();
  const std::string place = fabric.empty() ? absl::StrCat(record.instance.id.back() % 3) : fabric;
  facts.set_island("island-" + record.offer.zone());
  facts.set_network_block("block-" + record.offer.zone());
  facts.set_rail("rail-" + place);
  facts.set_rack("rack" + absl::StrReplaceAll(place, {{"-", ""}}));
  facts.set_fabric(fabric);
  if (record.tray > 0) facts.set_rack_index(record.tray);
  return facts;
}

bool World::FollowAssignment(const CloudWorld::Record& record, Agent& agent, const View& view) {
  const v1::Machine& machine = view.All<v1::Machine>().Get(agent.machine);
  const v1::Machine::Spec& spec = machine.spec();
  const bool assigned = spec.login() ? !spec.node().empty() : MayRunSlurmd(machine);
  const bool retired = IsEnding(machine) &&
                       (!machine.status().has_joined_at() || machine.status().has_terminating_at());
  if (spec.adopted() || !assigned || retired) return false;
  if (!view.node_files || faults.slurm_down) return true;
  const int64_t generation = AssignedGeneration(machine);
  v1::NodeProgress progress;
  progress.set_slurmd_generation(generation);
  if (agent.is_set_up && generation <= agent.generation) {
    const bool told = agent.progress && agent.progress->error().empty() &&
                      agent.progress->slurmd_generation() == generation;
    if (told) return false;
  } else if (Bites(faults.fail_set_up, "failed set-up")) {
    progress.set_error("mount: failed");
  } else {
    if (!spec.login()) {
      RunSlurmd({.node = spec.node(),
                 .instance = record.instance.id,
                 .address = record.address,
                 .instance_type = spec.instance_type(),
                 .cluster = spec.cluster(),
                 .booted = !agent.is_set_up});
    }
    agent.is_set_up = true;
    agent.generation = std::max(agent.generation, generation);
    if (Bites(faults.false_alarm, "false alarm")) progress.set_error("slurmd: slow to listen");
  }
  agent.progress = progress;
  host.engine().Observe([progress, name = agent.machine](View& live, absl::Time now) {
    return ObserveProgress(name, progress, now, live);
  });
  return !progress.error().empty();
}

void World::RunSlurmd(const SlurmWorld::Slurmd& slurmd) {
  journal.Log("slurm: " + slurmd.instance + " registers as " + slurmd.node);
  CheckRegistration(slurmd);
  slurm.RegisterDynamic(slurmd);
  lives_[slurmd.instance].node = slurmd.node;
  TickSlurm();
}

void World::PlantHost(const SlurmWorld::Slurmd& slurmd) {
  lives_[slurmd.instance].own_slurmd = slurmd;
  RunSlurmd(slurmd);
}

void World::InstallAgent(const std::string& instance) {
  lives_[instance].has_certificate = true;
  if (cloud.records().at(instance).instance.live()) StartAgent(cloud.records().at(instance));
}

void World::ForceResume(const std::string& node) {
  drained_by_hand_.erase(node);
  lives_[slurm.nodes().at(node).instance].resumed_at = timeline.now();
  disturbed.insert(slurm.nodes().at(node).instance);
  slurm.Resume(node);
  TickSlurm();
}

bool World::DeleteByHand(const std::string& node) {
  const std::string instance = slurm.nodes().at(node).instance;
  if (!slurm.Delete(node)) return false;
  drained_by_hand_.erase(node);
  lives_[instance].was_deleted = true;
  return true;
}

}  // namespace mgmt::simulation
