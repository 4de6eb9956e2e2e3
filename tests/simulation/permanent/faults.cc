#include "tests/simulation/permanent/faults.h"

namespace mgmt::simulation {
namespace {

void Nothing() {}

Fault OnSet(const char* name, const std::function<Heal(World&, const ScaleSetWorld::Set&)>& act) {
  return {{name}, [=](World& w) -> Heal {
            std::vector<const ScaleSetWorld::Set*> sets;
            for (const auto& [id, set] : w.cloud.sets.all()) {
              if (!set.name.empty() && set.phase == v1::ScaleSetState::STEADY) sets.push_back(&set);
            }
            if (sets.empty()) return Nothing;
            w.journal.Met(name);
            return act(w, *w.timeline.Pick(sets));
          }};
}

Fault OnNode(const char* name, const std::function<Heal(World&, const std::string&)>& act) {
  return {{name}, [=](World& w) -> Heal {
            std::vector<SlurmNode> nodes = w.slurm.ListNodes();
            std::erase_if(nodes, [](const SlurmNode& node) { return !node.dynamic; });
            if (nodes.empty()) return Nothing;
            w.journal.Met(name);
            const std::string node = w.timeline.Pick(nodes).name;
            w.journal.Log("slurm: that is on " + node);
            return act(w, node);
          }};
}

std::vector<Fault> ConsoleFaults() {
  return {OnSet("set resized from outside",
                [](World& w, auto& set) -> Heal {
                  const int by = w.timeline.Pick<int>({-2, -1, 1, 2});
                  if (by > 0) w.enlarged.insert(set.offer.cluster());
                  w.cloud.sets.Resize(set.id, std::max(0, set.size + by));
                  return Nothing;
                }),
          OnSet("set deleted from outside",
                [](World& w, auto& set) -> Heal { return w.cloud.sets.Delete(set.id), Nothing; }),
          OnSet("foreign member",
                [](World& w, auto& set) -> Heal {
                  w.cloud.sets.Attach(set.id, w.cloud.Plant({}, set.offer));
                  return Nothing;
                }),
          Meddle("terminated from outside", Lifetime::kPermanent,
                 [](World& w, auto& record) { w.cloud.End(record.instance.id); }),
          Meddle("rebooted from outside", Lifetime::kPermanent,
                 [](World& w, auto& record) {
                   if (record.instance.state == Instance::State::kRunning) {
                     w.disturbed.insert(record.instance.id);
                     w.cloud.Reboot(record.instance.id);
                   }
                 }),
          {{}, [](World& w) -> Heal {
             for (auto& [pool, hosts] : w.cloud.hosts) hosts = w.timeline.Between(0, 5);
             return [&w] {
               for (auto& [pool, hosts] : w.cloud.hosts) hosts = kPlentyOfHosts;
             };
           }}};
}

std::vector<Fault> SlurmFaults() {
  return {OnNode("drain by hand",
                 [](World& w, auto& node) -> Heal {
                   return w.DrainByHand(node), [&w, node] { w.ResumeByHand(node); };
                 }),
          OnNode("resume by hand",
                 [](World& w, auto& node) -> Heal { return w.ForceResume(node), Nothing; }),
          OnNode("node deleted by hand",
                 [](World& w, auto& node) -> Heal {
                   // Only the agent's slurmd can be made to register again.
                   const std::string& id = w.slurm.nodes().at(node).instance;
                   if (!w.cloud.records().at(id).planted) w.DeleteByHand(node);
                   return Nothing;
                 }),
          OnNode("reservation", [](World& w, auto& node) -> Heal {
            w.slurm.Reserve(node, true);
            return [&w, node] {
              if (w.slurm.Find(node)) w.slurm.Reserve(node, false);
            };
          })};
}

}  // namespace

const std::vector<Fault>& PermanentFaults() {
  using F = CloudWorld::Faults;
  static const auto* const kFaults = [] {
    auto* faults = new std::vector<Fault>{CloudRate("slow scaling", &F::slow_scaling, 100),
                                          CloudRate("hung set", &F::hang_set, 100),
                                          CloudRate("set that ends by itself", &F::fail_set, 60),
                                          CloudRate("lagging member list", &F::lag_members, 100),
                                          CloudRate("slow reboot", &F::slow_reboot, 100),
                                          CloudRate("failed DNS patch", &F::fail_dns, 100)};
    for (Fault& fault : ConsoleFaults()) faults->push_back(std::move(fault));
    for (Fault& fault : SlurmFaults()) faults->push_back(std::move(fault));
    return faults;
  }();
  return *kFaults;
}

}  // namespace mgmt::simulation
