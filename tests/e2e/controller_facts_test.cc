// What the daemon knows from its own host and credentials.
#include "base/processor.h"
#include "tests/fixture/permanent_site.h"

namespace mgmt::testing::permanent {
namespace {

TEST_CASE("Before any launch, a note names the types whose agent is missing", "[clusters]") {
  const Sandbox box({.cluster = SiteText(), .flags = {"--no-slurm", "--fabrics=1"}});
  const bool on_arm = OwnProcessor() == kArmProcessor;
  const std::string foreign = on_arm ? "plain" : "gb";
  const std::string native = on_arm ? "gb" : "plain";
  CHECK_CONTAINS(Do(box, "plan -f " + box.Write("site.yaml", SiteText())),
                 on_arm ? "/mgmt-agent-x86_64" : "/mgmt-agent-aarch64");
  const std::string create = "clusters create --cluster c --count 1 --dry-run --instancetype ";
  CHECK_CONTAINS(Do(box, create + foreign),
                 "nodes of " + foreign + " would be paid for and never join");
  CHECK(!absl::StrContains(Do(box, create + native), "never join"));
}

TEST_CASE("Nodes and status have the tenancy of the credentials", "[clusters]") {
  const Sandbox box({.cluster = SiteText(), .flags = {"--no-slurm"}});
  const std::string tenancy = "ocid1.tenancy.oc1..aaaaaaaaemulatedtenancy";
  Do(box, "clusters create --cluster c --count 1 --instancetype plain --names a");
  CHECK(Column(NodesOf(box, "c"), "tenancy_id") == Words{tenancy});
  CHECK_CONTAINS(Do(box, "status"), "Tenancy " + tenancy);
  CHECK_CONTAINS(Do(box, "nodes reboot --dry-run --fields tenancy_id=" + tenancy), " a");
}

}  // namespace
}  // namespace mgmt::testing::permanent
