#include <algorithm>

#include "tests/daemon/config/fixture.h"

namespace mgmt::config {
namespace {

// Text that is appended to it starts on line 17.
constexpr char kSiteTypes[] = R"(x-place: &place
  availability_domain: Uocm:PHX-AD-1
  private_subnet_id: ocid1.subnet.oc1.phx.a
  image_id: ocid1.image.oc1.phx.a
  target_compartment_id: ocid1.compartment.oc1..a
  shape: BM.GPU.H100.8
queues:
- name: main
  instance_types:
  - {<<: *place, name: net, hostname_convention: GPU, private_subnet: 10.0.0.0/16}
  - {<<: *place, name: pool, rdma_enabled: false}
  - {<<: *place, name: group, stand_alone: true}
  - {<<: *place, name: plain, stand_alone: true, rdma_enabled: false}
  - {<<: *place, name: gb, shape: BM.GPU.GB200.4}
  - {<<: *place, name: burst, permanent: false, stand_alone: true, hostname_convention: od}
login: [{<<: *place, name: door}, {name: vague, shape: BM.GPU.H100.8}]
)";

std::string FabricId(const std::string& end) {
  return "ocid1.computegpumemoryfabric.oc1.phx." + end;
}

// Stores what it accepts, and counts its questions to the cloud.
class Site {
 public:
  Site() { Apply(kSiteTypes); }

  void AddFabric(const std::string& end, int free_hosts, bool unused = true) {
    v1::Fabric& fabric = fabrics.emplace_back();
    fabric.set_id(FabricId(end));
    fabric.set_hosts(18);
    fabric.set_free_hosts(free_hosts);
    fabric.set_unused(unused);
  }

  absl::StatusOr<Declared> Read(const std::string& text) {
    return ReadClusterFile("c.yaml", text, Cloud(), Kept());
  }
  std::string Error(const std::string& text) { return std::string(Read(text).status().message()); }

  Declared Apply(const std::string& text) {
    const Declared file = testing::Must(Read(text));
    if (file.has_queues) queues = file.queues;
    std::erase_if(types, [&](const v1::InstanceType& type) {
      return type.queue().empty() ? file.has_login : file.has_queues;
    });
    types.insert(types.end(), file.types.begin(), file.types.end());
    clusters = file.clusters;
    return file;
  }

  absl::StatusOr<Declared> Edit(const std::function<void(v1::ClusterFile&)>& change) {
    v1::ClusterFile file = FileOf(Kept());
    change(file);
    return CheckEditedFile(file, Cloud(), Kept());
  }

  // Such as "a_aaaaa:18 a_bbbbb:2".
  std::string RacksOf(size_t cluster) const {
    std::string text;
    for (const v1::RackSpec& rack : clusters.at(cluster).spec().racks()) {
      absl::StrAppend(&text, text.empty() ? "" : " ", rack.name(), ":", rack.size());
    }
    return text;
  }

  std::vector<v1::Queue> queues;
  std::vector<v1::InstanceType> types;
  std::vector<v1::PermanentCluster> clusters;
  std::vector<v1::Fabric> fabrics;
  absl::Status fabrics_error;
  RackUses uses;
  int questions = 0;

 private:
  Stored Kept() const {
    Stored stored;
    for (const v1::Queue& queue : queues) stored.queues.push_back(&queue);
    for (const v1::InstanceType& type : types) stored.types.push_back(&type);
    for (const v1::PermanentCluster& cluster : clusters) stored.clusters.push_back(&cluster);
    stored.rack_uses = [this](const std::string&) { return uses; };
    return stored;
  }

