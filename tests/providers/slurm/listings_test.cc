// The two ways to list nodes, on real Slurm.
#include "providers/slurm/listings.h"

#include "tests/private_slurm/models.h"
#include "tests/private_slurm/private_slurm.h"

namespace mgmt::slurm {
namespace {

using testing::Must;

v1::SlurmSettings SettingsOf(const PrivateSlurm& slurm) {
  v1::SlurmSettings settings;
  settings.set_conf(slurm.dir / "slurm.conf");
  return settings;
}

TEST_CASE("scontrol and sinfo give the same nodes, and scontrol serves only fragmented states") {
  PrivateSlurm slurm("SelectTypeParameters=CR_CPU\nPartitionName=secret Nodes=ALL Hidden=YES");
  slurm.node_ports = false;
  slurm.ReplaceProvider();
  SlurmModel model = CloudModel(2000);
  model.partitions[0].on_demand[0].hardware.set_cores_per_socket(2);
  slurm.Configure(model);
  slurm.Submit("true");
  REQUIRE(slurm.Reaches("n-1", SlurmNode::Power::kPoweringUp));
  slurm.Act(UpdateNodes::Action::kRetire, {"n-1"}, "old [a@b] Comment=c");
  slurm.Client({"scontrol", "update", "NodeName=n-2", "State=DOWN", "Reason=mine", "Comment=a b",
                "Extra=c [d@e]"});
  const Commands commands(SettingsOf(slurm));
  Must(ListNodes(commands));
  CHECK(!commands.prefers_scontrol);

  std::vector<std::string> odd;
  for (int i = 3; i < 2000; i += 2) odd.push_back(absl::StrCat("n-", i));
  slurm.Act(UpdateNodes::Action::kFence, odd);
  const std::vector<SlurmNode> nodes = Must(ListNodes(commands));
  CHECK(commands.prefers_scontrol);
  REQUIRE(nodes.size() == 2000);
  CHECK(nodes[0].reason == "mgmt: old [a@b] Comment=c");
  CHECK((Must(ListNodesByScontrol(commands)) == nodes));
}

TEST_CASE("No text in scontrol's listing passes for a field or a node") {
  PrivateSlurm slurm;
  slurm.Configure(CloudModel(2));
  const Commands commands(SettingsOf(slurm));
  const auto update = [&](const std::string& key, const std::string& text) {
    std::vector<std::string> argv = {"scontrol", "update", "NodeName=n-1", key + text};
    if (key == "AvailableFeatures=") argv.push_back("ActiveFeatures=" + text);
    slurm.Client(argv);
  };
  for (const std::string key : {"Comment=", "Extra=", "AvailableFeatures=", "Reason="}) {
    if (key == "Reason=") slurm.Act(UpdateNodes::Action::kFence, {"n-1"});
    for (const std::string text : {"a State=DOWN", "a Reason=mgmt: b [root@2020-01-01T00:00:00]",
                                   "a\nb", "a\nNodeName=n-2 State=DOWN",
                                   "a\nNodeName=evil State=DOWN", "a State=DOWN\nNodeName=evil"}) {
      CAPTURE(key, text);
      update(key, text);
      CHECK((Must(ListNodesByScontrol(commands)) == Must(ListNodesBySinfo(commands))));
    }
    update(key, "plain");
  }
}

}  // namespace
}  // namespace mgmt::slurm
