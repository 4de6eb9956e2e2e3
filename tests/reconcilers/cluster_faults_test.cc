// What goes wrong with permanent clusters, in the simulation's virtual time.
#include "tests/reconcilers/estate.h"

namespace mgmt::simulation {
namespace {

using Gap = ScaleSetWorld::Gap;

TEST_CASE("A set that gets half of its members says why, lets one go, and fills up later") {
  Estate site;
  site.cloud.sets.gap = GENERATE(Gap::kStays, Gap::kIsRefilled, Gap::kLowersTheSize);
  site.Create(GENERATE(EACH_SET_FORM), 1);
  site.cloud.faults.capacity["a"] = 3;
  site.users.Resize("c", 4);
  site.RunFor(absl::Minutes(20));
  CHECK(site.InService() == 3);
  CHECK_CONTAINS(site.Message(), "capacity");
  const std::string victim = site.cloud.Live()[1];
  site.users.Terminate({site.MachineOf(victim)});
  site.RunFor(absl::Minutes(5));
  CHECK(!site.InstanceOf(victim).live());
  site.cloud.faults = {};
  site.Settle();
  CHECK(site.InService() == 4);
}

TEST_CASE("Cluster networks that hang or end are made again, and delay no other") {
  Estate site;
  for (const auto fault : {&CloudWorld::Faults::hang_set, &CloudWorld::Faults::fail_set}) {
    site.cloud.faults.*fault = 100;
    const std::string name = absl::StrCat("bad", site.cloud.sets.all().size());
    site.users.Create(site.Cluster(v1::CLUSTER_NETWORK, 2, name));
    site.RunFor(absl::Seconds(8));
    site.cloud.faults = {};
  }
  REQUIRE(site.journal.met["hung set"] == 1);
  REQUIRE(site.journal.met["set that ends by itself"] >= 1);
  site.users.Create(site.Cluster(v1::CLUSTER_NETWORK, 2));
  site.RunFor(absl::Minutes(2));
  CHECK(site.InService() == 2);
  site.Settle(absl::Hours(4));
  CHECK(site.cloud.Live().size() == 6);
}

TEST_CASE("Listings that leave out members and addresses cost no node") {
  Estate site;
  site.cloud.faults = {.omit_from_listing = 5, .hide_address = 20, .lag_members = 50};
  site.users.Create(site.Cluster(GENERATE(v1::INSTANCES, v1::CLUSTER_NETWORK), 40));
  site.Settle();
  site.RunFor(absl::Minutes(30));
  CHECK(site.cloud.records().size() == 40);
  CHECK(site.InService() == 40);
}

TEST_CASE("A lost node is replaced once, whatever its set does about the gap") {
  Estate site;
  site.cloud.sets.gap = GENERATE(Gap::kStays, Gap::kIsRefilled, Gap::kLowersTheSize);
  site.Create(GENERATE(EACH_FORM), 3);
  site.cloud.End(site.cloud.Live()[1]);
  site.Settle();
  site.RunFor(absl::Minutes(30));
  CHECK(site.InService() == 3);
  CHECK(site.cloud.records().size() == 4);
}

TEST_CASE("A rack shrinks before its cloud can refill it") {
  Estate site;
  site.cloud.sets.gap = Gap::kIsRefilled;
  site.Create(v1::MEMORY_CLUSTERS, 8);
  site.RunFor(absl::Minutes(5));
  site.users.Resize("c", -4);
  site.Settle();
  site.RunFor(absl::Minutes(30));
  CHECK(site.cloud.records().size() == 8);
}

TEST_CASE("Replacement stops at a share of the cluster, says so, and goes on later") {
  Estate site;
  site.Create(GENERATE(v1::INSTANCES, v1::INSTANCE_POOL), 40);
  for (const std::string& id : site.cloud.Live()) site.cloud.End(id);
  site.RunFor(absl::Minutes(8));
  CHECK(site.cloud.Live().size() == 10);
  CHECK_CONTAINS(site.Message(), "30 are replaced later");
  site.Restart();
  site.RunFor(absl::Minutes(1));
  CHECK(site.cloud.Live().size() == 10);
  site.Settle(absl::Hours(12));
}

TEST_CASE("A rebooted node takes no job until its set-up has worked") {
  Estate site;
  site.Create(v1::INSTANCES, 1);
  const std::string id = site.cloud.Live()[0];
  site.faults.fail_set_up = 100;
  site.users.Reboot({site.MachineOf(id)});
  site.RunFor(absl::Minutes(2));
  CHECK(site.slurm.nodes().at(site.NodeOf(id)).state.reason == "mgmt: rebooting");
  site.faults = {};
  site.Settle();
}

TEST_CASE("A rack that was being removed when the database was lost goes with its cluster") {
  Estate site;
  site.users.Create(ClusterOf("c", site.type, v1::MEMORY_CLUSTERS, 2, {"fabric-a", "fabric-b"}));
  site.Settle();
  const uint32_t job = site.RunJob(4, absl::Minutes(20));
  site.users.RemoveRack("c", v1::DRAIN);
  site.RunFor(absl::Minutes(1));
  site.LoseDatabase();
  site.host.Start();
  site.Settle();
  CHECK(site.Completed(job));
  CHECK_CONTAINS(site.Message(), "2 node(s) more than declared");
  site.users.Delete("c");
  site.Settle();
  CHECK(site.cloud.Live().empty());
}

TEST_CASE("A reserved node that is lost gets one replacement, and keeps its reservation") {
  Estate site;
  site.Create(GENERATE(EACH_FORM), 1);
  const std::string node = site.NodeOf(site.cloud.Live()[0]);
  site.slurm.Reserve(node, true);
  site.cloud.End(site.cloud.Live()[0]);
  site.RunFor(absl::Hours(3));
  CHECK(site.slurm.nodes().at(node).state.reserved);
  site.slurm.Reserve(node, false);
  site.Settle();
  CHECK(site.cloud.records().size() == 2);
}

TEST_CASE("An address that goes to another cluster takes its name along, in Slurm and in DNS") {
  Estate site;
  site.Create(v1::INSTANCE_POOL, 1);
  const std::string old = site.cloud.Live()[0];
  const std::string node = site.NodeOf(old);
  site.cloud.faults.termination_time = absl::ZeroDuration();
  site.cloud.faults.stale_listing = 100;
  site.cloud.End(old);
  site.users.Create(site.Cluster(v1::INSTANCES, 1, "other"));
  site.RunFor(absl::Minutes(2));
  site.cloud.faults = {};
  site.Settle();
  CHECK(site.slurm.nodes().at(node).cluster == "other");
  CHECK(site.cloud.dns.size() == 2);
  const uint32_t job = site.RunJob(2, absl::Seconds(10));
  site.Settle();
  CHECK(site.Completed(job));
}

TEST_CASE("A DNS record goes after failed patches and a restart, and a foreign one stays") {
  Estate site;
  site.Create(v1::INSTANCES, 1);
  site.cloud.dns[{"zone", site.cloud.dns.begin()->first.domain, "192.0.2.1"}].planted = true;
  site.cloud.faults.fail_dns = 100;
  site.users.Delete("c");
  REQUIRE(site.RunUntil([&] { return site.journal.met["failed DNS patch"] >= 3; }, absl::Hours(1)));
  site.Restart();
  site.cloud.faults = {};
  site.Settle();
  REQUIRE(site.cloud.dns.size() == 1);
  CHECK(site.cloud.dns.begin()->second.planted);
}

TEST_CASE("Topology follows twenty new nodes in few updates, though some fail") {
  Estate site;
  site.faults.slurm_error = 30;
  const int before = site.configurations;
  site.users.Create(site.Cluster(v1::CLUSTER_NETWORK, 20));
  site.Settle();
  CHECK(site.slurm.model().placed_nodes.size() == 20);
  CHECK(site.configurations - before <= 12);
}

TEST_CASE("A node that is deleted from Slurm comes back on the same instance") {
  Estate site;
  site.Create(v1::INSTANCE_POOL, 2);
  REQUIRE(site.DeleteByHand(site.NodeOf(site.cloud.Live()[0])));
  site.Settle();
  CHECK(site.cloud.records().size() == 2);
}

TEST_CASE("A set with a foreign member is not deleted until that has left") {
  Estate site;
  site.Create(GENERATE(EACH_SET_FORM), 2);
  const ScaleSetWorld::Set& set = site.cloud.sets.all().begin()->second;
  const std::string foreign = site.cloud.Plant({}, set.offer);
  site.cloud.sets.Attach(set.id, foreign);
  site.users.Delete("c");
  site.RunFor(absl::Hours(1));
  CHECK(set.live());
  CHECK_CONTAINS(site.Message(), foreign);
  site.cloud.sets.Detach(set.id, foreign);
  site.Settle();
  CHECK(site.cloud.Live() == std::vector{foreign});
}

TEST_CASE("A member without our tags counts toward its set's size, and is named") {
  Estate site;
  site.Create(GENERATE(EACH_SET_FORM), 2);
  const ScaleSetWorld::Set& set = site.cloud.sets.all().begin()->second;
  const std::string foreign = site.cloud.Plant({}, set.offer);
  site.cloud.sets.Attach(set.id, foreign);
  site.users.Resize("c", 2);
  site.RunFor(absl::Hours(1));
  CHECK(site.InService() == 3);
  CHECK_CONTAINS(site.Message(), foreign);
  site.cloud.sets.Detach(set.id, foreign);
  site.Settle();
  CHECK(site.InService() == 4);
}

TEST_CASE("No node of a slow batch is given up on while others still join") {
  Estate site;
  // Boots take from 20 to 60 minutes, and the timeout is 30.
  site.cloud.boot_time = absl::Minutes(40);
  site.Create(GENERATE(v1::INSTANCES, v1::INSTANCE_POOL), 16);
  CHECK(site.host.events["BootFailed"] == 0);
}

TEST_CASE("A lost database costs no node and no job, and opens no enrolment") {
  const v1::Form form = GENERATE(EACH_FORM);
  CAPTURE(form);
  Estate site;
  site.Create(form, 3);
  const uint32_t job = site.RunJob(2, absl::Hours(1));
  site.LoseDatabase();
  site.CutOffAgents();
  site.host.Start();
  site.RunFor(absl::Minutes(30));
  site.faults = {};
  site.Settle();
  CHECK(site.Completed(job));
  CHECK(site.cloud.records().size() == 3);
  CHECK(site.InService() == 3);
}

TEST_CASE("A dead node that a lost database leaves in Slurm gives way to the next at its address") {
  Estate site;
  site.Create(GENERATE(EACH_FORM), 2);
  site.LoseDatabase();
  site.cloud.End(site.cloud.Live()[0]);
  site.RunFor(absl::Seconds(10));
  site.host.Start();
  site.Settle();
  CHECK(site.InService() == 2);
  CHECK(site.slurm.nodes().size() == 2);
  CHECK(site.cloud.records().size() == 3);
}

TEST_CASE("Nodes keep their names and open no enrolment when Slurm is lost with the database") {
  Estate site;
  site.Create(GENERATE(EACH_FORM), 2);
  site.RunJob(2, absl::Seconds(5));
  site.Settle();
  const std::vector<SlurmNode> before = site.slurm.ListNodes();
  site.LoseDatabase();
  for (const SlurmNode& node : before) REQUIRE(site.DeleteByHand(node.name));
  site.CutOffAgents();
  site.host.Start();
  site.RunFor(absl::Hours(1));
  site.faults = {};
  site.Settle();
  CHECK(site.cloud.records().size() == 2);
  for (const SlurmNode& node : before) CHECK(site.slurm.Find(node.name) != nullptr);
}

TEST_CASE("A cluster without instances leaves nothing behind after the loss of the database") {
  Estate site;
  site.cloud.faults.capacity["a"] = 0;
  site.users.Create(site.Cluster(GENERATE(EACH_FORM), 2));
  site.RunFor(absl::Seconds(20));
  site.SetPause(v1::Controller::TERMINATIONS);
  site.users.Delete("c");
  site.RunFor(absl::Seconds(5));
  site.LoseDatabase();
  site.host.Start();
  site.SetPause(v1::Controller::RUNNING);
  site.Settle();
  CHECK(site.cloud.groups().empty());
  CHECK(site.cloud.sets.templates().empty());
}

}  // namespace
}  // namespace mgmt::simulation
