#include <algorithm>
#include <random>

#include "tests/declared/commands.h"

namespace mgmt {
namespace {

using Tree = nlohmann::ordered_json;

// Valid files, whose texts a careless writer of YAML would turn into something else.
class RandomFile {
 public:
  explicit RandomFile(int seed) : random_(seed) {
    std::ranges::shuffle(names_, random_);
    std::ranges::shuffle(hosts_, random_);
  }

  Tree Make() {
    Tree file = {{"queues", Tree::array()}, {"login", Tree::array()}};
    for (int queues = 1 + Below(3); queues > 0; --queues) {
      Tree queue = {{"name", Take(names_)}};
      Maybe(queue, "default", false);
      Maybe(queue, "idle_seconds", Below(2));
      for (int types = 1 + Below(2); types > 0; --types)
        queue["instance_types"].push_back(Type(false));
      file["queues"].push_back(queue);
    }
    if (Below(2)) file["login"].push_back(Type(true));
    file["clusters"] = clusters_;
    Maybe(file, "topology", OneOf({"tree", "block", "none"}));
    Tree dns = {{"zone_id", "ocid1.dns-zone.oc1.phx.a"},
                {"domain", OneOf({"1.5", "No", "HPC.local."})}};
    Maybe(dns, "ttl", 1);
    Maybe(dns, "aliases", Tree::array({{{"name", "007"}, {"node", "null"}}}));
    Maybe(file, "dns", dns);
    return file;
  }

 private:
  int Below(int limit) { return static_cast<int>(random_() % limit); }
  std::string OneOf(const std::vector<std::string>& texts) {
    return texts[random_() % texts.size()];
  }
  void Maybe(Tree& map, const char* key, const Tree& value) {
    if (Below(2)) map[key] = value;
  }
  static std::string Take(std::vector<std::string>& texts) {
    const std::string text = texts.back();
    texts.pop_back();
    return text;
  }

  Tree Type(bool login) {
    const bool on_demand = !login && Below(3) == 0;
    const std::string shape =
        on_demand ? "BM.GPU.H100.8" : OneOf({"BM.GPU.H100.8", "BM.GPU.GB200.4"});
    Tree type = {{"name", Take(names_)},
                 {"shape", shape},
                 {"permanent", !on_demand},
                 {"stand_alone", on_demand || Below(2) == 1},
                 {"hostname_convention", Take(hosts_)},
                 {"availability_domain", OneOf({"Uocm:PHX-AD-1", "12:30-AD-1"})},
                 {"target_compartment_id", "ocid1.compartment.oc1..a"},
                 {"private_subnet_id", "ocid1.subnet.oc1.phx.a"},
                 {"image_id", "ocid1.image.oc1.phx.a"},
                 {"use_marketplace_image", false}};
    for (const char* key : {"rdma_enabled", "change_hostname", "hyperthreading", "default"}) {
      Maybe(type, key, Below(2) == 1);
    }
    for (const char* key : {"role", "marketplace_listing"}) {
      Maybe(type, key, OneOf({"-", "---", "...", ".inf", "-0", "NULL", "_"}));
    }
    Maybe(type, "instance_pool_memory", 0);
    Maybe(type, "private_subnet", "10.0.0.0/8");
    if (login) Maybe(type, "public_ip", false);
    if (shape == "BM.GPU.H100.8")
      Maybe(type, "bios", Below(2) ? Tree::object() : Tree{{"iommu", false}});
    if (Below(2)) {
      type["fault_domain"] = "FAULT-DOMAIN-2";
      type["fallback"].push_back({{"fault_domain", ""}});
    }
    if (!on_demand && Below(4) > 0) AddCluster(type, login);
    return type;
  }

  void AddCluster(const Tree& type, bool login) {
    Tree cluster = {{"name", Take(cluster_names_)}, {"instance_type", type["name"]}};
    if (!login && type["shape"] == "BM.GPU.GB200.4") {
      for (int racks = 1 + Below(2); racks > 0; --racks) {
        Tree rack = {
            {"fabric", absl::StrCat("ocid1.computegpumemoryfabric.oc1.phx.", ++fabrics_, "alike")},
            {"size", Below(3)}};
        Maybe(rack, "grow_to", 18);
        Maybe(rack, "name", absl::StrCat(fabrics_, ".0"));
        cluster["racks"].push_back(rack);
      }
    } else {
      cluster["size"] = Below(3);
      if (!login) Maybe(cluster, "grow_to", 5);
      if (type["stand_alone"] == true && cluster["size"] > 0)
        cluster["names"].push_back(Take(hosts_));
    }
    clusters_.push_back(cluster);
  }

  std::mt19937 random_;
  std::vector<std::string> names_ = {"null", "true",       "1e3",   "010", "0x1F", "no",
                                     "1.0",  "2031-01-02", "1_000", "y",   "0",    "a.b"};
  std::vector<std::string> cluster_names_ = {"Null", "007", "off", "1e9", "0b1", "N", "1_0"};
  std::vector<std::string> hosts_ = {"Yes", "n",    "ON",  "Off", "False", "nan", "inf",
                                     "e1",  "None", "a-1", "x",   "b--c",  "Z9",  "o"};
  Tree clusters_ = Tree::array();
  int fabrics_ = 0;
};

void CheckExportIsNoChange(const Desk& desk) {
  for (const char* format : {"yaml", "json"}) {
    const std::string exported = desk.Out({"export", "--format", format});
    CAPTURE(exported);
    CHECK(desk.Data({"plan", "-f", desk.File(exported)}).at("changes").empty());
  }
}

TEST_CASE("Whatever was applied, its export applies as no change and makes the same elsewhere") {
  const int seed = GENERATE(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12);
  Tree file = RandomFile(seed).Make();
  CAPTURE(seed, file.dump());
  const Desk desk;
  desk.Apply(file.dump());
  CheckExportIsNoChange(desk);
  CHECK(desk.Data({"plan", "-f", desk.File(file.dump())}).at("changes").empty());

  // One section alone, in another order and longer.
  Tree& queues = file["queues"];
  std::reverse(queues.begin(), queues.end());
  queues[0]["instance_types"].push_back({{"name", "late"}, {"shape", "BM.GPU4.8"}});
  desk.Apply(Tree{{"queues", queues}}.dump());
  CheckExportIsNoChange(desk);

  const Desk other;
  other.Apply(desk.Out({"export"}));
  CHECK(other.Data({"export"}) == desk.Data({"export"}));
}

TEST_CASE("An export has every section, so that it also undoes what was added since") {
  const Desk desk;
  const std::string empty = desk.Out({"export"});
  CHECK(empty == "queues: []\nlogin: []\nclusters: []\ndns: {}\ntopology: tree\n");
  desk.Apply(
      "{login: [{name: a, shape: BM.GPU4.8}], topology: none, dns: {domain: a, zone_id: "
      "ocid1.dns-zone.oc1.phx.a}}");
  CHECK(desk.Out({"export"}) != empty);
  desk.Apply(empty);
  CHECK(desk.Out({"export"}) == empty);
}

}  // namespace
}  // namespace mgmt
