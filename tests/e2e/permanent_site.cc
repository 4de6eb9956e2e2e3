#include "tests/e2e/permanent_site.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace mgmt::testing::permanent {
namespace {

Keys Permanent(Keys type, bool stand_alone) {
  type["permanent"] = "true";
  type["stand_alone"] = stand_alone ? "true" : "false";
  type["private_subnet"] = "172.16.32.0/19";
  type["hostname_convention"] = type["name"] + "n";
  type.erase("max_number_nodes");
  return type;
}

}  // namespace

std::string SiteText(Keys plain) {
  const std::vector<Keys> types = {
      Permanent(CpuType("plain", 0, std::move(plain)), true), Permanent(CpuType("pool", 0), false),
      Permanent(GpuType("rdma", 0), true), Permanent(GpuType("network", 0), false),
      Permanent(GpuType("gb", 0, {{"shape", "BM.GPU.GB200.4"}}), false)};
  return absl::StrCat(ClusterText({{"compute", types}, {"burst", {CpuType("od", 2)}}}), "login:\n",
                      "  - {name: front, shape: ", kCpuShape,
                      ", instance_pool_ocpus: 2, rdma_enabled: false, ",
                      "stand_alone: true, availability_domain: '", kDomain1,
                      "', image_id: ", kCpuImage, ", target_compartment_id: ", kCompartment,
                      ", private_subnet_id: ocid1.subnet.oc1.phx.aaaaaaaaexamplepublic}\n");
}

Output Try(const Sandbox& box, const std::string& line) {
  return box.Exec(absl::StrSplit("mgmt " + line, ' '));
}

std::string Do(const Sandbox& box, const std::string& line) {
  const Output output = Try(box, line);
  CAPTURE(line, output.out, output.err);
  REQUIRE(output.exit_code == 0);
  return output.out;
}

Json Query(const Sandbox& box, const std::string& line) {
  return box.Mgmt(absl::StrSplit(line, ' '));
}

void CheckRefused(const Sandbox& box, const std::string& line, const std::string& cause,
                  int exit_code) {
  const Output output = Try(box, line);
  CAPTURE(line, output.out);
  CHECK(output.exit_code == exit_code);
  CHECK_CONTAINS(output.err, cause);
}

Words Column(const Json& objects, const std::string& key) {
  Words values;
  for (const Json& object : objects) values.push_back(object.at(key));
  return values;
}

Json NodesOf(const Sandbox& box, const std::string& cluster) {
  return Query(box, "nodes list --columns ALL --sort hostname --cluster " + cluster);
}

Json CloudResources(const Sandbox& box) {
  return Json::parse(Must(RunChecked(box.Tool("resources"))));
}

void CheckNothingIsLeft(const Sandbox& box) {
  CHECK(box.LiveInstances() == Json::array());
  CHECK(Query(box, "clusters list --long") == Json::array());
  CHECK(Do(box, "diff") == "No differences.\n");
  const Json resources = CloudResources(box);
  for (const char* kind : {"instanceConfigurations", "instancePools", "clusterNetworks",
                           "gpuMemoryClusters", "computeClusters", "dnsRecords"}) {
    CAPTURE(kind);
    CHECK(resources.at(kind) == Json::array());
  }
  Json chosen_by_the_cloud = Json::array();
  for (const Json& call : box.Calls()) {
    if (!call.value("victims", Json()).empty()) chosen_by_the_cloud.push_back(call);
  }
  CHECK(chosen_by_the_cloud == Json::array());
}

}  // namespace mgmt::testing::permanent
