#include "daemon/nodes/selector.h"

#include "tests/nodes/site.h"

namespace mgmt::nodes_test {
namespace {

// Each chosen machine with its node, or the error.
std::string Selected(const Site& site, const std::string& selector) {
  const auto machines = SelectNodes(Parsed<v1::NodeSelector>(selector), site.view, /*tenancy=*/"");
  if (!machines.ok()) {
    CHECK(absl::IsInvalidArgument(machines.status()));
    return std::string(machines.status().message());
  }
  std::string text;
  for (const v1::Machine* machine : *machines) {
    absl::StrAppend(&text, text.empty() ? "" : " ", machine->spec().node(), "/",
                    machine->meta().name());
  }
  return text;
}

TEST_CASE("A selection has each machine once, in natural order") {
  Site site;
  site.Change("GPU-1", "spec {alternate_name: 'tray-1'}");
  const std::string id = site.view.CurrentMachine("GPU-10")->status().instance_id();
  CHECK(Selected(site, "nodes: '" + id + ",S2,GPU-2,10.0.0.2,tray-1'") ==
        "GPU-1/m3 GPU-2/m2 GPU-10/m1");
  CHECK(Selected(site, "fields: 'role=compute,rail_id=r1'") == "GPU-2/m2 GPU-10/m1");
}

TEST_CASE("A selector that is misspelt, empty or matched only in part selects nothing") {
  const Site site;
  const std::pair<std::string, std::string> cases[] = {
      {"nodes: 'GPU-[1-4]'", "no node matches GPU-[3-4]"},
      {"nodes: 'gpu-10'", "did you mean GPU-10?"},
      {"nodes: ','", "empty"},
      {"nodes: 'GPU-[1'", "bad hostlist"},
      {"fields: 'role=compute,clustr_name=train'", "did you mean cluster_name?"},
      {"fields: 'cluster_name=trian'", "no node has cluster_name=trian; did you mean train?"},
      {"fields: 'role=login,cluster_name=train'", "together"},
      {"fields: 'rail_id='", "has no value"},
      {"fields: ','", "expected key=value"},
      {"", "exactly one"},
      {"nodes: 'GPU-1' fields: 'role=compute'", "exactly one"},
  };
  for (const auto& [selector, cause] : cases) CHECK_CONTAINS(Selected(site, selector), cause);
}

TEST_CASE("A name stands for its current machine, else for the latest that is ending") {
  Site site;
  site.Change("GPU-1", "spec {end_reason: 'lost'}");
  CHECK(Selected(site, "nodes: 'GPU-1'") == "GPU-1/m3");
  site.Add("GPU-1", "spec {end_reason: 'lost'}");
  site.Add("GPU-1", "status {phase: REFUSED}");
  CHECK(Selected(site, "nodes: 'GPU-1'") == "GPU-1/m6");
  site.Add("GPU-1", "meta {created_at {seconds: 1}}");
  CHECK(Selected(site, "nodes: 'GPU-1'") == "GPU-1/m8");
}

TEST_CASE("A serial never outranks a name, and one that two nodes have is refused") {
  Site site;
  site.Change("GPU-1", "status {facts {serial: 'GPU-2'}}");
  CHECK(Selected(site, "nodes: 'GPU-2'") == "GPU-2/m2");
  site.Change("GPU-1", "status {facts {serial: 'S2'}}");
  CHECK_CONTAINS(Selected(site, "nodes: 'S2'"), "S2 stands for 2 nodes");
}

}  // namespace
}  // namespace mgmt::nodes_test