  Lookups Cloud() {
    return {[this](const v1::Offer& offer) {
              ++questions;
              return DescribeKnownShape(offer);
            },
            [this](const Listing& listing) -> absl::StatusOr<std::string> {
              ++questions;
              if (!listing.name.ends_with("OL8"))
                return absl::InvalidArgumentError("no such listing");
              return "image of " + listing.name;
            },
            [this](const v1::Offer&) -> absl::StatusOr<std::vector<v1::Fabric>> {
              ++questions;
              if (!fabrics_error.ok()) return fabrics_error;
              return fabrics;
            }};
  }
};

TEST_CASE("A cluster's form and blueprint follow from its type") {
  Site site;
  site.AddFabric("aaaaa", 18);
  const std::vector<v1::PermanentCluster> clusters = site.Apply(R"(clusters:
- {name: a, instance_type: plain, size: 2, names: [one]}
- {name: b, instance_type: group, size: 0}
- {name: c, instance_type: pool, size: 1, grow_to: 4}
- {name: d, instance_type: net, size: 1}
- {name: e, instance_type: gb, size: 1}
- {name: f, instance_type: door, size: 1, names: [door]})")
                                                         .clusters;
  std::vector<v1::Form> forms;
  for (const v1::PermanentCluster& cluster : clusters) {
    forms.push_back(cluster.blueprint().form());
    CHECK(cluster.blueprint().offer().cluster() == cluster.meta().name());
    CHECK(cluster.blueprint().offer().public_address() == (cluster.meta().name() == "f"));
    CHECK(cluster.blueprint().hardware().gpus() > 0);
  }
  REQUIRE(forms == std::vector{v1::INSTANCES, v1::COMPUTE_CLUSTER, v1::INSTANCE_POOL,
                               v1::CLUSTER_NETWORK, v1::MEMORY_CLUSTERS, v1::INSTANCES});
  CHECK(clusters[0].blueprint().hostname_convention() == "a");
  CHECK(clusters[3].blueprint().hostname_convention() == "GPU");
  CHECK(clusters[3].blueprint().subnet_range() == "10.0.0.0/16");
  CHECK(clusters[3].blueprint().queue() == "main");
  CHECK(clusters[5].blueprint().queue().empty());
  CHECK(!clusters[5].blueprint().offer().rdma());
}

TEST_CASE("A file without clusters keeps the stored ones, which follow their types") {
  Site site;
  site.Apply(
      "clusters: [{name: a, instance_type: net, size: 3}, {name: b, instance_type: door, size: "
      "1}]");
  const Declared file =
      site.Apply(Replaced(Replaced(kSiteTypes, "name: net,",
                                   "name: net, bios: {iommu: no, numa_nodes_per_socket: NPS2},"),
                          "name: door", "name: door, public_ip: false"));
  REQUIRE(file.clusters.size() == 2);
  CHECK(file.clusters[0].spec().size() == 3);
  CHECK(file.clusters[0].blueprint().offer().bios().ShortDebugString() ==
        R"(numa_nodes_per_socket: "NPS2" iommu: false)");
  CHECK(!file.clusters[1].blueprint().offer().public_address());
  CHECK(site.Error(Replaced(kSiteTypes, "name: net,", "name: net2,")) ==
        "stored cluster a: instance_type: there is no type \"net\"; did you mean net2?");
  CHECK(site.Apply("clusters: []").clusters.empty());
}

TEST_CASE("One mistake in the new sections gives one message, with its line, key and cause") {
  const auto cluster = [](const std::string& keys) { return "clusters:\n- {" + keys + "}\n"; };
  const auto sized = [&](const std::string& type, const std::string& keys) {
    return cluster("name: a, size: 2, instance_type: " + type + ", " + keys);
  };
  const std::string rack = "{fabric: " + FabricId("aaaaa") + ", size: 2}";
  const std::string zone = "dns: {zone_id: ocid1.dns-zone.oc1.phx.a, domain: hpc.local, ";
  const std::pair<std::string, std::string> cases[] = {
      {cluster("name: a, instance_type: net"), "18: size: is required"},
      {cluster("name: a, size: 1"), "18: instance_type: is required"},
      {cluster("name: a, instance_type: net, szie: 1"),
       "18: szie: unknown key; did you mean size?"},
      {cluster("name: a, instance_type: net, size: -1"), "18: size: must be from 0 to 10000"},
      {cluster("name: a, instance_type: net, size: 10001"), "18: size: must be from 0 to 10000"},
      {sized("net", "") + "- {name: b, instance_type: net, size: 1, grow_to: 9999}",
       "19: grow_to: brings all clusters to 10001 nodes, and the limit is 10000"},
      {cluster("name: 'a,b', instance_type: net, size: 1"), "18: name: \"a,b\" is not a name"},
      {cluster("name: a_b, instance_type: pool, size: 1"),
       "18: name: starts the names of its nodes"},
      {cluster("name: OD, instance_type: pool, size: 1"),
       "18: name: starts the names of its nodes"},
      {sized("net", "") + "- {name: A, instance_type: net, size: 1}", "19: name: duplicate name"},
      {sized("pol", ""), "18: instance_type: there is no type \"pol\"; did you mean pool?"},
      {sized("burst", ""), "18: instance_type: burst is on-demand"},
      {sized("net", "grow_to: 2"), "18: grow_to: is 2, and must be above the size"},
      {sized("door", "grow_to: 3"), "18: grow_to: is not for login nodes"},
      {sized("gb", "grow_to: 3"), "18: grow_to: belongs to each"},
      {sized("pool", "names: [x]"), "18: names: needs a type with stand_alone: true"},
      {sized("plain", "names: [x, y, z]"), "18: names: has 3 names, and the size is only 2"},
      {sized("plain", "names: [x_1]"), "18: names: \"x_1\" is not a host name"},
      {sized("plain", "names: ['']"), "18: names: \"\" is not a host name"},
      {sized("plain", "names: [OD-100]"), "18: names: \"OD-100\" is a node of the on-demand type"},
      {sized("plain", "names: [pool]"), "18: names: \"pool\" is a type's name"},
      {sized("plain", "names: [All]"), "18: names: \"All\" is reserved"},
      {sized("plain", "names: [x]") + "- {name: b, instance_type: door, size: 1, names: [X]}",
       "19: names: duplicate node name \"X\"; see line 18"},
      {sized("net", "racks: [" + rack + "]"), "18: racks: is for compute nodes of GB200"},
      {sized("gb", "racks: [{size: 2}]"), "18: fabric: is required"},
      {cluster("name: a, instance_type: gb, size: 3, racks: [" + rack + "]"),
       "18: size: is 3, but the sizes of the racks add up to 2"},
      {sized("gb", "racks: [" + rack + "]") + "- {name: b, instance_type: gb, racks: [" + rack +
           "]}",
       "19: fabric: duplicate fabric"},
      {"topology: trees", "17: topology: \"trees\" is not one of tree, block, none"},
      {"dns: {domain: hpc.local}", "17: zone_id: is required"},
      {Replaced(zone, "hpc.local", "hpc..local") + "}", "17: domain: \"hpc..local\" is not"},
      {zone + "ttl: 0}", "17: ttl: must be from 1"},
      {zone + "aliases: [{name: x}]}", "17: node: is required"},
      {zone + "aliases: [{name: x.hpc.local, node: y}]}", "17: name: is a name within the zone"},
      {zone + "aliases: [{name: od-1, node: y}]}",
       "17: name: \"od-1\" is the name of another node"},
      {zone + "aliases: [{name: x, node: y}, {name: X, node: z}]}", "17: name: duplicate name"},
  };
  Site site;
  for (const auto& [more, expected] : cases) {
    const std::string message = site.Error(kSiteTypes + more);
    CAPTURE(message);
    CHECK_CONTAINS(message, "c.yaml:" + expected);
    CHECK(std::ranges::count(message, '\n') == 0);
  }
  CHECK(site.Error(sized("plain", "names: [od-101, od-01]") +
                   "- {name: b_1, instance_type: net, size: 9998}")
            .empty());
  CHECK_CONTAINS(site.Error(Replaced(kSiteTypes, "name: net,",
                                     "name: net, bios: {percentage_of_cores_enabled: 30},")),
                 "c.yaml:10: percentage_of_cores_enabled: \"30\" is not one of 25, 50, 75, 100");
}

TEST_CASE("A type needs its launch keys only once a cluster uses it") {
  Site site;
  const std::string message = site.Error("clusters: [{name: a, instance_type: vague, size: 1}]");
  for (const std::string key :
       {"availability_domain", "image_id", "private_subnet_id", "target_compartment_id"}) {
    CHECK_CONTAINS(message,
                   "stored login type vague: " + key + ": is required for a cluster's type");
  }
}

TEST_CASE("Keys that do nothing for a permanent type are noted") {
  const Declared file = Site().Apply(Replaced(
      kSiteTypes, "name: net,", "name: net, warm_nodes: 1, fallback: [{shape: VM.Nope}],"));
  CHECK(std::ranges::count(file.notes, "fallback does nothing for a permanent type: net") == 1);
  CHECK(std::ranges::count(file.notes, "warm_nodes does nothing for a permanent type: net") == 1);
}

TEST_CASE("dns gets its defaults, an empty one turns it off, and tree is no change") {
  Site site;
  CHECK(site.Apply("dns: {zone_id: ocid1.dns-zone.oc1.phx.a, domain: HPC.local.}")
            .dns.value()
            .ShortDebugString() ==
        R"(zone_id: "ocid1.dns-zone.oc1.phx.a" domain: "hpc.local" ttl: 30)");
  CHECK(site.Apply("dns: {}").dns.value().ByteSizeLong() == 0);
  const Declared tree = site.Apply("dns:\ntopology: tree");
  CHECK((!tree.dns && !tree.topology));
  CHECK(site.Apply("topology: block").topology == "block");
}

TEST_CASE("A GB cluster takes the unused fabrics with most free hosts, and keeps its racks") {
  Site site;
  site.AddFabric("aaaaa", 10);
  site.AddFabric("bbbbb", 18, /*unused=*/false);
  site.AddFabric("ccccc", 17);
  site.AddFabric("ddddd", 16);
  const auto resize = [&](int size) {
    site.Apply(absl::StrCat("clusters: [{name: a, instance_type: gb, size: ", size, "}]"));
    return site.RacksOf(0);
  };
  CHECK(resize(20) == "a_ccccc:17 a_ddddd:3");
  site.AddFabric("eeeee", 18);
  site.questions = 0;
  CHECK(resize(20) == "a_ccccc:17 a_ddddd:3");
  CHECK(resize(19) == "a_ccccc:17 a_ddddd:2");
  CHECK(site.questions == 0);
  CHECK(resize(51) == "a_ccccc:17 a_ddddd:16 a_eeeee:18");
  CHECK(resize(34) == "a_ccccc:16 a_eeeee:18");
  CHECK(site.Error("clusters: [{name: a, instance_type: gb, size: 62}]") ==
        "c.yaml:1: size: is 62, but its racks and the unused fabrics of Uocm:PHX-AD-1 have room "
        "for only 61");
  site.clusters[0].mutable_spec()->mutable_racks(0)->set_size(0);
  CHECK(resize(0).empty());
}

TEST_CASE("A GB cluster gives up unfilled places, then starting, idle and busy nodes") {
  Site site;
  site.AddFabric("aaaaa", 4);
  site.AddFabric("bbbbb", 3);
  const auto file = [](int size) {
    return absl::StrCat("clusters: [{name: a, instance_type: gb, size: ", size, "}]");
  };
  const auto shrink = [&](int size, RackUse first, RackUse second) {
    site.clusters.clear();
    site.Apply(file(7));
    site.uses = {{FabricId("aaaaa"), first}, {FabricId("bbbbb"), second}};
    site.Apply(file(size));
    return site.RacksOf(0);
  };
  CHECK(shrink(5, {1, 1, 0}, {3, 3, 0}) == "a_aaaaa:2 a_bbbbb:3");
  CHECK(shrink(3, {1, 1, 1}, {3, 3, 0}) == "a_aaaaa:1 a_bbbbb:2");
  CHECK(shrink(5, {4, 2, 0}, {3, 3, 0}) == "a_aaaaa:2 a_bbbbb:3");
  CHECK(shrink(4, {4, 4, 2}, {3, 3, 2}) == "a_aaaaa:2 a_bbbbb:2");
  CHECK(shrink(3, {4, 4, 0}, {3, 3, 3}) == "a_bbbbb:3");
  CHECK(shrink(5, {4, 4, 4}, {3, 3, 3}) == "a_aaaaa:4 a_bbbbb:1");
}

TEST_CASE("No fabric is chosen twice, or while another cluster names or holds it") {
  Site site;
  for (const char* end : {"1xxxxx", "2xxxxx", "3xxxxx", "4yyyyy", "5zzzzz"})
    site.AddFabric(end, 18);
  site.Apply("clusters: [{name: old, instance_type: gb, size: 1}]");
  site.clusters[0].set_intent(v1::PermanentCluster::DELETE);
  site.Apply(
      "clusters:\n- {name: a, instance_type: gb, size: 19}\n- {name: b, instance_type: gb, size: "
      "1}\n"
      "- {name: c, instance_type: gb, racks: [{name: own, size: 2, fabric: " +
      FabricId("4yyyyy") + "}]}");
  CHECK(site.RacksOf(0) == "a_xxxxx:18 a_3xxxxx:1");
  CHECK(site.RacksOf(1) == "b_zzzzz:1");
  CHECK(site.RacksOf(2) == "own:2");
  CHECK(site.clusters[2].spec().size() == 2);
}

TEST_CASE("A named fabric is checked where fabrics can be listed, and only choosing needs that") {
  Site site;
  site.AddFabric("aaaaa", 18);
  const auto on = [](const std::string& end, int size) {
    return absl::StrCat("clusters: [{name: a, instance_type: gb, racks: [{fabric: ", FabricId(end),
                        ", size: ", size, "}]}]");
  };
  CHECK_CONTAINS(site.Error(on("typo", 2)), "is not among the fabrics of Uocm:PHX-AD-1");
  CHECK_CONTAINS(site.Error(on("aaaaa", 19)), "has only 18 hosts");
  site.fabrics_error = absl::AbortedError("forbidden");
  CHECK(site.Error(on("other", 2)).empty());
  CHECK(absl::IsAborted(site.Read("clusters: [{name: a, instance_type: gb, size: 1}]").status()));
}

TEST_CASE("A listing is resolved for types that launch, and an unchanged file asks nothing") {
  const std::string listed =
      Replaced(kSiteTypes, "image_id: ocid1.image.oc1.phx.a", "marketplace_listing: HPC_OL8") +
      "clusters: [{name: a, instance_type: net, size: 1}]";
  Site site;
  const Declared first = site.Apply(listed);
  CHECK(first.listings == std::set<Listing>{{"", "ocid1.compartment.oc1..a", "HPC_OL8"}});
  CHECK(first.types[5].offers(0).image() == "image of HPC_OL8");
  site.questions = 0;
  const Declared again = site.Apply(listed);
  CHECK(site.questions == 0);
  CHECK(again.listings.empty());
  CHECK(again.clusters[0].blueprint().offer().image() == "image of HPC_OL8");
  CHECK(
      site.Apply(Replaced(listed, "HPC_OL8", "GPU_OL8")).clusters[0].blueprint().offer().image() ==
      "image of GPU_OL8");
  CHECK(site.Error(Replaced(listed, "name: net,", "name: net, marketplace_listing: X,")) ==
        "c.yaml:10: marketplace_listing: no such listing");
  CHECK(site.Error(Replaced(listed, "name: pool,", "name: pool, marketplace_listing: X,")).empty());
}

TEST_CASE("A cluster of a type that was stored without hardware gets it, asking once") {
  Site site;
  site.types[0].clear_hardware();
  site.questions = 0;
  for (int round = 0; round < 2; ++round) {
    const Declared file = site.Apply("clusters: [{name: a, instance_type: net, size: 1}]");
    CHECK(file.clusters[0].blueprint().hardware().gpus() == 8);
  }
  CHECK(site.questions == 1);
}

TEST_CASE("Removing a cluster moves no other, and a new order gives new positions") {
  Site site;
  const auto positions = [&](const std::string& names) {
    std::string text = "clusters:\n";
    for (const char name : names)
      text += std::string("- {instance_type: net, size: 0, name: ") + name + "}\n";
    std::vector<int> all;
    for (const v1::PermanentCluster& cluster : site.Apply(text).clusters)
      all.push_back(cluster.position());
    return all;
  };
  CHECK(positions("abc") == std::vector{0, 1, 2});
  CHECK(positions("bc") == std::vector{1, 2});
  CHECK(positions("cbd") == std::vector{2, 3, 4});
}

TEST_CASE("An edit gives only the sections that it changes, and its errors name no file") {
  Site site;
  const auto add = [](int size) {
    return [size](v1::ClusterFile& file) {
      v1::ClusterSpec& cluster = *file.add_clusters();
      cluster.set_name("train");
      cluster.set_instance_type("net");
      cluster.set_size(size);
    };
  };
  const Declared added = testing::Must(site.Edit(add(2)));
  CHECK((!added.has_queues && !added.has_login && !added.dns && added.notes.empty()));
  CHECK(added.clusters.size() == 1);
  CHECK(site.Edit(add(20'000)).status().message() ==
        "cluster train: size: must be from 0 to 10000, not 20000");
  const auto shrink_disk = [](v1::ClusterFile& file) {
    file.mutable_queues(0)->mutable_instance_types(1)->set_boot_volume_size(0);
  };
  CHECK(site.Edit(shrink_disk).status().message() ==
        "instance type pool: boot_volume_size: must be from 50 to 32768, not 0");
}

TEST_CASE("Login types under a queue without a name, as oci-hpc lists them, are login types") {
  const v1::ClusterFile file = testing::Must(
      ReadTypesFile("c.json", R"({"queues": [{"name": null, "default": false, "instance_types":
                     [{"name": "door", "role": "login", "shape": "VM.Standard2.1"}]}]})"));
  CHECK(file.queues().empty());
  CHECK(file.login_size() == 1);
  CHECK_CONTAINS(
      ReadTypesFile("c.yaml", std::string(kSiteTypes) + "clusters: []").status().message(),
      "c.yaml:17: clusters: only `mgmt apply` takes this section");
}

}  // namespace
}  // namespace mgmt::config
