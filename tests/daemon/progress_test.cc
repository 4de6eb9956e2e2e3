#include "daemon/clusters/progress.h"

#include "tests/support/testing.h"

namespace mgmt::clusters {
namespace {

TEST_CASE(
    "A wait lasts until Slurm's topology has the nodes, unless nothing will give them to it") {
  Snapshot snapshot;
  View& view = snapshot.view;
  v1::PermanentCluster cluster;
  cluster.mutable_meta()->set_name("c");
  cluster.mutable_spec()->set_size(1);
  cluster.mutable_blueprint()->set_queue("q");
  view.Apply({"c", std::optional(cluster)});
  v1::Machine machine;
  machine.mutable_meta()->set_name("m");
  machine.mutable_spec()->set_node("n-1");
  machine.mutable_spec()->set_cluster("c");
  machine.mutable_status()->set_phase(v1::Machine::READY);
  machine.mutable_status()->mutable_joined_at();
  view.Apply({"m", std::optional(machine)});
  v1::Controller controller;
  controller.mutable_spec()->set_slurm_generation(1);
  const auto is_done = [&] {
    view.Apply({kControllerName, std::optional(controller)});
    return ProgressOf({}, snapshot).done();
  };
  CHECK(!is_done());

  SECTION("placed") { controller.mutable_status()->set_placement(view.placement()); }
  SECTION("Slurm fails") { controller.mutable_status()->set_slurm_error("it is down"); }
  SECTION("paused") { controller.mutable_spec()->set_pause(v1::Controller::ALL); }
  SECTION("no Slurm") { view.has_slurm = false; }
  CHECK(is_done());
}

}  // namespace
}  // namespace mgmt::clusters
