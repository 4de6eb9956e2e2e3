#include "client/adopt/slurm_files.h"
#include "tests/support/testing.h"

namespace mgmt::client {
namespace {

v1::AdoptionPlan StackPlan() {
  v1::AdoptionPlan plan;
  plan.add_partitions("compute");
  plan.add_nodesets("default");
  plan.add_node_prefixes("GPU-OD");
  plan.set_managed_dir("/etc/slurm/mgmt");
  return plan;
}

TEST_CASE("Adoption turns off only the lines that mgmtd replaces, and gives them back unchanged") {
  const std::string end = GENERATE("\n", "\r\n", "  # note\n");
  std::string conf;
  for (const char* line :
       {"ClusterName=hpc", "resumeprogram=/etc/slurm/resume.sh", "Nodeset=default Feature=default",
        "NodeName=GPU-OD-[1-100] State=CLOUD \\", "  Feature=on-demand", "NodeName=GPU-ODD-[1-2]",
        "PartitionName=compute Nodes=default Default=YES Topology=tree",
        "PartitionName=default-healthcheck Nodes=default PriorityTier=0",
        "#PartitionName=compute"}) {
    conf += line + end;
  }
  const ConfEdit edit = HandOver(conf, StackPlan(), false);
  CHECK(edit.turned_off.size() == 5);
  CHECK(edit.lost.empty());
  CHECK(edit.text.find("\n#mgmt-adopt:   Feature=on-demand") != std::string::npos);
  CHECK(edit.text.find("\nNodeName=GPU-ODD") != std::string::npos);
  CHECK(edit.text.find("\nPartitionName=default-healthcheck") != std::string::npos);
  CHECK(edit.text.ends_with("\nInclude mgmt.conf\n"));
  CHECK(HandOver(edit.text, StackPlan(), false).text == edit.text);
  CHECK(HandBack(edit.text) == conf);
}

TEST_CASE("Adoption names the partition settings that would be lost") {
  const ConfEdit edit =
      HandOver("PartitionName=compute Nodes=default AllowGroups=ml", StackPlan(), false);
  CHECK(edit.lost == std::vector<std::string>{"AllowGroups=ml of partition compute"});
}

TEST_CASE("Adoption can leave the health program on") {
  const std::string conf = "HealthCheckProgram=/etc/slurm/prolog.d/healthchecks.sh\n";
  CHECK(HandOver(conf, StackPlan(), true).turned_off.empty());
  CHECK(HandOver(conf, StackPlan(), false).turned_off.size() == 1);
}

}  // namespace
}  // namespace mgmt::client
