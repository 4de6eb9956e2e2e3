// What users ask of permanent clusters, in the simulation's virtual time.
#include "tests/reconcilers/estate.h"

namespace mgmt::simulation {
namespace {

TEST_CASE("Each form grows, loses exactly the named node, shrinks and leaves nothing behind") {
  const v1::Form form = GENERATE(EACH_FORM);
  const bool crashes = GENERATE(false, true);
  CAPTURE(form, crashes);
  Estate site;
  const auto settle = [&] {
    for (int i = 0; crashes && i < 20; ++i) {
      site.RunFor(absl::Seconds(1.5));
      site.Restart();
    }
    site.Settle();
  };
  site.users.Create(site.Cluster(form, 3));
  settle();
  CHECK(site.InService() == 3);
  site.users.Resize("c", 2);
  settle();
  CHECK(site.InService() == 5);
  site.RunFor(absl::Seconds(10));
  for (const std::string& id : site.cloud.Live()) {
    CHECK(site.InstanceOf(id).display_name == site.NodeOf(id));
  }
  std::vector<std::string> kept = site.cloud.Live();
  site.users.Terminate({site.MachineOf(kept[2])});
  kept.erase(kept.begin() + 2);
  settle();
  CHECK(site.cloud.Live() == kept);
  site.users.Resize("c", -3);
  settle();
  CHECK(site.InService() == 1);
  site.users.Delete("c");
  settle();
  CHECK(site.cloud.records().size() == 5);
  CHECK(site.cloud.Live().empty());
  CHECK(site.cloud.sets.templates().empty());
  CHECK(site.cloud.groups().empty());
  CHECK(site.cloud.dns.empty());
  CHECK(site.slurm.nodes().empty());
}

TEST_CASE("A cluster shrinks under a stream of short jobs, and none of them fails") {
  Estate site;
  site.Create(GENERATE(EACH_FORM), 6);
  site.faults.slow_slurm = 30;
  std::vector<uint32_t> jobs;
  for (int second = 0; second < 120; ++second) {
    if (second == 30) site.users.Resize("c", -4);
    jobs.push_back(site.Submit("q", {.runtime = absl::Seconds(7), .requeueable = false}));
    site.RunFor(absl::Seconds(1));
  }
  site.Settle();
  CHECK(site.cloud.Live().size() == 2);
  CHECK(std::ranges::all_of(jobs, [&](uint32_t job) { return site.Completed(job); }));
}

TEST_CASE("A shrink takes idle nodes before busy ones") {
  Estate site;
  site.Create(v1::INSTANCE_POOL, 4);
  site.RunJob(2, absl::Hours(1));
  site.RunFor(absl::Seconds(15));
  site.users.Resize("c", -2);
  site.RunFor(absl::Minutes(5));
  CHECK(site.cloud.Live().size() == 2);
  site.Settle();
}

TEST_CASE("Deleting a cluster waits for its job, unless it is forced") {
  Estate site;
  site.Create(GENERATE(EACH_FORM), 2);
  const uint32_t job = site.RunJob(2, absl::Hours(1));
  const bool forced = GENERATE(false, true);
  site.users.Delete("c", forced ? v1::FORCE : v1::DRAIN);
  site.RunFor(absl::Minutes(10));
  CHECK(site.cloud.Live().size() == (forced ? 0 : 2));
  site.Settle();
  CHECK(site.Completed(job) == !forced);
}

TEST_CASE("A node whose job is suspended looks idle, and is neither ended nor rebooted") {
  Estate site;
  site.Create(GENERATE(v1::INSTANCES, v1::INSTANCE_POOL), 1);
  const std::string id = site.cloud.Live()[0];
  const uint32_t job = site.RunJob(1, absl::Minutes(1));
  site.slurm.Suspend(job, true);
  REQUIRE(!site.slurm.ListNodes()[0].busy());
  GENERATE(false, true) ? site.users.Delete("c") : site.users.Reboot({site.MachineOf(id)});
  site.RunFor(absl::Hours(1));
  CHECK(site.InstanceOf(id).live());
  CHECK(site.cloud.records().at(id).reboots == 0);
  site.slurm.Suspend(job, false);
  site.Settle();
  CHECK(site.Completed(job));
}

TEST_CASE("A deletion outlasts terminations of twenty minutes and a restart") {
  Estate site;
  site.Create(GENERATE(v1::COMPUTE_CLUSTER, v1::MEMORY_CLUSTERS), 3);
  site.cloud.faults.termination_time = absl::Minutes(20);
  site.users.Delete("c");
  site.RunFor(absl::Minutes(10));
  REQUIRE(site.cloud.groups().size() == 1);
  site.Restart();
  site.Settle();
  CHECK(site.cloud.groups().empty());
  CHECK(site.cloud.dns.empty());
}

TEST_CASE("A new image replaces no node, and is what new nodes get") {
  Estate site;
  site.Create(GENERATE(EACH_FORM), 2);
  site.users.ChangeImage("c", "newer");
  site.RunFor(absl::Hours(1));
  site.Restart();
  site.users.Resize("c", 1);
  site.Settle();
  std::vector<std::string> images;
  for (const auto& [id, record] : site.cloud.records()) images.push_back(record.instance.image);
  CHECK(images == std::vector<std::string>{"image", "image", "newer"});
}

TEST_CASE("A reboot waits for the node's job, happens once, and brings the node back") {
  Estate site;
  site.slurm.returns_to_service = GENERATE(false, true);
  site.Create(v1::INSTANCE_POOL, 1);
  const std::string id = site.cloud.Live()[0];
  const uint32_t job = site.RunJob(1, absl::Minutes(10));
  site.users.Reboot({site.MachineOf(id)});
  site.RunFor(absl::Minutes(9));
  CHECK(site.cloud.records().at(id).reboots == 0);
  site.cloud.faults.lose_reply = 50;
  site.Settle();
  CHECK(site.cloud.records().at(id).reboots == 1);
  CHECK(site.Completed(job));
}

TEST_CASE("An administrator's drain outlasts a reboot") {
  Estate site;
  site.Create(v1::INSTANCES, 1);
  const std::string id = site.cloud.Live()[0];
  site.DrainByHand(site.NodeOf(id));
  site.users.Reboot({site.MachineOf(id)});
  site.RunFor(absl::Hours(1));
  CHECK(site.cloud.records().at(id).reboots == 1);
  CHECK(site.slurm.nodes().at(site.NodeOf(id)).state.reason == "by hand");
  site.ResumeByHand(site.NodeOf(id));
  site.Settle();
}

TEST_CASE("A pause holds a shrink and a deletion back") {
  Estate site;
  site.Create(GENERATE(EACH_FORM), 3);
  site.SetPause(v1::Controller::TERMINATIONS);
  GENERATE(false, true) ? site.users.Delete("c") : site.users.Resize("c", -2);
  site.RunFor(absl::Hours(1));
  CHECK(site.cloud.Live().size() == 3);
  site.SetPause(v1::Controller::RUNNING);
  site.Settle();
}

TEST_CASE("grow_to takes up hosts as they appear, and stops at its maximum") {
  const v1::Form form = GENERATE(EACH_FORM);
  CAPTURE(form);
  Estate site;
  v1::PermanentCluster cluster = site.Cluster(form, 2);
  v1::ClusterSpec& spec = *cluster.mutable_spec();
  spec.racks().empty() ? spec.set_grow_to(6) : spec.mutable_racks(0)->set_grow_to(6);
  int& hosts = site.cloud.hosts[spec.racks().empty() ? "shape-n" : "fabric-a"];
  site.users.Create(cluster);
  for (const int there : {2, 4, 18}) {
    hosts = there;
    site.RunFor(absl::Minutes(30));
    CHECK(site.InService() == std::min(there, 6));
  }
  CHECK(site.journal.met["no capacity"] == 0);
  site.Settle();
}

TEST_CASE("A login node keeps its declared name, and is no node of Slurm") {
  Estate site;
  v1::PermanentCluster cluster = ClusterOf("c", site.login_type, v1::INSTANCES, 1);
  cluster.mutable_spec()->add_names("gate");
  site.users.Create(cluster);
  site.Settle();
  site.cloud.End(site.cloud.Live()[0]);
  site.Settle();
  CHECK(site.NodeOf(site.cloud.Live().at(0)) == "gate");
  CHECK(site.slurm.nodes().empty());
}

TEST_CASE("Adoption and release restart no node and end no job") {
  const v1::Form form = GENERATE(EACH_FORM);
  CAPTURE(form);
  Estate site;
  const Users::Stack stack = site.users.PlantStack(site.Cluster(form, 3));
  const auto templates = site.cloud.sets.templates().size();
  const uint32_t job = site.RunJob(3, absl::Hours(1));
  site.users.Adopt(stack);
  site.RunFor(absl::Minutes(5));
  for (const std::string& id : site.cloud.Live()) CHECK(site.InstanceOf(id).adopted);
  site.users.Resize("c", 1);
  site.RunFor(absl::Minutes(10));
  site.users.Release("c");
  site.Settle();
  CHECK(site.Completed(job));
  CHECK(site.InService() == 4);
  for (const std::string& id : site.cloud.Live()) CHECK(site.InstanceOf(id).controller_id.empty());
  CHECK(site.cloud.sets.templates().size() == templates);
}

TEST_CASE("An idle site with every form makes at most fifteen calls a minute") {
  Estate site;
  for (const v1::Form form : {EACH_FORM}) {
    site.users.Create(site.Cluster(form, 15, absl::StrCat("c", form)));
    site.Settle();
  }
  const int before = site.cloud.calls;
  site.RunFor(absl::Minutes(30));
  CHECK(site.cloud.Live().size() == 75);
  CHECK(site.cloud.calls - before <= 15 * 30);
}

}  // namespace
}  // namespace mgmt::simulation
