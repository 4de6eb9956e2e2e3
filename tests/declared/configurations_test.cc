#include "absl/strings/str_join.h"
#include "tests/declared/commands.h"

namespace mgmt {
namespace {

constexpr char kConfigurations[] = R"(x-place: &place
  shape: BM.GPU.H100.8
  availability_domain: Uocm:PHX-AD-1
  private_subnet_id: ocid1.subnet.oc1.phx.a
  image_id: ocid1.image.oc1.phx.a
  target_compartment_id: ocid1.compartment.oc1..a
queues:
- name: main
  instance_types:
  - {<<: *place, name: h100, private_subnet: 10.0.0.0/16}
  - {<<: *place, name: a100, shape: BM.GPU4.8}
- name: burst
  instance_types:
  - {<<: *place, name: spare, permanent: false, stand_alone: true, hostname_convention: od, warm_nodes: 0,
     fallback: [{fault_domain: FAULT-DOMAIN-1}]}
login: [{<<: *place, name: door}]
)";

struct ConfiguredDesk : Desk {
  ConfiguredDesk() { Apply(kConfigurations); }

  nlohmann::ordered_json Get(const std::string& name) const {
    return Data({"configurations", "get", "--name", name});
  }
};

Desk::Words Update(const std::string& name, const std::string& fields) {
  return {"configurations", "update", "--name", name, "--fields", fields};
}

TEST_CASE("configurations list has oci-hpc's keys in its order, and filters") {
  const ConfiguredDesk desk;
  const auto listed = desk.Data({"configurations", "list", "--role", "compute"});
  CHECK(listed.size() == 1);
  const auto& types = listed.at("queues").at(0).at("instance_types");
  std::vector<std::string> keys;
  for (const auto& item : types.at(0).items()) keys.push_back(item.key());
  CHECK(absl::StrJoin(keys, " ") ==
        "name role default shape change_hostname hostname_convention permanent rdma_enabled "
        "stand_alone max_number_nodes max_cluster_size max_cluster_count region "
        "availability_domain private_subnet private_subnet_id image_id target_compartment_id "
        "boot_volume_size use_marketplace_image use_compute_agent instance_pool_ocpus "
        "instance_pool_memory instance_pool_custom_memory marketplace_listing hyperthreading "
        "preemptible");
  CHECK((types[0]["default"] == true && types[1]["default"] == false));
  CHECK(types[0]["instance_pool_ocpus"].is_null());
  CHECK(desk.Out({"configurations", "list", "--partition", "none", "--format", "json"}) ==
        "{\n    \"queues\": []\n}\n");
  const std::string table = desk.Out({"configurations", "list", "--shape", "BM.GPU4.8"});
  CHECK_CONTAINS(table, "private_subnet_cidr");
  CHECK((absl::StrContains(table, "a100") && !absl::StrContains(table, "h100")));
  CHECK(desk.Get("h100").at("private_subnet_cidr") == "10.0.0.0/16");
  CHECK_CONTAINS(desk.Err({"configurations", "get", "--name", "h10"}), "did you mean h100?");
}

TEST_CASE("What configurations list writes can be imported, and existing names are skipped") {
  const ConfiguredDesk desk;
  const std::string path = desk.daemon.dir / "listed";
  const std::string format = GENERATE("json", "yaml");
  CHECK(desk.Out({"configurations", "list", "--format", format, "--output_file", path}).empty());
  const Desk other;
  other.Apply("queues: [{name: own, instance_types: [{name: a100, shape: BM.GPU3.8}]}]");
  CHECK_CONTAINS(other.Out({"configurations", "create", "from-file", "--file", path}),
                 "stay as they are: a100");
  for (const std::string name : {"spare", "door"}) {
    CHECK(other.Data({"configurations", "get", "--name", name}) == desk.Get(name));
  }
  const auto own = other.Data({"configurations", "get", "--name", "a100"});
  CHECK((own.at("shape") == "BM.GPU3.8" && own.at("default_partition") == true));
  CHECK_CONTAINS(other.Err({"configurations", "create", "from-file", "--file",
                            other.File("login:\n- {name: good, shape: BM.GPU3.8}\n- {name: bad}")}),
                 "file.yaml:3: shape: is required");
}

TEST_CASE("configurations update takes stored names, and refuses the rest without a change") {
  const ConfiguredDesk desk;
  desk.Out(Update("h100",
                  "default_partition=true,partition=big,private_subnet_cidr=None,"
                  "boot_volume_size=512,hyperthreading=False,bios.iommu=no"));
  const auto fields = desk.Get("h100");
  CHECK((fields.at("partition") == "big" && fields.at("default_partition") == true));
  CHECK((fields.at("boot_volume_size") == 512 && fields.at("hyperthreading") == false));
  CHECK(fields.at("private_subnet_cidr").is_null());
  CHECK(fields.at("bios").at("iommu") == false);
  CHECK(desk.Get("a100").at("default_partition") == false);

  const std::pair<const char*, const char*> mistakes[] = {
      {"region=us-phoenix-1,shpe=x", "shpe: unknown key; did you mean shape?"},
      {"default_partiton=1", "did you mean default_partition?"},
      {"boot_volume_size=big", "boot_volume_size: expected a whole number"},
      {"boot_volume_size=1", "mgmt: instance type h100: boot_volume_size: must be from 50"},
      {"partition=a b", "queue a b: name: \"a b\" is not a name"},
      {"shape", "is not key=value"},
      {"region=a,region=b", "region: is given twice"},
      {"name=x", "name: cannot change"},
      {"fallback=x", "only a file can set"}};
  for (const auto& [text, cause] : mistakes) CHECK_CONTAINS(desk.Err(Update("h100", text)), cause);
  CHECK_CONTAINS(desk.Err(Update("h10", "region=")), "did you mean h100?");
}

TEST_CASE("A copy of an on-demand type gets nodes of its own") {
  const ConfiguredDesk desk;
  const Desk::Words copy = {"configurations", "create", "from-existing", "--configuration",
                            "spare",          "--name", "spare_2"};
  desk.Out(copy);
  const auto fields = desk.Get("spare_2");
  CHECK((fields.at("partition") == "burst" && fields.at("hostname_convention") == "spare-2"));
  CHECK(fields.at("fallback") == desk.Get("spare").at("fallback"));
  CHECK_CONTAINS(desk.Err(copy), "spare_2 exists");
}

TEST_CASE("A configuration is deleted unless a cluster uses it, and takes an empty queue along") {
  const ConfiguredDesk desk;
  CHECK_CONTAINS(desk.Apply("clusters: [{name: train, instance_type: h100, size: 1}]"),
                 "there is no capacity preview");
  CHECK_CONTAINS(desk.Err({"configurations", "delete", "--configuration", "h100"}),
                 "in use by these clusters: train");
  CHECK_CONTAINS(desk.Out({"configurations", "delete", "--configuration", "spare", "--dry-run"}),
                 "remove queue burst");
  CHECK(desk.Data({"export"}).at("queues").size() == 2);
  desk.Out({"configurations", "delete", "--configuration", "spare"});
  CHECK(desk.Data({"export"}).at("queues").size() == 1);
}

}  // namespace
}  // namespace mgmt
