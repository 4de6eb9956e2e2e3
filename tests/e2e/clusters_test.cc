// Permanent clusters through `mgmt`, against the emulator alone.
#include <unistd.h>

#include <csignal>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tests/e2e/helpers.h"
#include "tests/fixture/permanent_site.h"

namespace mgmt::testing::permanent {
namespace {

SandboxOptions WithoutSlurm(Words flags = {}) {
  flags.push_back("--no-slurm");
  return {.cluster = SiteText() + kZoneText, .flags = std::move(flags)};
}

Words LiveIds(const Sandbox& box) {
  Words ids = Column(box.LiveInstances(), "id");
  std::ranges::sort(ids);
  return ids;
}

// The calls that can change something, apart from what follows a node's start by itself.
size_t ChangingCalls(const Sandbox& box) {
  return std::ranges::count_if(box.Calls(), [](const Json& call) {
    return call["method"] != "GET" && call["operation"] != "CreateComputeCapacityReport" &&
           call["operation"] != "UpdateInstance" && call["operation"] != "PatchZoneRecords";
  });
}

TEST_CASE("A cluster of each form is made, grown, cut by name, shrunk and deleted", "[clusters]") {
  struct Form {
    std::string type;
    std::string word;
    // What holds its instances in the cloud.
    std::string holder;
  };
  const Form forms[] = {{"plain", "instances", ""},
                        {"pool", "instance-pool", "instancePools"},
                        {"rdma", "compute-cluster", "computeClusters"},
                        {"network", "cluster-network", "clusterNetworks"},
                        {"gb", "memory-clusters", "gpuMemoryClusters"}};
  const Sandbox box(WithoutSlurm());
  for (const Form& form : forms) {
    CAPTURE(form.type);
    const std::string create = "clusters create --cluster c --count 3 --instancetype " + form.type;
    CHECK_CONTAINS(Do(box, create), "adds 3 nodes");
    const Words first = LiveIds(box);
    REQUIRE(first.size() == 3);
    CHECK(Query(box, "clusters get c").at("form") == form.word);
    if (!form.holder.empty()) CHECK(CloudResources(box).at(form.holder).size() == 1);
    CHECK_CONTAINS(Do(box, create), "No changes.");
    CHECK(LiveIds(box) == first);

    Do(box, "clusters add node --count 2");
    Words ids = LiveIds(box);
    REQUIRE(ids.size() == 5);
    CHECK(Do(box, "diff") == "No differences.\n");
    CHECK(CloudResources(box).at("dnsRecords").size() == 5);

    const Json victim = NodesOf(box, "c").at(1);
    Do(box, "nodes terminate --nodes " + victim.at("hostname").get<std::string>());
    std::erase(ids, victim.at("ocid").get<std::string>());
    CHECK(LiveIds(box) == ids);
    CHECK(Query(box, "clusters get c").at("size") == 4);

    const Json shrunk = Query(box, "clusters resize --count 2");
    CHECK(shrunk.at("changes").at(0).at("ended_nodes").size() == 2);
    CHECK(LiveIds(box).size() == 2);
    CHECK(std::ranges::includes(ids, LiveIds(box)));
    CHECK(Column(NodesOf(box, "c"), "status") == Words{"running", "running"});

    Do(box, "clusters delete");
    CheckNothingIsLeft(box);
    Do(box, "wait --cluster c");
  }
  CHECK(box.Instances().size() == 5 * 5);
}

TEST_CASE("Racks are chosen, added, grown and deleted one by one", "[clusters]") {
  const Sandbox box(WithoutSlurm({"--fabrics=3"}));
  const Words ids = Column(Query(box, "fabrics list"), "id");
  REQUIRE(ids.size() == 3);
  const int free_hosts[] = {3, 5, 1};
  for (size_t i = 0; i < ids.size(); ++i) {
    box.Fault("fabric-hosts", {"fabric=" + ids[i], absl::StrCat("free=", free_hosts[i])});
  }
  const auto racks = [&] {
    std::map<std::string, int> ready;
    const Json cluster = Query(box, "clusters get --cluster g");
    for (const Json& rack : cluster.at("racks")) {
      ready[rack.at("name").get<std::string>()] = rack.at("ready").get<int>();
    }
    return ready;
  };
  using Racks = std::map<std::string, int>;
  CHECK(Query(box, "capacity --instancetype gb --count 9").at(0).at("verdict") == "enough");
  CHECK(Query(box, "capacity --instancetype gb --count 10").at(0).at("verdict") == "short");

  const std::string create = "clusters create --cluster g --instancetype gb --count 0";
  Do(box, create);
  const std::string best = "g_" + ids[1].substr(ids[1].size() - 5);
  CHECK(racks() == Racks{{best, 5}});
  CHECK_CONTAINS(Do(box, create), "No changes.");
  CheckRefused(box, create + " --all", "add memory-fabric");
  CheckRefused(box, "clusters create --cluster h --instancetype gb --fabric " + ids[1],
               "belongs to the cluster g");

  const std::string add =
      "clusters add memory-fabric --cluster g --count 2 --memorycluster two --fabric " + ids[0];
  Do(box, add);
  CHECK_CONTAINS(Do(box, add), "No changes.");
  CHECK_CONTAINS(Do(box, "clusters add memory-fabric --cluster g --all --minimum-gmc-size 2"),
                 "No changes.");
  Do(box, "clusters add node --count 1 --memorycluster two");
  CHECK(racks() == Racks{{best, 5}, {"two", 3}});
  CHECK(CloudResources(box).at("computeClusters").size() == 1);
  CHECK(Column(Query(box, "fabrics list --rack-state available"), "id") == Words{ids[2]});
  const Json occupied = Query(box, "fabrics list --filter OCCUPIED");
  CHECK(Column(occupied, "memory_cluster_name") == Words{"two", best});

  CheckRefused(box, "clusters delete --memory_cluster twoo", "did you mean two?");
  CheckRefused(box, "clusters delete --memory_cluster two --force-skip-recycle", "recycle level");
  Do(box, "clusters delete --memory_cluster " + Column(occupied, "memory_cluster_id").at(1));
  CHECK(racks() == Racks{{"two", 3}});
  CHECK(CloudResources(box).at("gpuMemoryClusters").size() == 1);
  Do(box, "clusters delete --memory_cluster two");
  CHECK(racks().empty());

  box.Fault("clear");
  Do(box,
     "clusters add memory-fabric --cluster g --count 1 --targetsize 3 --memorycluster eager "
     "--fabric " +
         ids[2]);
  CHECK(Eventually([&] { return racks() == Racks{{"eager", 3}}; }));
  CHECK_CONTAINS(Do(box, "clusters resize --count 2"), "no longer takes up free hosts");
  CHECK(racks() == Racks{{"eager", 2}});
  Do(box, "clusters delete --cluster g");
  CheckNothingIsLeft(box);
}

TEST_CASE("A shortage is told at once, and a repeated add does not add twice", "[clusters]") {
  const Sandbox box(WithoutSlurm());
  Do(box, "clusters create --cluster c --count 1 --instancetype rdma");
  box.Fault("no-capacity", {absl::StrCat("shape=", kGpuShape)});
  CHECK(Query(box, "capacity --instancetype rdma --count 2").at(0).at("verdict") == "short");
  {
    Background add = box.Launch({"mgmt", "clusters", "add", "node", "--count", "2"});
    REQUIRE(Eventually([&] { return absl::StrContains(add.Output(), "Out of host capacity"); }));
    CHECK(add.Running());
    add.Signal(SIGINT);
  }
  CheckRefused(box, "clusters add node --count 2", "mgmt clusters resize --cluster c --count 5");
  CheckRefused(box, "wait --timeout 0", "mgmtd keeps trying");
  const Json difference = Query(box, "diff").at(0);
  CHECK(difference.at("declared") == "3");
  CHECK(difference.at("actual") == "1");
  CHECK(Try(box, "diff").exit_code == 1);

  Background wait = box.Launch({"mgmt", "wait", "--cluster", "c"});
  REQUIRE(Eventually([&] { return absl::StrContains(wait.Output(), "no capacity"); }));
  box.Kill("mgmtd");
  box.Fault("clear");
  box.Start("mgmtd");
  Do(box, "breaker reset rdma");
  CHECK(wait.Wait() == 0);
  CHECK(box.LiveInstances().size() == 3);
}

TEST_CASE("A lost node is replaced under its name, and the size stays", "[clusters]") {
  const Sandbox box(WithoutSlurm());
  Do(box, "clusters create --cluster c --count 2 --instancetype rdma --names a,b");
  const Words before = Column(NodesOf(box, "c"), "ocid");
  box.Fault("terminate", {"node=" + before.at(0)});
  // No agent is there to fall silent, so the listing that `diff` asks for shows the loss.
  Try(box, "diff");
  Do(box, "wait");
  const Json nodes = NodesOf(box, "c");
  CHECK(Column(nodes, "hostname") == Words{"a", "b"});
  CHECK(nodes.at(0).at("ocid") != before.at(0));
  CHECK(nodes.at(1).at("ocid") == before.at(1));
  CHECK(box.Instances().size() == 3);
  CHECK(Do(box, "diff") == "No differences.\n");
}

TEST_CASE("A configuration that the cloud refuses ends the wait with its error", "[clusters]") {
  const Sandbox box(WithoutSlurm());
  REQUIRE(box.Apply(SiteText({{"image_id", "ocid1.image.oc1.phx.aaaaaaaamissing"}})).exit_code ==
          0);
  const Output output = Try(box, "clusters create --cluster c --count 2 --instancetype plain");
  CHECK(output.exit_code == 1);
  CHECK_CONTAINS(output.err, "the cloud refuses the configuration");
  CHECK_CONTAINS(output.err, "mgmtd keeps trying");
  Do(box, "clusters delete");
  CheckNothingIsLeft(box);
}

TEST_CASE("Bad input and dry runs touch nothing", "[clusters]") {
  const Sandbox box(WithoutSlurm());
  CheckRefused(box, "clusters add node --count 1", "there is no cluster");
  Do(box, "clusters create --cluster train --count 2 --instancetype plain --names a,b");
  Do(box, "clusters create --cluster other --count 1 --instancetype pool");
  const std::string declared = Do(box, "export");
  const size_t calls = ChangingCalls(box);
  const std::string create = "clusters create --cluster fresh ";
  const std::pair<std::string, std::string> failures[] = {
      {create + "--count 1 --instancetype plian", "plain"},
      {create + "--count 1 --instancetype od", "on-demand"},
      {create + "--count 1 --instancetype front", "mgmt login create"},
      {create + "--instancetype plain", "--count is required"},
      {create + "--count 10001 --instancetype plain", "10000"},
      {create + "--count 3 --instancetype plain --names x,y", "--names has 2"},
      {create + "--count 1 --instancetype plain --names a", "duplicate"},
      {create + "--count 1 --instancetype plain --names $(reboot)", "host name"},
      {create + "--count 3 --instancetype plain --grow-to 2", "grow_to"},
      {create + "--count 1 --instancetype plain --all", "GB200"},
      {create + "--instancetype gb --all --minimum-gmc-size 19", "no unused fabric"},
      {create + "--instancetype gb --all --memorycluster m", "names one rack"},
      {create + "--instancetype gb --compute-hpc-island-id ocid1.x", "no unused fabric"},
      {"clusters create --cluster a;b --count 1 --instancetype plain", "name"},
      {"clusters create --cluster train --count 3 --instancetype plain", "already exists"},
      {"clusters create --cluster other --count 1 --instancetype plain", "already exists"},
      {"clusters add node --count 1", "train, other"},
      {"clusters add node --count 2147483647 --cluster train", "10000"},
      {"clusters add memory-fabric --cluster train --all", "has no racks"},
      {"clusters resize --count 1 --cluster trian", "did you mean train?"},
      {"clusters delete", "--cluster must name"},
      {"clusters delete --cluster burst", "is a queue"},
      {"wait --cluster trian", "did you mean train?"},
      {"nodes terminate --nodes a,zzz", "zzz"},
      {"nodes terminate --fields cluster_nam=train", "cluster_name"},
      {"nodes reboot --fields cluster_name=none", "cluster_name"},
      {"nodes terminate --instance ocid1.instance.oc1.phx.foreign", "no live stray"},
      {"nodes terminate --instance " + LiveIds(box).front(), "use --nodes"},
      {"nodes add-dns-entry --nodes a,b --alternate_hostname x", "one node"},
      {"nodes add-dns-entry --nodes a --alternate_hostname b", "another node"},
      {"login delete --hostname a", "no login node"},
      {"login create --configuration plain --count 1 --names x", "no login type"},
      {"images create --url http://example.invalid/image", "--url"},
      {"images add-shape --image none --shape ../x", "not a shape"}};
  for (const auto& [line, cause] : failures) CheckRefused(box, line, cause);
  for (const char* line :
       {"clusters delete --cluster=", "clusters delete --cluster train --memory_cluster=",
        "clusters resize --cluster train --count -1", "clusters add node --cluster train --count 0",
        "nodes terminate", "nodes terminate --nodes a --fields role=compute", "wait --timeout soon",
        "nodes reboot --nodes a --force --drain", "fabrics list --filter BUSY"}) {
    CheckRefused(box, line, "--help", 2);
  }

  const std::pair<std::string, std::string> previews[] = {
      {create + "--count 2 --instancetype rdma", "the cloud has"},
      {create + "--count 1 --instancetype pool --names x", "--names is ignored"},
      {"clusters add node --cluster train --count 4", "adds 4 nodes"},
      {"clusters resize --cluster train --count 1", "ends 1 node: b"},
      {"clusters delete --cluster train", "ends 2 nodes"},
      {"nodes terminate --fields cluster_name=train", "Would terminate 2 nodes"},
      {"nodes reboot --nodes a", "Would reboot 1 node: a"}};
  for (const auto& [line, text] : previews) CHECK_CONTAINS(Do(box, line + " --dry-run"), text);
  CHECK(Do(box, "export") == declared);
  CHECK(ChangingCalls(box) == calls);
}

TEST_CASE("Login nodes come and go by name, and other commands spare them", "[clusters]") {
  const Sandbox box(WithoutSlurm());
  const std::string create = "login create --configuration front --count 2 --names in-1,in-2";
  Do(box, create);
  CHECK_CONTAINS(Do(box, create), "No changes.");
  CHECK(Do(box, "login list") == "Logins Available: in-1, in-2\n");
  CHECK(Query(box, "clusters list") == Json::array());
  const Json launches = LaunchRequests(box);
  REQUIRE(launches.size() == 2);
  CHECK(launches[0].at("createVnicDetails").at("assignPublicIp") == true);

  for (const char* line :
       {"nodes terminate --fields role=login", "nodes reboot --nodes in-1",
        "clusters delete --cluster front --drain", "clusters resize --cluster front --count 0"}) {
    CheckRefused(box, line, "--force");
  }
  CheckRefused(box, "login delete --hostname in-3", "no login node");
  Do(box, "login delete --hostname in-1");
  CHECK(Query(box, "login list") == Json::array({"in-2"}));
  CHECK(Column(box.LiveInstances(), "displayName") == Words{"in-2"});
  Do(box, "login delete --hostname in-2");
  CheckNothingIsLeft(box);
}

TEST_CASE("An image is imported once, given a shape, and its drift is named", "[clusters]") {
  // An import takes as long as a boot.
  const Sandbox box(WithoutSlurm({"--boot-seconds=1"}));
  const std::string create =
      "images create --url https://objects.invalid/p/secret/n/n/b/b/o/x%2Fv2";
  const Json image = Query(box, create);
  CHECK(image.at("name") == "v2");
  CHECK(image.at("state") == "AVAILABLE");
  CHECK(Query(box, create) == image);
  CHECK(box.Calls("CreateImage").size() == 1);
  CHECK(!absl::StrContains(box.Events().dump(), "secret"));
  const std::string id = image.at("id");
  CheckRefused(box, "images add-shape --shape BM.GPU.H100.8 --image v22", "did you mean v2?");
  Do(box, "images add-shape --shape BM.GPU.H100.8 --image v2");
  CHECK_CONTAINS(box.Calls("AddImageShapeCompatibilityEntry").at(0).at("path").get<std::string>(),
                 id + "/shapes/BM.GPU.H100.8");

  Do(box, "clusters create --cluster c --count 2 --instancetype plain --names n-[1-2]");
  REQUIRE(box.Apply(SiteText({{"image_id", id}})).exit_code == 0);
  Do(box, "clusters add node --count 1 --names n-3");
  const Json used = Query(box, "images list --used").at("images");
  CHECK(std::ranges::is_permutation(Column(used, "nodes"), Words{"n-[1-2]", "n-3"}));
  CHECK_CONTAINS(Do(box, "images list --format yaml"), "name: v2");
  const Json differences = Query(box, "diff");
  REQUIRE(differences.size() == 1);
  CHECK(differences[0].at("subject") == "n-[1-2]");
  CHECK(differences[0].at("field") == "image_id");
  CHECK(differences[0].at("declared") == id);
  CHECK(differences[0].at("actual") == kCpuImage);

  box.Fault("import-fails");
  CheckRefused(box, create + " --name v3", "the import failed");
}

TEST_CASE("An alias follows its node, and records that the zone lacks are named", "[clusters]") {
  const Sandbox box(WithoutSlurm());
  Do(box, "clusters create --cluster c --count 2 --instancetype plain --names a,b");
  const auto addresses_of_alias = [&] {
    Words addresses;
    const Json resources = CloudResources(box);
    for (const Json& record : resources.at("dnsRecords")) {
      if (record.at("domain") == "head.hpc.local") addresses.push_back(record.at("rdata"));
    }
    return addresses;
  };
  for (const Json& node : NodesOf(box, "c")) {
    Do(box, "nodes add-dns-entry --alternate_hostname head --nodes " +
                node.at("hostname").get<std::string>());
    CHECK(addresses_of_alias() == Words{node.at("ip_address").get<std::string>()});
  }
  box.Fault("dns-fails");
  Do(box, "clusters add node --count 1 --names late");
  CHECK(Column(Query(box, "diff"), "subject") == Words{"late.hpc.local"});
}

TEST_CASE("Every user may read, and only administrators change or see consoles", "[clusters]") {
  if (geteuid() != 0) {
    WARN("skipped: only root can become another user");
    return;
  }
  const Sandbox box(WithoutSlurm());
  Do(box, "clusters create --cluster c --count 1 --instancetype plain --names a");
  CHECK_CONTAINS(Do(box, "nodes console-history --nodes a"), "===== a =====");
  std::filesystem::copy_file(MGMT_BIN_DIR "/mgmt", box.Path("mgmt"));
  const auto as_nobody = [&](const std::string& line) {
    Words words = AsNobody(box.Path("mgmt"));
    for (const absl::string_view word : absl::StrSplit(line, ' ')) words.emplace_back(word);
    return box.Exec(words);
  };
  for (const char* line : {"clusters list", "clusters get c", "wait", "diff", "fabrics list"}) {
    CAPTURE(line);
    CHECK(as_nobody(line).exit_code == 0);
  }
  for (const char* line :
       {"clusters create --cluster d --count 1 --instancetype plain", "clusters add node --count 1",
        "clusters add memory-fabric --cluster c --all", "clusters resize --count 0",
        "clusters delete", "login create --configuration front --names x",
        "login delete --hostname x", "nodes terminate --nodes a", "nodes terminate --instance x",
        "nodes reboot --nodes a", "nodes drain --nodes a --reason r", "nodes resume --nodes a",
        "nodes console-history --nodes a", "nodes add-dns-entry --nodes a", "images create --url x",
        "images add-shape --image x --shape x"}) {
    CAPTURE(line);
    CHECK_CONTAINS(as_nobody(line).err, "permission denied");
  }
}

TEST_CASE("The four queries of oci-hpc's scripts give what those parse", "[clusters]") {
  const Sandbox box(WithoutSlurm());
  Do(box, "clusters create --cluster train --count 2 --instancetype network");
  Do(box, "login create --configuration front --count 1 --names in-1");
  CHECK(Do(box, "clusters list") == "Clusters Available: train\n");
  box.Run({"mgmt-resume", "od-1"});
  REQUIRE(Eventually([&] { return box.Nodes().size() == 4; }));
  CHECK(Do(box, "clusters list --format json") == "[\n    \"burst\",\n    \"train\"\n]\n");

  const Json all = Query(box, "nodes list --columns ALL");
  CHECK(all.size() == 4);
  for (const Json& node : all) CHECK(node.size() == 52);

  const Json compute = Query(box,
                             "nodes list --fields role=compute --columns "
                             "hostname,shape,rack_id,rail_id,network_block_id,cluster_name");
  CHECK(Column(compute, "cluster_name") == Words{"burst", "train", "train"});
  CHECK(Column(compute, "shape") == Words{kCpuShape, kGpuShape, kGpuShape});
  for (const Json& node : compute) CHECK(node.size() == 6);

  const Json queues = Query(box, "configurations list --role compute").at("queues");
  CHECK(Column(queues, "name") == Words{"compute", "burst"});
  CHECK(Column(queues.at(0).at("instance_types"), "name") ==
        Words{"plain", "pool", "rdma", "network", "gb"});
}

}  // namespace
}  // namespace mgmt::testing::permanent
